#include "upgrade.h"

static const uint64_t *tile_of(const struct work *work, const struct variant *variant) {
    return variant->tile[0] ? variant->tile : work->launch.header.local_size;
}

static uint64_t gcd(uint64_t a, uint64_t b) { return b ? gcd(b, a % b) : a; }

bool plan_upgrade(struct upgrade *out, const struct work *work, const struct plan *old, uint32_t threads) {
    struct variant *variant = best_variant(work);
    if (variant == old->variant || variant->waiting_bytes) return false;
    struct upgrade upgrade = {plan_launch(work, variant), .slab_tasks = 1};
    const uint64_t *old_tile = tile_of(work, old->variant), *new_tile = tile_of(work, variant);
    const uint64_t *axes = old->variant->axes, *size = work->launch.header.global_size;
    for (int level = 0; level < 3; level++) {
        uint64_t axis = axes[level];
        upgrade.old_counts[axis] = parts(size[axis], old_tile[axis]);
        upgrade.new_counts[axis] = parts(size[axis], new_tile[axis]);
        if (upgrade.old_counts[axis] > 1 && old_tile[axis] != new_tile[axis]) upgrade.level = level;
    }
    for (int level = 0; level < upgrade.level; level++) upgrade.slab_tasks *= upgrade.old_counts[axes[level]];
    uint64_t axis = axes[upgrade.level], common = gcd(old_tile[axis], new_tile[axis]);
    upgrade.stack_tasks = upgrade.slab_tasks * upgrade.old_counts[axis];
    upgrade.slab_tasks *= least(new_tile[axis] / common, upgrade.old_counts[axis]);
    upgrade.thickness = old_tile[axis] / common;
    if (upgrade.slab_tasks > old->tasks / threads) return false;
    *out = upgrade;
    return true;
}

uint64_t next_slab(const struct upgrade *upgrade, uint64_t task) {
    uint64_t within = task % upgrade->stack_tasks, missing = upgrade->slab_tasks - 1;
    return task + least(missing - (within + missing) % upgrade->slab_tasks, upgrade->stack_tasks - within);
}

// `first` and `end` start slabs, and no stack starts between them.
static void run_slabs(const struct upgrade *upgrade, const struct work *work, const struct plan *old,
                      struct clq_report *report, void *scratch, uint64_t first, uint64_t end) {
    const uint64_t *counts = upgrade->new_counts, *axes = old->variant->axes;
    uint64_t low[3] = {0}, high[3] = {counts[0], counts[1], counts[2]};
    uint64_t stack = first / upgrade->stack_tasks, start = stack * upgrade->stack_tasks;
    uint64_t axis = axes[upgrade->level];
    low[axis] = (first - start) / upgrade->slab_tasks * upgrade->thickness;
    high[axis] = least(parts(end - start, upgrade->slab_tasks) * upgrade->thickness, counts[axis]);
    for (int level = upgrade->level + 1; level < 3; level++) {
        uint64_t count = upgrade->old_counts[axis = axes[level]];
        if (count > 1) high[axis] = (low[axis] = stack % count) + 1;
        stack /= count;
    }
    axes = upgrade->plan.variant->axes;
    clq_site_mark = CLQ_UPGRADED_SITE;
    for (uint64_t plane = low[axes[2]]; plane < high[axes[2]]; plane++)
        for (uint64_t row = low[axes[1]]; row < high[axes[1]] && !report->stop; row++) {
            uint64_t origin = (plane * counts[axes[1]] + row) * counts[axes[0]];
            run_tasks(work, &upgrade->plan, report, scratch, origin + low[axes[0]], origin + high[axes[0]]);
        }
    clq_site_mark = 0;
}

void run_upgraded(const struct upgrade *upgrade, const struct work *work, const struct plan *old,
                  struct clq_report *report, void *scratch, uint64_t first, uint64_t end) {
    for (uint64_t stop; first < end && !report->stop; first = stop) {
        uint64_t slab = next_slab(upgrade, first);
        uint64_t stack_end = first - first % upgrade->stack_tasks + upgrade->stack_tasks;
        stop = stack_end <= end ? stack_end : end - (end - first) % upgrade->slab_tasks;
        if (slab == first && stop > first)
            run_slabs(upgrade, work, old, report, scratch, first, stop);
        else
            run_tasks(work, old, report, scratch, first, stop = slab > first ? least(slab, end) : end);
    }
}
