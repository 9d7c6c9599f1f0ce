// Compares an access with the earlier ones to its granule, and records it.
//
// A cell keeps at most two records for each place in the source: the least work-item's, and that of the one
// farthest from it. Whatever races with an access from that place then races with one of the two, so the
// pairs of places that are found do not depend on the order in which work-items run.
#include <stdlib.h>
#include <string.h>

#include "records.h"

enum { SPINS_PER_YIELD = 256, TRANSITION_BITS = 11 };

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

// Returns empty records, or NULL if the pool is full.
static uint64_t *take_records(struct inspection *inspection, struct pool *pool, unsigned count) {
    int64_t at = take_from(pool, count);
    if (at >= 0 && !pool->records) {
        lock_mutex(&inspection->mutex);
        if (!pool->records) pool->records = map_pages(8 * pool->capacity);
        unlock_mutex(&inspection->mutex);
    }
    return at >= 0 && pool->records ? memset(pool->records + at, 0, 8 * count) : NULL;
}

// Returns an empty record, after moving the last one into the pool. NULL if that is full.
static uint64_t *extend(struct inspection *inspection, struct pool *pool, uint64_t *last) {
    uint64_t *added = take_records(inspection, pool, POOL_CELL);
    if (!added) return NULL;
    added[0] = *last;
    *last = (uint64_t)(added + 1 - pool->records) << LINK_SHIFT;  // of its second record, so that no link is 0
    return added + 1;
}

// What the outcome of an access has depended on, beyond the differences between work-items of one group.
enum { WEIGHED_DISTANCES = 1, WAS_JUDGED = 2 };

// The general case, in which any record may matter.
static unsigned touch(struct group *group, uint64_t *cell, unsigned width, const struct access *access, uint64_t new,
                      enum space space) {
    struct inspection *inspection = group->inspection;
    struct pool *pool = space == LOCAL ? &group->pool : &inspection->pool;
    uint64_t *superseded = NULL, *peers[2] = {0}, *spare = NULL, *place, *end = cell + width;
    unsigned outcome = 0;
    for (place = cell; place < end && *place; place++) {
        if (!site_of(*place)) place = pool->records + (*place >> LINK_SHIFT) - 1, end = place + POOL_CELL;
        uint64_t record = *place;
        bool is_same_site = site_of(record) == access->site, conflicts = conflict(kind_of(record), access->kind);
        if (kind_of(record) == access->kind || (!spare && kind_of(record) == READ)) spare = place;
        if (!is_same_site && !conflicts) continue;
        enum distance apart = distance(inspection, item_of(inspection, record), access->item);
        bool is_ordered = apart == SAME_ITEM || time_of(inspection, record) < barrier_time(group, access->item, apart, space);
        if (!is_ordered && conflicts) is_ordered = judge(group, record, access, apart, space), outcome = WAS_JUDGED;
        if (!is_same_site) continue;
        if (!is_ordered) peers[!!peers[0]] = place;
        else if (!superseded || apart == SAME_ITEM) superseded = place;
    }
    if (superseded) *superseded = new | (access->kind == WRITE ? mixture(group, *superseded, access, space) : 0);
    else if (peers[1]) keep_two_of_three(inspection, peers[0], peers[1], new), outcome |= WEIGHED_DISTANCES;
    else if (place < end || (place = extend(inspection, pool, end - 1))) *place = new;
    else if (note_limit(group, RECORD_LIMIT), spare) *spare = new;
    return outcome;
}

// What the lanes of one access share, where the compiler can keep it in registers.
struct marks {
    uint64_t record;  // but for the work-item and the hash
    uint64_t item_mask, group_mask, time_mask;
    uint64_t since;  // the last barrier's time, in its place
    unsigned item_shift;
    struct transition *transitions;  // NULL if an outcome may depend on more than they have
};

INLINE struct marks marks_of(const struct group *group, unsigned site, enum kind kind, enum space space) {
    const struct inspection *inspection = group->inspection;
    unsigned shift = inspection->item_shift, time_shift = inspection->time_shift;
    return (struct marks){group->time << time_shift | site << SITE_SHIFT | kind << KIND_SHIFT, ~0ull << shift,
                          ~0ull << shift << inspection->local_bits, (1ull << shift) - (1ull << time_shift),
                          group->barrier[space] << time_shift, shift, group->items || group->sub_barriers ? NULL : group->transitions};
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
        touch(group, cell, space == LOCAL ? LOCAL_CELL : GLOBAL_CELL, &whole, new, space);
    }
}

// Gives a granule a cell of its own for the rest of the launch. Returns its brief, or 0 if the pool is full.
static uint32_t move_to_pool(struct inspection *inspection, const uint64_t *records) {
    struct pool *pool = &inspection->pool;
    uint64_t *cell = take_records(inspection, pool, GLOBAL_CELL);
    if (!cell) return 0;
    for (uint64_t *place = cell, *end = cell + GLOBAL_CELL; *records; *place++ = *records++) {
        if (place < end) continue;
        if (!(place = extend(inspection, pool, end - 1))) return 0;
        end = place - 1 + POOL_CELL;
    }
    return IN_POOL | (cell - pool->records) / GLOBAL_CELL;
}

// Keeps a write's record, the new one if it can, or else the new read's. Fewer records never invent a race.
static void keep_one(const struct inspection *inspection, struct expansion *cell, uint64_t new) {
    uint64_t kept = cell->records[1] ? new : cell->records[0];
    for (const uint64_t *record = cell->records; *record && !(kind_of(new) & WRITE); record++)
        if (kind_of(*record) & WRITE) kept = *record;
    cell->records[0] = kept, cell->records[1] = 0, cell->anchor = item_of(inspection, kept);
}

// Returns whether any like access to a granule with the same pattern would lead to the same pattern.
static bool touch_pattern(struct group *group, struct block *block, uint32_t *brief, const struct access *access, uint64_t new) {
    struct inspection *inspection = group->inspection;
    struct expansion cell;
    if (*brief) expand(inspection, block, *brief, access->old, &cell);
    else cell.anchor = access->item, cell.is_contested = cell.records[0] = cell.records[1] = 0;
    unsigned outcome = touch(group, cell.records, MAX_PATTERN_RECORDS + 1, access, new, GLOBAL);
    uint64_t anchor = item_of(inspection, cell.anchor << inspection->item_shift);
    cell.is_contested |= outcome & WAS_JUDGED || access->kind == ATOMIC_WRITE ||
                         distance(inspection, anchor, access->item) == OTHER_GROUP;
    uint64_t value = access->kind == WRITE ? access->value : access->old;
    // A cell is faster than a pattern that must be looked up, so busy blocks get cells while those are plenty.
    bool is_busy = block->misses == GRANULES_PER_BLOCK && LOAD(&inspection->pool.used) < inspection->pool.capacity / 4;
    block->misses += block->misses < GRANULES_PER_BLOCK;
    if (!is_busy && (*brief = abbreviate(inspection, block, &cell, value, false))) return !outcome && !cell.is_contested;
    if ((*brief = move_to_pool(inspection, cell.records))) return false;
    bool has_several = cell.records[1];
    keep_one(inspection, &cell, new);
    if (!(*brief = abbreviate(inspection, block, &cell, value, true)) || has_several) note_limit(group, RECORD_LIMIT);
    return false;
}

// What `touch_pattern` has made of a pattern. Each thread has a cache of these.
struct transition {
    uint64_t record, state;  // all that it went by: the new record as a pattern would have it, and the rest
    uint32_t pattern;
};

// What an access did to a brief, and the next `span` work-items would do to briefs that are as much greater.
struct move {
    uint32_t before, after, span;
};

// As `check`, for a granule that has no cell of its own.
INLINE struct move check_pattern(struct group *group, struct marks marks, struct block *block, uint32_t *brief,
                                 struct access access, char *memory, unsigned bytes) {
    const struct inspection *inspection = group->inspection;
    uint64_t item = access.item << marks.item_shift, anchor = item, record = marks.record, state, offset;
    access.old = access.kind == WRITE ? exchange_bytes(memory, access.value, bytes) : load_bytes(memory, bytes);
    uint32_t before = *brief;
    bool compares_values = false;
    if (before) {
        const struct pattern *pattern = pattern_at(inspection, before >> OFFSET_BITS);
        anchor = anchor_of(pattern, block, before) << marks.item_shift;
        offset = before, record += item - anchor, state = marks.since | before >> OFFSET_BITS;
        if ((compares_values = access.kind == WRITE && pattern->has_stores)) {
            record |= hash(inspection, access.value) ^ hash(inspection, access.old);
            state |= (uint64_t)(access.value != access.old) << PATTERN_BITS;
        }
    } else {
        // In the middle of the offsets that the low bits span, since work-items may come in any order.
        if (!block->base) block->base = (access.item - OFFSET_MASK / 2) | 1;
        offset = (item - ((uint64_t)block->base << marks.item_shift)) >> marks.item_shift;
        state = offset >> OFFSET_BITS << PATTERN_BITS;
    }
    uint64_t slot = (record ^ record >> 32 ^ state << 20 ^ state) * 0x9E3779B97F4A7C15 >> (64 - TRANSITION_BITS);
    struct transition *known = marks.transitions && !((anchor ^ item) & marks.group_mask) ? marks.transitions + slot : NULL;
    if (known && known->record == record && known->state == state) {
        *brief = known->pattern << OFFSET_BITS | (offset & OFFSET_MASK);
        // The offset must not carry, nor the anchor leave the group.
        uint32_t span = least(~offset & OFFSET_MASK, (~anchor & ~marks.group_mask) >> marks.item_shift);
        return (struct move){before, *brief, compares_values ? 0 : span};
    }
    struct access whole = access;
    uint64_t new = marks.record | item | (access.kind == WRITE ? hash(inspection, access.value) : 0);
    if (touch_pattern(group, block, brief, &whole, new) && known) *known = (struct transition){record, state, *brief >> OFFSET_BITS};
    return (struct move){0};
}

// Makes the move of lane `first` in the next lanes, for as long as it fits them and they stay in its block, whose
// lock is held. Each accesses one granule. Returns the lanes that are left.
INLINE uint32_t repeat(const struct target *target, const struct operands *given, unsigned first, uint32_t lanes,
                       struct move move, enum kind kind, unsigned size) {
    uint64_t skip = target->skip, item = given->items[first], start = given->offsets[first] + skip;
    uint64_t fixed_bits = ~((uint64_t)(GRANULES_PER_BLOCK - 1) << target->shift);
    uint32_t *briefs = target->briefs;
    char *memory = target->memory;
    for (unsigned shift = target->shift; lanes; lanes &= lanes - 1) {
        unsigned lane = __builtin_ctz(lanes);
        uint64_t offset = given->offsets[lane] + skip, ahead = given->items[lane] - item;
        if (ahead > move.span || (offset ^ start) & fixed_bits) break;
        if (briefs[offset >> shift] != (move.before ? move.before + ahead : 0)) break;
        briefs[offset >> shift] = move.after + ahead;
        if (kind == WRITE) store_bytes(memory + offset, load_bytes(given->values + lane * size, size), size);
    }
    return lanes;
}

// Taking a lock waits for all loads, so scattered lanes would miss the cache one after the other.
INLINE void prefetch(const struct target *target, const struct operands *given, uint32_t lanes) {
    uint64_t apart = given->offsets[31 - __builtin_clz(lanes)] - given->offsets[__builtin_ctz(lanes)];
    if (apart >> target->shift < GRANULES_PER_BLOCK) return;
    EACH_LANE(lane, lanes) {
        uint64_t offset = given->offsets[lane] + target->skip, index = offset >> target->shift;
        __builtin_prefetch(target->blocks + index / GRANULES_PER_BLOCK, 1);
        __builtin_prefetch(target->briefs + index, 1);
        __builtin_prefetch(target->memory + offset, 1);
    }
}

// Lets go of the lock that is held, if any, and takes the wanted one, if any. Neighbouring lanes mostly share one.
INLINE _Atomic bool *change_lock(_Atomic bool *held, _Atomic bool *wanted) {
    if (held == wanted) return held;
    if (held) atomic_store_explicit(held, false, memory_order_release);
    for (unsigned spins = 1; wanted && atomic_exchange_explicit(wanted, true, memory_order_acquire); spins++)
        if (spins % SPINS_PER_YIELD == 0) yield_thread();
    return wanted;
}

INLINE void check_lanes(struct group *group, const struct target *target, const struct operands *given, uint32_t lanes,
                        unsigned site, enum kind kind, unsigned size, unsigned step, enum space space) {
    struct marks marks = marks_of(group, site, kind, space);
    // Of the lanes of a sub-group that do the same, the first two say it all.
    unsigned repeats = 0;
    bool skips = kind != WRITE && !group->items;
    uint64_t last_offset = -1, last_item = 0;
    _Atomic bool *lock = NULL;
    if (space == GLOBAL) prefetch(target, given, lanes);
    while (lanes) {
        unsigned lane = __builtin_ctz(lanes);
        lanes &= lanes - 1;
        uint64_t offset = given->offsets[lane] + target->skip, item = given->items[lane];
        // One that is not aligned to its granules would seem to touch its neighbours' bytes.
        if (offset & (step - 1)) continue;
        repeats = skips && offset == last_offset && distance(group->inspection, item, last_item) <= SAME_SUB_GROUP ? repeats + 1 : 0;
        last_offset = offset, last_item = item;
        if (repeats > 1) continue;
        uint64_t value = kind == WRITE ? load_bytes(given->values + lane * size, size) : 0;
        for (unsigned at = 0; at < size; at += step) {
            struct access access = {item, site, kind, value >> 8 * at & ~0ull >> (64 - 8 * step),
                                    .place = target->region + offset + at, .region = target->region};
            uint64_t index = (offset + at) >> target->shift;
            char *memory = target->memory + offset + at;
            if (space == LOCAL) {
                check(group, marks, target->cells + index * LOCAL_CELL, access, memory, step, LOCAL);
                continue;
            }
            struct block *block = target->blocks + index / GRANULES_PER_BLOCK;
            lock = change_lock(lock, &block->lock);
            uint32_t *brief = target->briefs + index;
            if (*brief & IN_POOL) {
                uint64_t *cell = group->inspection->pool.records + (uint64_t)(*brief - IN_POOL) * GLOBAL_CELL;
                check(group, marks, cell, access, memory, step, GLOBAL);
            } else {
                struct move move = check_pattern(group, marks, block, brief, access, memory, step);
                if (move.span && step == size) lanes = repeat(target, given, lane, lanes, move, kind, size);
            }
        }
    }
    change_lock(lock, NULL);
}

// The commonest accesses get code of their own.
INLINE void check_in(struct group *group, const struct target *target, const struct operands *given, uint32_t lanes,
                     unsigned site, enum kind kind, unsigned size, enum space space) {
    unsigned step = least(size, 1 << target->shift);
    if (kind == READ && step == size) check_lanes(group, target, given, lanes, site, READ, size, size, space);
    else if (kind == WRITE && step == 4 && size == 4) check_lanes(group, target, given, lanes, site, WRITE, 4, 4, space);
    else check_lanes(group, target, given, lanes, site, kind, size, step, space);
}

void find_races(struct group *group, const struct target *target, const struct operands *given, uint32_t lanes, unsigned site,
                enum kind kind, unsigned size) {
    if (target->region && !group->transitions) group->transitions = calloc(1 << TRANSITION_BITS, sizeof *group->transitions);
    if (target->region) check_in(group, target, given, lanes, site, kind, size, GLOBAL);
    else check_in(group, target, given, lanes, site, kind, size, LOCAL);
    if (!group->items || kind & ATOMIC_READ) return;
    EACH_LANE(lane, lanes) group->items[local_id(group->inspection, given->items[lane])].has_accessed = true;
}
