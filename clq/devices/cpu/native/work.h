// The work that the CPU device does, as devices/cpu/encoding.py writes it, cut into independent tasks.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "report.h"
#include "system.h"

enum { MAX_VARIANTS = 10, SCRATCH_ALIGNMENT = 128 };

static inline uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static inline uint64_t parts(uint64_t whole, uint64_t part) { return whole <= part ? 1 : (whole - 1) / part + 1; }

// The start of a launch block. See compiler/abi.py.
struct header {
    uint64_t global_size[3], local_size[3], global_offset[3], dimensions;
    uint64_t printf_buffer, printf_bytes, variables;
};

struct fact {
    uint64_t offset, value;
};

// One build of a kernel. See CpuCode in compiler/cpu/code.py.
struct variant {
    KERNEL_ABI void (*entry)(const void *block, struct clq_report *, void *scratch, uint64_t first, uint64_t end);
    KERNEL_ABI uint32_t (*admits)(const void *block);  // its precondition, or NULL
    uint64_t tile[3];  // zeros if a task is a work-group
    uint64_t axes[3];  // along which successive tasks go, the fastest first
    uint64_t chunk[3], fixed_scratch_bytes, scratch_bytes_per_chunk;
    uint64_t waiting_bytes;  // of stack that a group needs while it waits for others; 0 if none does
    uint8_t *tolerated;  // by site: whether its stray reads have been warned of
    _Atomic uint64_t *last_used;  // a time
    uint64_t sample_ns;           // the host sees one launch for this much running; 0 if it cannot do better
    // The ring's lock guards these two.
    uint64_t unsampled_ns, runs;
    uint64_t needs_disjoint, fact_count;
    struct fact facts[];
};

enum slot_kind { READ_POINTER, WRITTEN_POINTER, LOCAL_MEMORY };

struct slot {
    uint64_t offset, kind;
};

struct kernel {
    // The first has no facts and serves what no other does. The others are added or replaced.
    struct variant *_Atomic variants[MAX_VARIANTS];
    _Atomic uint64_t generation;  // counts those changes
    uint64_t starts_quick;        // for tests: each launch starts on the first variant, and then moves on
    uint64_t variables, printf_bytes;
    struct sanitizer *sanitizer;  // with -clq-sanitize
    uint64_t suspect_axes;        // a bit for each: the host is to see a launch that is longer than 1 there
    double ns_per_item;  // in the last launch, or 0. The ring's lock guards it.
    uint64_t slot_count;
    struct slot slots[];
};

enum work_kind { NOTHING, LAUNCH, COPY, FILL };

struct work {
    uint64_t kind, bytes;  // of this struct as far as its kind uses it, with what follows; a multiple of 8
    union {
        struct {
            struct kernel *kernel;
            struct header header;  // the arguments follow
        } launch;
        struct {
            char *dst, *src;
            uint64_t dst_pitch[2], src_pitch[2], extent[3];
        } copy;
        struct {
            char *dst;
            uint64_t bytes, pattern_bytes;
            char pattern[8];  // may go on
        } fill;
    };
};

struct plan {
    struct variant *variant;  // of a launch
    uint64_t tasks, scratch_bytes;
    double items, expected_ns;  // the latter is infinite if unknown
};

struct plan plan_work(const struct work *);
struct plan plan_launch(const struct work *, struct variant *);
struct variant *best_variant(const struct work *);
void run_tasks(const struct work *, const struct plan *, struct clq_report *, void *scratch, uint64_t first,
               uint64_t end);
