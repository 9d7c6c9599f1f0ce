// Moves a running launch to a better variant.
//
// Two variants cut the range into different tasks, and number them in different orders. The launch keeps the
// old variant's numbers. A *slab* is a run of old tasks whose work-items are also exactly those of some new
// tasks: whole slabs go to the new code, and what is left of a slab that was begun stays with the old.
#pragma once
#include "work.h"

struct upgrade {
    struct plan plan;                       // on the new variant
    uint64_t old_counts[3], new_counts[3];  // of tasks, by axis
    // Slabs are stacked along the old variant's `axes[level]`. On its slower axes the two cut alike, so each
    // position there has a stack of its own, whose last slab may be thin.
    int level;
    uint64_t slab_tasks, stack_tasks;  // old ones
    uint64_t thickness;                // of a slab, in new tasks
};

// False if no better variant serves the launch, or if it would have fewer slabs than there are threads.
bool plan_upgrade(struct upgrade *, const struct work *, const struct plan *old, uint32_t threads);

// The first old task from this one on that starts a slab.
uint64_t next_slab(const struct upgrade *, uint64_t task);

// As `run_tasks`. `scratch` has room for either variant.
void run_upgraded(const struct upgrade *, const struct work *, const struct plan *old, struct clq_report *,
                  void *scratch, uint64_t first, uint64_t end);
