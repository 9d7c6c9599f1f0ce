// Compares an access with the earlier ones to its granule, and records it.
//
// A cell keeps at most two records for each place in the source: the least work-item's, and that of the one
// farthest from it. Whatever races with an access from that place then races with one of the two, so the
// pairs of places that are found do not depend on the order in which work-items run.
#include <stdlib.h>
#include <string.h>

#include "inspection.h"

enum { LOCAL_POOL_BYTES = 16 << 20, SPINS_PER_YIELD = 256 };

// The bits of a record, which its time and its work-item follow. One with no site is empty, or links to the pool.
enum {
    KIND_SHIFT = 0,
    SITE_SHIFT = 2,
    SITE_BITS = 14,
    MIXED = 1 << (SITE_SHIFT + SITE_BITS),  // the work-item has stored several values since it last synchronized
    GROUP_MIXED = MIXED << 1,               // its group has, at any time
    HASH_SHIFT = SITE_SHIFT + SITE_BITS + 2,
    LINK_SHIFT = HASH_SHIFT,
};

INLINE unsigned site_of(uint64_t record) { return record >> SITE_SHIFT & ((1 << SITE_BITS) - 1); }

INLINE enum kind kind_of(uint64_t record) { return record >> KIND_SHIFT & 3; }

INLINE uint64_t item_of(const struct inspection *inspection, uint64_t record) {
    return record >> inspection->item_shift;
}

INLINE uint64_t time_of(const struct inspection *inspection, uint64_t record) {
    return record >> inspection->time_shift & ((1ull << inspection->time_bits) - 1);
}

// In its place in a record.
INLINE uint64_t hash(const struct inspection *inspection, uint64_t value) {
    return (value ^ value >> 29) * 0x9E3779B97F4A7C15 >> (64 + HASH_SHIFT - inspection->time_shift) << HASH_SHIFT;
}

INLINE bool conflict(enum kind a, enum kind b) { return (a | b) & WRITE && !(a & b & ATOMIC_READ); }

// Exact if the record is of the last write, whose value the memory still has.
INLINE bool has_other_value(const struct inspection *inspection, uint64_t record, const struct access *access) {
    uint64_t own = hash(inspection, access->value), mask = (1ull << inspection->time_shift) - (1 << HASH_SHIFT);
    return (record & mask) != own || (access->old != access->value && hash(inspection, access->old) == own);
}

// Accesses before this time are ordered for all work-items at that distance from this one.
INLINE uint64_t barrier_time(const struct group *group, uint64_t item, enum distance apart, enum space space) {
    const struct inspection *inspection = group->inspection;
    if (apart == OTHER_GROUP) return 0;
    if (apart == SAME_GROUP || !group->sub_barriers) return group->barrier[space];
    uint64_t own = group->sub_barriers[local_id(inspection, item) >> inspection->sub_group_bits][space];
    return own > group->barrier[space] ? own : group->barrier[space];
}

static void note_race(struct group *group, uint64_t record, const struct access *access, enum distance apart) {
    uint64_t sites[2] = {site_of(record), access->site}, items[2] = {item_of(group->inspection, record), access->item};
    int first = sites[0] != sites[1] ? sites[0] > sites[1] : items[0] > items[1];
    // The farthest pair comes first, so that one in a sub-group is named only if there is no other.
    uint64_t rank = (uint64_t)(OTHER_GROUP - apart) << 62 | least(items[first], INT32_MAX) << 31 | least(items[!first], INT32_MAX);
    note_finding(group, (struct finding){
        rank, sites[first] << 32 | sites[!first], {items[first], items[!first]}, access->place, access->region});
}

// Of two accesses that conflict, and that no barrier orders. Returns whether atomics do.
static bool judge(struct group *group, uint64_t record, const struct access *access, enum distance apart, enum space space) {
    struct inspection *inspection = group->inspection;
    struct item *item = group->items ? &group->items[local_id(inspection, access->item)] : NULL;
    bool has_acquired = item && (item->acquired || group->acquired);
    if (space == LOCAL && !LOAD(&inspection->local_is_suspect)) inspection->local_is_suspect = true;
    if (has_acquired && is_released_to(group, access->item, item_of(inspection, record), time_of(inspection, record), space,
                                       kind_of(record) & ATOMIC_READ))
        return true;
    bool are_stores = kind_of(record) == WRITE && access->kind == WRITE;
    bool is_mixed = record & MIXED || (record & GROUP_MIXED && apart == OTHER_GROUP && !has_acquired);
    if (!are_stores || is_mixed || has_other_value(inspection, record, access)) note_race(group, record, access, apart);
    return false;
}

// What a store must remember of the earlier one from the same place, whose record it takes.
static uint64_t mixture(const struct group *group, uint64_t record, const struct access *access, enum space space) {
    const struct inspection *inspection = group->inspection;
    enum distance apart = distance(inspection, item_of(inspection, record), access->item);
    if (apart == OTHER_GROUP) return 0;
    uint64_t found = has_other_value(inspection, record, access) ? MIXED | GROUP_MIXED : record & (MIXED | GROUP_MIXED);
    uint64_t time = time_of(inspection, record);
    bool is_same_turn = apart == SAME_ITEM && time >= barrier_time(group, access->item, apart, space) &&
                        !(group->items && time < group->items[local_id(inspection, access->item)].released);
    return is_same_turn ? found : found & GROUP_MIXED;
}

// Keeps the least work-item's record, and the one farthest from it. Of two as far, that is the lesser.
INLINE void keep_two_of_three(const struct inspection *inspection, uint64_t *a, uint64_t *b, uint64_t new) {
    uint64_t low = least(least(*a, *b), new), high = *a > *b ? *a : *b;  // The work-item is in the top bits.
    if (new > high) high = new;
    uint64_t middle = *a ^ *b ^ new ^ low ^ high, item = item_of(inspection, low);
    bool is_farther = distance(inspection, item, item_of(inspection, high)) > distance(inspection, item, item_of(inspection, middle));
    *a = low, *b = is_farther ? high : middle;
}

// Returns an empty record, after moving the last one into the pool. NULL if that is full.
static uint64_t *extend(struct group *group, struct pool *pool, uint64_t *last) {
    struct inspection *inspection = group->inspection;
    if (!pool->capacity) pool->capacity = LOCAL_POOL_BYTES / 8;
    if (LOAD(&pool->used) + POOL_CELL > pool->capacity) return NULL;
    if (!pool->used) {
        lock_mutex(&inspection->mutex);
        if (pool->records || (pool->records = map_pages(8 * pool->capacity))) pool->used += POOL_CELL;  // No link is 0.
        unlock_mutex(&inspection->mutex);
        if (!pool->used) return NULL;
    }
    uint64_t at = atomic_fetch_add(&pool->used, POOL_CELL), *added = pool->records + at;
    if (at + POOL_CELL > pool->capacity) return NULL;
    memset(added, 0, 8 * POOL_CELL);
    added[0] = *last;
    *last = at << LINK_SHIFT;
    return added + 1;
}

// The general case, in which any record may matter.
static void touch(struct group *group, uint64_t *cell, const struct access *access, uint64_t new, enum space space) {
    struct inspection *inspection = group->inspection;
    struct pool *pool = space == LOCAL ? &group->pool : &inspection->pool;
    uint64_t *superseded = NULL, *peers[2] = {0}, *spare = NULL, *place;
    uint64_t *end = cell + (space == LOCAL ? LOCAL_CELL : GLOBAL_CELL);
    for (place = cell; place < end && *place; place++) {
        if (!site_of(*place)) place = pool->records + (*place >> LINK_SHIFT), end = place + POOL_CELL;
        uint64_t record = *place;
        bool is_same_site = site_of(record) == access->site, conflicts = conflict(kind_of(record), access->kind);
        if (kind_of(record) == access->kind || (!spare && kind_of(record) == READ)) spare = place;
        if (!is_same_site && !conflicts) continue;
        enum distance apart = distance(inspection, item_of(inspection, record), access->item);
        bool is_ordered = apart == SAME_ITEM || time_of(inspection, record) < barrier_time(group, access->item, apart, space) ||
                          (conflicts && judge(group, record, access, apart, space));
        if (!is_same_site) continue;
        if (!is_ordered) peers[!!peers[0]] = place;
        else if (!superseded || apart == SAME_ITEM) superseded = place;
    }
    if (superseded) *superseded = new | (access->kind == WRITE ? mixture(group, *superseded, access, space) : 0);
    else if (peers[1]) keep_two_of_three(inspection, peers[0], peers[1], new);
    else if (place < end || (place = extend(group, pool, end - 1)) || (place = spare)) *place = new;
}

// What the lanes of one access share, where the compiler can keep it in registers.
struct marks {
    uint64_t record;  // but for the work-item and the hash
    uint64_t item_mask, group_mask, time_mask;
    uint64_t since;  // the last barrier's time, in its place
    unsigned item_shift;
};

INLINE struct marks marks_of(const struct group *group, unsigned site, enum kind kind, enum space space) {
    const struct inspection *inspection = group->inspection;
    unsigned shift = inspection->item_shift, time_shift = inspection->time_shift;
    return (struct marks){group->time << time_shift | site << SITE_SHIFT | kind << KIND_SHIFT, ~0ull << shift,
                          ~0ull << shift << inspection->local_bits, (1ull << shift) - (1ull << time_shift),
                          group->barrier[space] << time_shift, shift};
}

// Does what `touch` would, in the usual cases. Else it returns false, and has changed nothing.
INLINE bool touch_quickly(const struct group *group, struct marks marks, uint64_t *cell, uint64_t new, enum kind kind,
                          enum space space) {
    enum { SITE_MASK = ((1 << SITE_BITS) - 1) << SITE_SHIFT };
    int width = space == LOCAL ? LOCAL_CELL : GLOBAL_CELL, at, own = -1, peers[2] = {-1, -1};
    for (at = 0; at < width && cell[at]; at++) {
        uint64_t record = cell[at], difference = record ^ new;
        if (!(record & SITE_MASK)) return false;
        if (!(difference & marks.item_mask)) {
            if (!(difference & SITE_MASK)) own = at;
            continue;
        }
        bool is_behind = space == GLOBAL && !(difference & marks.group_mask) && (record & marks.time_mask) < marks.since;
        if (is_behind ? !(difference & SITE_MASK) : conflict(kind_of(record), kind)) return false;
        if (!(difference & SITE_MASK)) peers[peers[0] >= 0] = at;
    }
    if (own >= 0 && kind != WRITE) cell[own] = new;
    else if (own >= 0 || (peers[0] >= 0 && group->sub_barriers)) return false;
    else if (peers[1] >= 0) keep_two_of_three(group->inspection, cell + peers[0], cell + peers[1], new);
    else if (at < width) cell[at] = new;
    else return false;
    return true;
}

// One granule. A write is done here too, and in global memory under the cell's lock, so that the next
// write is compared with its value.
INLINE void check(struct group *group, struct marks marks, uint64_t *cell, struct access access, char *memory,
                  unsigned bytes, enum space space) {
    uint64_t new = marks.record | access.item << marks.item_shift;
    if (access.kind == WRITE)
        access.old = exchange_bytes(memory, access.value, bytes), new |= hash(group->inspection, access.value);
    // A barrier outdates all records of local memory at once, so the first tells of the others.
    if (space == LOCAL ? (cell[0] & marks.time_mask) < marks.since : !cell[0]) {
        if (space == LOCAL) memset(cell, 0, 8 * LOCAL_CELL);
        cell[0] = new;
    } else if (!touch_quickly(group, marks, cell, new, access.kind, space)) {
        struct access whole = access;
        touch(group, cell, &whole, new, space);
    }
}

// A brief is a work-item and the number of a pattern, from 1. It stands for a cell whose records are all that
// work-item's, and of which at most one writes: the memory has that one's value.
static const uint32_t IN_FULL = UINT32_MAX;

static void expand(const struct inspection *inspection, uint32_t brief, uint64_t value, uint64_t *cell) {
    uint64_t item = (uint64_t)brief << 32 & ~0ull << inspection->item_shift;
    const uint64_t *pattern = inspection->patterns[brief - (item >> 32) - 1];
    for (int at = 0; at < GLOBAL_CELL && pattern[at]; at++)
        cell[at] = pattern[at] | item | (kind_of(pattern[at]) == WRITE ? hash(inspection, value) : 0);
}

static uint32_t abbreviate(struct inspection *inspection, const uint64_t *cell) {
    uint64_t item_mask = ~0ull << inspection->item_shift, item = cell[0] & item_mask;
    uint64_t kept = ~(item_mask | ((1ull << inspection->time_shift) - (1 << HASH_SHIFT)));
    bool fits = !cell[1] || (site_of(cell[1]) && (cell[1] & item_mask) == item && !(kind_of(cell[0] & cell[1]) & WRITE));
    uint64_t pattern[GLOBAL_CELL] = {cell[0] & kept, cell[1] & kept};
    uint32_t most = least(MAX_PATTERNS, ~item_mask >> 32);
    for (uint32_t number = 0; fits && number < most; number++) {
        if (number == inspection->pattern_count) {
            lock_mutex(&inspection->mutex);
            if (number == inspection->pattern_count)
                memcpy(inspection->patterns[number], pattern, sizeof pattern), inspection->pattern_count++;
            unlock_mutex(&inspection->mutex);
        }
        if (!memcmp(inspection->patterns[number], pattern, sizeof pattern)) return (item >> 32) + number + 1;
    }
    return IN_FULL;
}

static void check_briefly(struct group *group, struct marks marks, uint32_t *brief, uint64_t *full,
                          struct access access, char *memory, unsigned bytes) {
    uint64_t cell[GLOBAL_CELL] = {0};
    if (*brief && *brief != IN_FULL) expand(group->inspection, *brief, load_bytes(memory, bytes), cell);
    check(group, marks, *brief == IN_FULL ? full : cell, access, memory, bytes, GLOBAL);
    if (*brief != IN_FULL && (*brief = abbreviate(group->inspection, cell)) == IN_FULL) memcpy(full, cell, sizeof cell);
}

// Lets go of the lock that is held, if any, and takes the wanted one, if any. Neighbouring lanes mostly share one.
INLINE _Atomic bool *change_lock(_Atomic bool *held, _Atomic bool *wanted) {
    if (held == wanted) return held;
    if (held) atomic_store_explicit(held, false, memory_order_release);
    for (unsigned spins = 1; wanted && atomic_exchange_explicit(wanted, true, memory_order_acquire); spins++)
        if (spins % SPINS_PER_YIELD == 0) yield_thread();
    return wanted;
}

INLINE void check_lanes(struct group *group, struct target target, const struct operands *given, uint32_t lanes,
                        unsigned site, enum kind kind, unsigned size, unsigned step, enum space space) {
    struct marks marks = marks_of(group, site, kind, space);
    // Of the lanes of a sub-group that do the same, the first two say it all.
    unsigned repeats = 0;
    bool skips = kind != WRITE && !group->items;
    uint64_t last_offset = -1, last_item = 0;
    _Atomic bool *lock = NULL;
    EACH_LANE(lane, lanes) {
        uint64_t offset = given->offsets[lane] + target.skip, item = given->items[lane];
        // One that is not aligned to its granules would seem to touch its neighbours' bytes.
        if (offset & (step - 1)) continue;
        repeats = skips && offset == last_offset && distance(group->inspection, item, last_item) <= SAME_SUB_GROUP ? repeats + 1 : 0;
        last_offset = offset, last_item = item;
        if (repeats > 1) continue;
        uint64_t value = kind == WRITE ? load_bytes(given->values + lane * size, size) : 0;
        for (unsigned at = 0; at < size; at += step) {
            struct access access = {item, site, kind, value >> 8 * at & ~0ull >> (64 - 8 * step),
                                    .place = target.region + offset + at, .region = target.region};
            uint64_t index = (offset + at) >> target.shift;
            if (space == GLOBAL) lock = change_lock(lock, target.locks + index / CELLS_PER_LOCK);
            uint64_t *cell = target.cells + index * (space == LOCAL ? LOCAL_CELL : GLOBAL_CELL);
            char *memory = target.memory + offset + at;
            if (space == GLOBAL && target.briefs) check_briefly(group, marks, target.briefs + index, cell, access, memory, step);
            else check(group, marks, cell, access, memory, step, space);
        }
    }
    change_lock(lock, NULL);
}

// The commonest accesses get code of their own.
INLINE void check_in(struct group *group, struct target target, const struct operands *given, uint32_t lanes,
                     unsigned site, enum kind kind, unsigned size, enum space space) {
    unsigned step = least(size, 1 << target.shift);
    if (kind == READ && step == size) check_lanes(group, target, given, lanes, site, READ, size, size, space);
    else if (kind == WRITE && step == 4 && size == 4) check_lanes(group, target, given, lanes, site, WRITE, 4, 4, space);
    else check_lanes(group, target, given, lanes, site, kind, size, step, space);
}

void find_races(struct group *group, struct target target, const struct operands *given, uint32_t lanes, unsigned site,
                enum kind kind, unsigned size) {
    if (target.region) check_in(group, target, given, lanes, site, kind, size, GLOBAL);
    else check_in(group, target, given, lanes, site, kind, size, LOCAL);
    if (!group->items || kind & ATOMIC_READ) return;
    EACH_LANE(lane, lanes) group->items[local_id(group->inspection, given->items[lane])].has_accessed = true;
}
