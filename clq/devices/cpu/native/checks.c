// The slow path of memory accesses, a lane at a time. clq/compiler/cpu/lowering/slow_path.py calls it.
#include <stdbool.h>
#include <string.h>

#include "report.h"
#include "system.h"
#include "waits.h"

enum task { LOAD, STORE, CHECK, FAULT, WAIT };
enum { GLOBAL_OFFSET_WORD = 6 };

struct site {
    uint32_t number, object;
    int64_t size, limit;  // negative: the offset in the launch block at which it stands
    int64_t before;       // likewise: the bytes of a sub-buffer's parent that a read may reach
    uint32_t granule;     // of an interleaved private array, else 0
    uint32_t index_scale; // if set, an offset is this times an index that wraps at 32 bits
    uint32_t pack_x, pack_y;
    uint8_t task, is_fatal, element_size, count, offset_count, lanes_x, width;
    uint8_t is_dense;     // the lanes' elements are side by side
    int64_t offsets[];
};

struct frame {
    struct clq_report *report;
    const uint64_t *launch;
    const char *sites;
    uint64_t y, z;
    uint64_t x, columns, rows; // of a group that runs as one row, as where a site has no lanes_x
    int64_t offsets[16];     // the lanes', where the site has none
    char data[16 * 16 * 8];  // for each element of the access, a vector of the lanes' values
};

_Thread_local uint32_t clq_site_mark;

static uint64_t resolve(const struct frame *frame, int64_t size) {
    return size < 0 ? frame->launch[-size / 8] : (uint64_t)size;
}

static bool is_reported(const struct clq_report *report, uint32_t site, bool is_fatal) {
    if (is_fatal) return report->faulted;
    uint32_t reads = report->reads;
    for (uint32_t i = 0; i < reads; i++)
        if (report->read[i].site == site) return true;
    return reads == CLQ_MAX_READS;
}

static void record(struct frame *frame, const struct site *site, uint32_t number, int64_t offset, uint64_t x, int lane) {
    struct clq_report *report = frame->report;
    number |= clq_site_mark;
    if (is_reported(report, number, site->is_fatal)) return;
    const uint64_t *origin = frame->launch + GLOBAL_OFFSET_WORD;
    uint64_t y = site->pack_y, z = 0;
    x += site->pack_x;
    if (site->lanes_x) {
        x += lane % site->lanes_x, y += lane / site->lanes_x;
    } else {
        uint64_t row = (x + lane) / frame->columns;
        x = frame->x + (x + lane) % frame->columns, y = row % frame->rows, z = row / frame->rows;
    }
    struct clq_record found = {number, site->object, offset, resolve(frame, site->size), {
        origin[0] + x, origin[1] + frame->y + y, origin[2] + frame->z + z,
    }};
    while (atomic_exchange(&report->lock, 1)) {}
    if (is_reported(report, number, site->is_fatal)) {
        // Another thread was first.
    } else if (site->is_fatal) {
        report->fault = found;
        report->faulted = report->stop = 1;
    } else {
        report->read[report->reads] = found;
        report->reads++;
    }
    report->lock = 0;
}

static void move(void *to, const void *from, int size) {
    // Constant sizes become single instructions.
    switch (size) {
    case 1: memcpy(to, from, 1); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, size);
    }
}

static uint64_t offset_of(const struct frame *frame, const struct site *site, uint64_t start, int lane) {
    int64_t offset = start + (site->offset_count ? site->offsets[site->offset_count > 1 ? lane : 0] : frame->offsets[lane]);
    int64_t scale = site->index_scale;
    return scale && offset != (int32_t)offset ? (int32_t)(offset / scale) * scale : offset;
}

static bool is_in_parent(const struct frame *frame, const struct site *site, uint64_t offset, uint64_t span) {
    if (!site->before || (int64_t)offset >= 0) return false;
    return -offset <= resolve(frame, site->before) && span <= resolve(frame, site->limit) - offset;
}

KERNEL_ABI void clq_slow_access(struct frame *frame, char *base, int64_t start, uint32_t lanes, uint32_t at, uint64_t x) {
    static const char zeros[16];
    const struct site *site = (const struct site *)(frame->sites + at);
    if (site->task == WAIT) {
        uint32_t groups = take_turns(start);
        if (groups) record(frame, site, start & WAIT_SITE, groups, x, 0);
        return;
    }
    if (site->task == FAULT) {
        record(frame, site, start, 0, x, __builtin_ctz(lanes));
        return;
    }
    uint64_t size = site->element_size, span = size * site->count, limit = resolve(frame, site->limit);
    uint64_t whole = size * site->width;
    bool is_contiguous = site->is_dense && site->task != CHECK && !site->granule && lanes == (1u << site->width) - 1;
    if (is_contiguous && (uint64_t)start < INT32_MAX - whole && start + whole <= limit) {
        memcpy(site->task == LOAD ? frame->data : base + start, site->task == LOAD ? base + start : frame->data, whole);
        return;
    }
    // The caller of a CHECK has one offset for all lanes, and finds the elements side by side.
    if (site->task == CHECK && site->before) {
        if (is_in_parent(frame, site, start, span)) memcpy(frame->data, base + start, span);
        else memset(frame->data, 0, span);
    }
    if (site->task == CHECK) lanes &= -lanes;
    for (bool is_recorded = false; lanes; lanes &= lanes - 1) {  // a site has one record, so the first lane's
        int lane = __builtin_ctz(lanes);
        uint64_t offset = offset_of(frame, site, start, lane);
        bool inside = span <= limit && offset <= limit - span;
        if (!inside && !is_recorded) record(frame, site, site->number, offset, x, lane);
        is_recorded |= !inside;
        inside = inside || is_in_parent(frame, site, offset, span);
        for (uint64_t element = 0; site->task != CHECK && element < site->count; element++) {
            uint64_t place = offset + element * size, granule = site->granule;
            if (granule) place = (place / granule * site->width + lane) * granule + place % granule;
            char *value = frame->data + (element * site->width + lane) * size;
            if (site->task == LOAD) move(value, inside ? base + (int64_t)place : zeros, size);
            else if (inside) move(base + place, value, size);
        }
    }
}
