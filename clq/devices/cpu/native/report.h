// What a running kernel tells the host. clq/compiler/faults.py reads it.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

enum { CLQ_MAX_READS = 64, CLQ_UPGRADED_SITE = 1 << 30 };

// Each variant numbers its sites anew, so those of the one that a launch has moved to are marked.
extern _Thread_local uint32_t clq_site_mark;

struct clq_record {
    uint32_t site, object;
    int64_t offset;
    uint64_t size, global_id[3];
};

// The first four fields are zero when a launch starts.
struct clq_report {
    _Atomic uint32_t stop;  // set by a fault or a cancellation; the kernel polls it and returns
    _Atomic uint32_t faulted;
    _Atomic uint32_t reads;  // how many of `read` are filled in
    _Atomic uint32_t lock;
    struct clq_record fault, read[CLQ_MAX_READS];
};
