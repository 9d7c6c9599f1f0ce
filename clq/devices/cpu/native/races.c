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
    LOCKED = 1,  // in a global cell's first
    KIND_SHIFT = 1,
    SITE_SHIFT = 3,
    SITE_BITS = 14,
    MIXED = 1 << (SITE_SHIFT + SITE_BITS),  // the work-item has stored several values since it last synchronized
    GROUP_MIXED = MIXED << 1,               // its group has, at any time
    HASH_SHIFT = SITE_SHIFT + SITE_BITS + 2,
    LINK_SHIFT = HASH_SHIFT,
};

#define INLINE static inline __attribute__((always_inline))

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

static void keep_two_of_three(const struct inspection *inspection, uint64_t *a, uint64_t *b, uint64_t new) {
    uint64_t low = least(least(*a, *b), new);  // The work-item is in the top bits.
    uint64_t near = low == *a ? *b : *a, far = low == new ? *b : new;
    int gain = distance(inspection, item_of(inspection, low), item_of(inspection, far)) -
               (int)distance(inspection, item_of(inspection, low), item_of(inspection, near));
    *a = low, *b = gain > 0 ? far : gain < 0 ? near : least(near, far);
}

// Returns an empty record, after moving the last one into the pool. NULL if that is full.
static uint64_t *extend(struct group *group, struct pool *pool, uint64_t *last) {
    struct inspection *inspection = group->inspection;
    if (!pool->capacity) pool->capacity = LOCAL_POOL_BYTES / 8;
    if (LOAD(&pool->used) + POOL_CELL > pool->capacity) return NULL;
    if (!pool->used) {
        lock_mutex(&inspection->mutex);
        if (pool->records || (pool->records = malloc(8 * pool->capacity))) pool->used += POOL_CELL;  // No link is 0.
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

INLINE void touch(struct group *group, uint64_t *cell, const struct access *access, enum space space) {
    struct inspection *inspection = group->inspection;
    struct pool *pool = space == LOCAL ? &group->pool : &inspection->pool;
    uint64_t *vacant = NULL, *superseded = NULL, *peers[2] = {0}, *spare = NULL;
    uint64_t *end = cell + (space == LOCAL ? LOCAL_CELL : GLOBAL_CELL);
    for (uint64_t *place = cell; place < end; place++) {
        if (*place && !site_of(*place)) place = pool->records + (*place >> LINK_SHIFT), end = place + POOL_CELL;
        uint64_t record = *place, time = time_of(inspection, record);
        if (!record || (space == LOCAL && time < group->barrier[LOCAL])) {
            if (!vacant) vacant = place;
            if (!record) break;
            continue;
        }
        bool is_same_site = site_of(record) == access->site, conflicts = conflict(kind_of(record), access->kind);
        if (space == GLOBAL && (kind_of(record) == access->kind || (!spare && kind_of(record) == READ))) spare = place;
        if (!is_same_site && !conflicts) continue;
        enum distance apart = distance(inspection, item_of(inspection, record), access->item);
        bool is_ordered = apart == SAME_ITEM || time < barrier_time(group, access->item, apart, space) ||
                          (conflicts && judge(group, record, access, apart, space));
        if (!is_same_site) continue;
        if (!is_ordered) peers[!!peers[0]] = place;
        else if (!superseded || apart == SAME_ITEM) superseded = place;
    }
    uint64_t new = access->item << inspection->item_shift | group->time << inspection->time_shift |
                   access->site << SITE_SHIFT | access->kind << KIND_SHIFT;
    if (access->kind == WRITE)
        new |= hash(inspection, access->value) | (superseded ? mixture(group, *superseded, access, space) : 0);
    if (superseded) *superseded = new;
    else if (peers[1]) keep_two_of_three(inspection, peers[0], peers[1], new);
    else if (vacant || (vacant = extend(group, pool, end - 1)) || (vacant = spare)) *vacant = new;
}

void touch_local(struct group *group, uint64_t *cell, const struct access *access) { touch(group, cell, access, LOCAL); }

// A write is done here too, under the cell's lock, so that the next one is compared with its value.
void touch_global(struct group *group, _Atomic uint64_t *cell, const struct access *given, char *memory, unsigned bytes) {
    struct access access = *given;
    uint64_t records[GLOBAL_CELL];
    for (unsigned spins = 1; (records[0] = atomic_exchange_explicit(cell, LOCKED, memory_order_acquire)) == LOCKED; spins++)
        if (spins % SPINS_PER_YIELD == 0) yield_thread();
    records[1] = LOAD(cell + 1);
    if (access.kind == WRITE) access.old = exchange_bytes(memory, access.value, bytes);
    touch(group, records, &access, GLOBAL);
    atomic_store_explicit(cell + 1, records[1], memory_order_relaxed);
    atomic_store_explicit(cell, records[0], memory_order_release);
}
