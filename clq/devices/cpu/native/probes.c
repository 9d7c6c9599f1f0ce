// What sanitized code calls, for all lanes of a vector. compiler/cpu/lowering/probes.py emits the calls.
#include <stdlib.h>

#include "inspection.h"

enum task { ACCESS, REPORT, BARRIER, SUB_GROUP_BARRIER, FENCE, RELEASE, ACQUIRE };
enum home { IN_LOCAL, IN_BUFFER, IN_VARIABLE, IN_FOLLOWED };
enum {
    GETS_TAGS = 1, SETS_TAGS = 2, MERGES_TAGS = 4, IS_EXCESS = 8,  // of an access
    FENCED_SPACES = 3, RELEASES = 4, ACQUIRES = 8, IS_NARROW = 16, TAKES_FENCES = 32,  // of the others
    UNWRITTEN = 255,  // the tag of local memory at a group's start, for which a load gives its own origin
};

struct probe {
    uint8_t task, home, kind, flags, size, granule, origin, unused;
    uint16_t site;    // of an access, from 1; 0 if it takes no part in races
    uint16_t object;  // a parameter, or after those a __local variable
    uint32_t extent;  // a __local variable's size, a __global one's position, or a check's number
};

static bool begin_group(struct group *group, uint64_t number) {
    const struct inspection *inspection = group->inspection;
    group->barrier[GLOBAL] = group->acquired = group->pool.used = 0;
    group->time = group->barrier[LOCAL] = 1;  // so that an empty cell is outdated
    if (group->sub_barriers)
        memset(group->sub_barriers, 0, parts(inspection->group_size, inspection->sanitizer->sub_group_size) * 16);
    if (inspection->sanitizer->synchronizes) {
        if (!group->items && !(group->items = allocate(group, inspection->group_size, sizeof(struct item)))) return false;
        memset(group->items, 0, inspection->group_size * sizeof(struct item));
    }
    group->number = number;
    return true;
}

static bool enter_group(struct group *group, uint64_t item) {
    uint64_t number = (item >> group->inspection->local_bits) + 1;
    return number == group->number || begin_group(group, number);
}

// Its state, which is made anew for each group.
static struct local *find_local(struct group *group, struct probe probe) {
    const struct sanitizer *sanitizer = group->inspection->sanitizer;
    if (probe.object >= group->local_count) {
        struct local *locals = allocate(group, 2 * probe.object + 1, sizeof *locals);
        if (!locals) return NULL;
        if (group->locals) memcpy(locals, group->locals, group->local_count * sizeof *locals);
        free(group->locals);
        group->locals = locals, group->local_count = 2 * probe.object + 1;
    }
    struct local *local = &group->locals[probe.object];
    if (local->group == group->number) return local;
    bool is_argument = probe.object < sanitizer->parameter_count;
    uint64_t bytes = is_argument ? group->block[sanitizer->parameters[probe.object].slot / 8 + 1] : probe.extent;
    uint64_t cell_count = probe.site ? parts(bytes, probe.granule) : 0, cells_size = 8 * LOCAL_CELL * cell_count;
    if (!local->cells || local->bytes != bytes || local->cell_count != cell_count) {
        free(local->cells);
        if (!(local->cells = allocate(group, 1, cells_size + bytes))) return NULL;
        local->bytes = bytes, local->cell_count = cell_count, local->tags = (uint8_t *)local->cells + cells_size;
    }
    memset(local->cells, 0, cells_size);
    memset(local->tags, probe.site ? UNWRITTEN : 0, bytes);
    local->group = group->number;
    return local;
}

static struct region *find_region(struct group *group, uintptr_t address) {
    struct inspection *inspection = group->inspection;
    struct region *region = inspection->regions;
    for (uint64_t count = inspection->region_count; count > 1; count -= count / 2)
        if (region[count / 2].start <= address) region += count / 2;
    if (!inspection->region_count || address < region->start || address >= region->end) return NULL;
    if (!region->blocks) {
        lock_mutex(&inspection->mutex);
        if (!inspection->patterns) inspection->patterns = map_pages(pattern_bytes(inspection));
        if (inspection->patterns && !region->blocks) region->blocks = map_huge_pages(shadow_bytes(region));
        if (!region->blocks) inspection->lacked_memory = group->report->stop = 1;
        unlock_mutex(&inspection->mutex);
    }
    return region->blocks ? region : NULL;
}

static uintptr_t start_of(const struct group *group, struct probe probe) {
    if (probe.home == IN_BUFFER) return group->block[group->inspection->sanitizer->parameters[probe.object].slot / 8];
    return probe.home == IN_VARIABLE ? ((const struct header *)group->block)->variables + probe.extent : 0;
}

static void race_globally(struct group *group, struct probe probe, const struct operands *given, uint32_t lanes) {
    uintptr_t start = start_of(group, probe);
    // Only pointers from memory may lead the lanes to several buffers.
    for (uint32_t some; lanes; lanes &= ~some) {
        some = probe.home == IN_FOLLOWED ? lanes & -lanes : lanes;
        struct region *region = find_region(group, start + given->offsets[__builtin_ctz(some)]);
        if (!region) continue;
        struct block *blocks = region->blocks;
        struct target target = {(char *)region->start, NULL, start - region->start, region->start, region->shift,
                                (uint32_t *)(blocks + count_blocks(region)), blocks};
        find_races(group, &target, given, some, probe.site, probe.kind, probe.size);
    }
}

INLINE uint64_t any_tags(const uint8_t *tags, const struct operands *given, uint32_t lanes, unsigned size) {
    uint64_t any = 0;
    EACH_LANE(lane, lanes) any |= load_bytes(tags + given->offsets[lane], size);
    return any;
}

INLINE void store_tags(uint8_t *tags, const struct operands *given, uint32_t lanes, unsigned size) {
    EACH_LANE(lane, lanes) store_bytes(tags + given->offsets[lane], load_bytes(given->tags + lane * size, size), size);
}

// These return whether a lane got an unset value. The tags of all lanes are then in `given`.
static bool tag_locally(struct group *group, uint8_t *all, struct probe probe, struct operands *given, uint32_t lanes) {
    unsigned size = probe.size;
    if (!(probe.flags & GETS_TAGS && (size == 4 ? any_tags(all, given, lanes, 4) : any_tags(all, given, lanes, size)))) {
        if (probe.flags & SETS_TAGS) size == 4 ? store_tags(all, given, lanes, 4) : store_tags(all, given, lanes, size);
        return false;
    }
    EACH_LANE(lane, lanes) {
        uint8_t *place = all + given->offsets[lane];
        char *tags = given->tags + lane * size;
        uint64_t old = load_bytes(place, size);
        for (unsigned at = 0; old && at < size; at++)
            if (place[at] == UNWRITTEN) old ^= (uint64_t)(UNWRITTEN ^ probe.origin) << 8 * at;
        if (probe.flags & SETS_TAGS) store_bytes(place, probe.flags & MERGES_TAGS && old ? old : load_bytes(tags, size), size);
        store_bytes(tags, old, size);
    }
    if (!LOAD(&group->inspection->local_is_suspect)) group->inspection->local_is_suspect = true;
    return true;
}

// Whatever is stored to a buffer is set from then on: if it was unset, that has been reported.
static bool tag_globally(struct unset *buffer, uintptr_t start, struct probe probe, struct operands *given, uint32_t lanes) {
    uint64_t any = 0, run = 0, end = 0;
    EACH_LANE(lane, lanes) {
        uintptr_t address = start + given->offsets[lane];
        if (probe.flags & GETS_TAGS) {
            uint64_t unset = unset_bytes(buffer, address, probe.size), tags = 0;
            for (unsigned at = 0; unset >> at; at++) tags |= (unset >> at & 1) * probe.origin << 8 * at;
            store_bytes(given->tags + lane * probe.size, tags, probe.size);
            any |= unset;
        }
        if (!(probe.flags & SETS_TAGS)) continue;
        if (address != end) set_bytes(buffer, run, end - run), run = address;
        end = address + probe.size;
    }
    set_bytes(buffer, run, end - run);
    return any;
}

static bool check_access(struct group *group, struct probe probe, struct operands *given, char *memory, uint32_t lanes) {
    int64_t item = given->items[__builtin_ctz(lanes)];
    if (item >= 0 && !enter_group(group, item)) return false;
    bool may_race = probe.site && !(probe.flags & IS_EXCESS) && item >= 0;
    if (may_race && !(may_race = has_time(group))) note_limit(group, CLOCK_LIMIT);
    if (probe.home == IN_LOCAL) {
        struct local *local = find_local(group, probe);
        if (!local) return false;
        struct target target = {memory, local->cells, .shift = __builtin_ctz(probe.granule)};
        if (may_race) find_races(group, &target, given, lanes, probe.site, probe.kind, probe.size);
        if (!has_time(group)) group->inspection->local_is_suspect = true;
        return tag_locally(group, local->tags, probe, given, lanes);
    }
    if (may_race) race_globally(group, probe, given, lanes);
    struct unset *buffer = probe.home == IN_BUFFER ? group->inspection->unset[probe.object] : NULL;
    return buffer && tag_globally(buffer, start_of(group, probe), probe, given, lanes);
}

// By the first work-item of those that have met, before any goes on.
static void pass_barrier(struct group *group, struct probe probe, uint64_t item) {
    const struct inspection *inspection = group->inspection;
    uint64_t *times = group->barrier, first = local_id(inspection, item), count = inspection->group_size;
    if (probe.task == SUB_GROUP_BARRIER) {
        count = inspection->sanitizer->sub_group_size;
        if (!group->sub_barriers) group->sub_barriers = allocate(group, parts(inspection->group_size, count), 16);
        if (!group->sub_barriers) return;
        times = group->sub_barriers[first / count];
    }
    uint64_t now = tick(group);
    for (enum space space = LOCAL; space <= GLOBAL; space++)
        if (probe.flags >> space & 1) times[space] = now;
    if (probe.task == BARRIER && probe.flags >> LOCAL & 1) group->pool.used = 0;
    if (group->items) share_acquired(group, first, least(first + count, inspection->group_size), probe.flags);
}

static void synchronize(struct group *group, struct probe probe, uint64_t item, uint64_t offset) {
    if (probe.task == BARRIER || probe.task == SUB_GROUP_BARRIER) return pass_barrier(group, probe, item);
    if (!group->items) return;
    bool is_local = probe.home == IN_LOCAL, is_narrow = probe.flags & IS_NARROW;
    uint64_t place = is_local ? ~((uint64_t)probe.object << 32 | offset) : start_of(group, probe) + offset;
    if (probe.task == FENCE) {
        if (probe.flags & ACQUIRES) fence_acquire(group, item);
        if (probe.flags & RELEASES) fence_release(group, item, probe.flags & FENCED_SPACES, is_narrow);
    } else if (probe.task == RELEASE) {
        release(group, item, place, probe.flags & RELEASES, is_narrow || is_local);
    } else {
        enum acquisition when = probe.flags & ACQUIRES ? AT_ONCE : probe.flags & TAKES_FENCES ? IF_FENCED : AT_A_FENCE;
        acquire(group, item, place, when, is_narrow || is_local);
    }
}

// `low` and `high` are a `struct probe`. `memory` is the object that a store is about to write.
__attribute__((visibility("default")))
KERNEL_ABI uint32_t clq_probe(const char *block, struct operands *given, char *memory, uint64_t low, uint64_t high, uint32_t lanes) {
    struct group *group = (struct group *)(block - offsetof(struct group, block));
    struct probe probe;
    memcpy(&probe, (uint64_t[]){low, high}, sizeof probe);
    if (!lanes) return false;
    if (probe.task == ACCESS) return check_access(group, probe, given, memory, lanes);
    EACH_LANE(lane, lanes) {
        uint64_t item = given->items[lane];
        if (probe.task == REPORT) note_finding(group, (struct finding){item, probe.extent, {item}, given->offsets[lane]});
        else if (enter_group(group, item)) synchronize(group, probe, item, given->offsets[lane]);
    }
    return false;
}
