// The start and the end of a sanitized launch, and its findings.
#include <stdlib.h>
#include <string.h>

#include "inspection.h"

enum { LOCAL_POOL_BYTES = 16 << 20, ROW_WORDS = 8, ROW_ADDRESS = 4, ROW_SIZE = 5 };
// A launch may take five times the memory that it writes. A quarter is left for unset bits and the threads' own state.
enum { BUDGET_QUARTERS = 19, MIN_COUNTED_BYTES = 1 << 20 };
// With more granules than this, the pool may have no room for a cell each.
enum { FEW_GRANULES = 1 << 17 };

struct findings {
    _Atomic uint16_t index[2 * MAX_FINDINGS];  // a hash table of places in the list, from 1
    uint64_t count;
    struct finding list[MAX_FINDINGS];
};

static const struct sanitizer *sanitizer_of(const struct work *work) { return work->launch.kernel->sanitizer; }

static struct sanitizer_words *words_of(const struct sanitizer *sanitizer, const void *block) {
    return (void *)((char *)block + sanitizer->words);
}

static struct inspection *inspection_of(const struct work *work) {
    return words_of(sanitizer_of(work), &work->launch.header)->inspection;
}

static bool overlaps_a_write(const struct sanitizer *sanitizer, const uint64_t *block, const struct buffer_use *use) {
    const uint64_t *own = block + use->slot / 8;
    if (sanitizer->followed.granule) return sanitizer->followed.writes || use->writes;
    for (uint64_t i = 0; i < sanitizer->parameter_count; i++) {
        const struct buffer_use *other = &sanitizer->parameters[i];
        const uint64_t *theirs = block + other->slot / 8;
        bool overlaps = own[0] < theirs[0] + theirs[1] && theirs[0] < own[0] + own[1];
        if (other != use && other->granule && overlaps && (use->writes || other->writes)) return true;
    }
    return false;
}

// Whether a trial's outcome holds for all groups: they are equal, and no unset value can come to them.
static bool suits_a_trial(const struct sanitizer *sanitizer, const struct header *header) {
    if (!sanitizer->groups_are_alike) return false;
    for (int axis = 0; axis < 3; axis++)
        if (header->global_size[axis] % header->local_size[axis]) return false;
    for (uint64_t i = 0; i < sanitizer->parameter_count; i++)
        if (sanitizer->parameters[i].reads && words_of(sanitizer, header)->flags[i] & HAS_UNSET) return false;
    return true;
}

static void describe(const struct sanitizer *sanitizer, uint64_t *block, struct unset **unset) {
    struct sanitizer_words *words = words_of(sanitizer, block);
    for (uint64_t i = 0; i < sanitizer->parameter_count; i++) {
        const struct buffer_use *use = &sanitizer->parameters[i];
        const uint64_t *pointer = block + use->slot / 8;
        struct unset *found = use->granule ? find_unset(pointer[0], pointer[1]) : NULL;
        if (unset) unset[i] = found;
        words->flags[i] = !use->granule ? 0 : IS_ALIASED * overlaps_a_write(sanitizer, block, use) |
                                              HAS_UNSET * !!found | pointer[0] % use->alignment << SKEW_SHIFT;
    }
    words->local_is_clean = suits_a_trial(sanitizer, (void *)block);
}

// Fills in the words as they would be now, after a clean trial.
void clq_describe_launch(const struct sanitizer *sanitizer, uint64_t *block) { describe(sanitizer, block, NULL); }

static int by_start(const void *a, const void *b) {
    uintptr_t first = ((const struct region *)a)->start, second = ((const struct region *)b)->start;
    return (first > second) - (first < second);
}

static void add_region(struct inspection *inspection, uintptr_t start, uint64_t bytes, const struct buffer_use *use) {
    if (!bytes || !use->granule) return;
    inspection->regions[inspection->region_count++] =
        (struct region){start, start + bytes, __builtin_ctzll(use->granule), use->writes};
}

static bool find_regions(struct inspection *inspection, const uint64_t *block) {
    const struct sanitizer *sanitizer = inspection->sanitizer;
    const uint64_t *table = block + sanitizer->followed.slot / 8;
    uint64_t rows = sanitizer->followed.granule ? table[1] / (8 * ROW_WORDS) : 0;
    struct region *regions = inspection->regions = malloc((sanitizer->parameter_count + rows + 1) * sizeof *regions);
    if (!regions) return false;
    for (uint64_t i = 0; i < sanitizer->parameter_count; i++) {
        const uint64_t *pointer = block + sanitizer->parameters[i].slot / 8;
        add_region(inspection, pointer[0], pointer[1], &sanitizer->parameters[i]);
    }
    for (uint64_t i = 0; i < rows; i++) {
        const uint64_t *row = (const uint64_t *)table[0] + i * ROW_WORDS;
        add_region(inspection, row[ROW_ADDRESS], row[ROW_SIZE], &sanitizer->followed);
    }
    add_region(inspection, ((struct header *)block)->variables, sanitizer->variable_bytes, &sanitizer->variables);
    qsort(regions, inspection->region_count, sizeof *regions, by_start);
    uint64_t count = 0;
    for (struct region *next = regions; next < regions + inspection->region_count; next++) {
        struct region *last = regions + count - 1;
        if (!count || last->end <= next->start) {
            regions[count++] = *next;
            continue;
        }
        last->shift = __builtin_ctzll((next->start - last->start) | 1 << last->shift | 1 << next->shift);
        if (next->end > last->end) last->end = next->end;
        last->is_written |= next->is_written;
    }
    inspection->region_count = 0;
    for (uint64_t i = 0; i < count; i++)
        if (regions[i].is_written) regions[inspection->region_count++] = regions[i];
    return true;
}

static void plan_memory(struct inspection *inspection) {
    uint64_t bytes = 0, granules = 0, taken = 0;
    for (struct region *region = inspection->regions; region < inspection->regions + inspection->region_count; region++)
        bytes += region->end - region->start, granules += count_granules(region), taken += shadow_bytes(region);
    if (bytes < MIN_COUNTED_BYTES) bytes = MIN_COUNTED_BYTES;
    taken += plan_patterns(inspection, granules, bytes / 2);
    uint64_t budget = bytes / 4 * BUDGET_QUARTERS;
    // A brief has 31 bits for the number of a cell.
    inspection->pool.capacity = least((budget - least(budget, taken)) / 8, (uint64_t)GLOBAL_CELL << 31);
    // Each hash of an overwritten value makes another pattern.
    inspection->hash_bits = MIN_HASH_BITS;
    if (granules <= FEW_GRANULES) inspection->hash_bits += inspection->time_shift - (64 - STAMP_BITS);
}

bool begin_inspection(struct work *work) {
    const struct sanitizer *sanitizer = sanitizer_of(work);
    struct header *header = &work->launch.header;
    struct sanitizer_words *words = words_of(sanitizer, header);
    struct inspection *inspection = calloc(1, sizeof *inspection + sanitizer->parameter_count * sizeof(struct unset *));
    describe(sanitizer, (uint64_t *)header, inspection ? inspection->unset : NULL);
    words->local_is_clean &= sanitizer->has_clean_facts;
    for (uint64_t i = 0; i < sanitizer->fact_count; i++)
        words->local_is_clean &= ((uint64_t *)header)[sanitizer->facts[i].offset / 8] == sanitizer->facts[i].value;
    if (!(words->inspection = inspection)) return false;
    inspection->sanitizer = sanitizer;
    inspection->group_count = inspection->group_size = 1;
    for (int axis = 0; axis < 3; axis++) {
        inspection->group_count *= parts(header->global_size[axis], header->local_size[axis]);
        inspection->group_size *= header->local_size[axis];
    }
    inspection->local_bits = bits_for(inspection->group_size);
    inspection->sub_group_bits = least(bits_for(sanitizer->sub_group_size), inspection->local_bits);
    unsigned item_bits = least(STAMP_BITS - 1, inspection->local_bits + bits_for(inspection->group_count)) + 1;
    inspection->time_bits = least(MAX_TIME_BITS, STAMP_BITS - item_bits);
    inspection->item_shift = 64 - item_bits, inspection->time_shift = inspection->item_shift - inspection->time_bits;
    inspection->mutex = (struct mutex)MUTEX_INITIALIZER;
    if (!find_regions(inspection, (uint64_t *)header)) return false;
    plan_memory(inspection);
    return true;
}

bool needs_trial(const struct work *work) {
    const struct header *header = &work->launch.header;
    return !words_of(sanitizer_of(work), header)->local_is_clean && suits_a_trial(sanitizer_of(work), header);
}

void end_trial(struct work *work) {
    struct sanitizer *sanitizer = work->launch.kernel->sanitizer;
    if (inspection_of(work)->local_is_suspect) return;
    words_of(sanitizer, &work->launch.header)->local_is_clean = sanitizer->has_clean_facts = true;
    for (struct fact *fact = sanitizer->facts; fact < sanitizer->facts + sanitizer->fact_count; fact++)
        fact->value = ((uint64_t *)&work->launch.header)[fact->offset / 8];
}

static void free_pool(struct pool *pool) {
    if (pool->records) unmap_pages(pool->records, 8 * pool->capacity);
}

void end_inspection(const struct work *work) {
    struct inspection *inspection = inspection_of(work);
    if (!inspection) return;
    for (struct group *group; (group = inspection->spare_groups); free(group)) {
        inspection->spare_groups = group->next;
        for (uint64_t i = 0; i < group->local_count; i++) free(group->locals[i].cells);
        free(group->locals), free(group->items), free(group->sub_barriers), free(group->transitions), free_pool(&group->pool);
    }
    for (struct region *region = inspection->regions; region < inspection->regions + inspection->region_count; region++)
        if (region->blocks) unmap_pages(region->blocks, shadow_bytes(region));
    if (inspection->patterns) unmap_pages(inspection->patterns, pattern_bytes(inspection));
    free_releases(inspection->releases);
    free(inspection->regions), free_pool(&inspection->pool), free(inspection->findings), free(inspection);
}

bool lacked_memory(const struct work *work) { return !inspection_of(work) || inspection_of(work)->lacked_memory; }

void *allocate(struct group *group, uint64_t count, uint64_t size) {
    void *memory = calloc(count, size);
    if (!memory) group->inspection->lacked_memory = group->report->stop = 1;
    return memory;
}

bool charge(struct inspection *inspection, uint64_t bytes) {
    return take_from(&inspection->pool, GLOBAL_CELL * parts(bytes, 8 * GLOBAL_CELL)) >= 0;
}

void run_inspected(const struct work *work, const struct variant *variant, struct clq_report *report, void *scratch,
                   uint64_t first, uint64_t end) {
    struct inspection *inspection = inspection_of(work);
    uint64_t block_bytes = work->bytes - offsetof(struct work, launch.header);
    lock_mutex(&inspection->mutex);
    struct group *group = inspection->spare_groups;
    if (group) inspection->spare_groups = group->next;
    unlock_mutex(&inspection->mutex);
    struct group empty = {.inspection = inspection, .report = report, .pool.capacity = LOCAL_POOL_BYTES / 8};
    if (!group) {
        if (!(group = allocate(&empty, 1, sizeof *group + block_bytes))) return;
        *group = empty;
    }
    memcpy(group->block, &work->launch.header, block_bytes);
    variant->entry(group->block, report, scratch, first, end);
    lock_mutex(&inspection->mutex);
    group->next = inspection->spare_groups;
    inspection->spare_groups = group;
    unlock_mutex(&inspection->mutex);
}

// Where the key is, or would be.
static _Atomic uint16_t *place_of(struct findings *findings, uint64_t key) {
    for (uint64_t hash = key * 0x9E3779B97F4A7C15 >> 32;; hash++) {
        _Atomic uint16_t *place = &findings->index[hash % (2 * MAX_FINDINGS)];
        uint16_t number = *place;
        if (!number || findings->list[number - 1].key == key) return place;
    }
}

// Keeping the least instance, and not the first, makes the message the same in any order of the work-items.
void note_finding(struct group *group, struct finding new) {
    struct inspection *inspection = group->inspection;
    struct findings *findings = inspection->findings;
    uint16_t number = findings ? *place_of(findings, new.key) : 0;
    struct finding *old = number ? &findings->list[number - 1] : NULL;
    if (old && old->key == new.key && LOAD(&old->rank) < LOAD(&new.rank)) return;
    lock_mutex(&inspection->mutex);
    if ((findings = inspection->findings) || (findings = inspection->findings = allocate(group, 1, sizeof *findings))) {
        _Atomic uint16_t *place = place_of(findings, new.key);
        if (*place) {
            old = &findings->list[*place - 1];
            // A check's first instance in a work-item is the same in any order, but a race's is not.
            if (new.rank < old->rank || (new.rank == old->rank && new.key >> 32 && new.detail < old->detail)) *old = new;
        } else if (findings->count < MAX_FINDINGS) {
            findings->list[findings->count] = new;
            *place = ++findings->count;
        }
    }
    unlock_mutex(&inspection->mutex);
}

void note_limit(struct group *group, enum limit limit) {
    _Atomic bool *has_met = &group->inspection->has_met[limit];
    if (!LOAD(has_met) && !atomic_exchange(has_met, true)) note_finding(group, (struct finding){.key = LIMIT_KEY - limit});
}

// Of a launch that has ended. Returns their number.
uint64_t clq_findings(const struct sanitizer *sanitizer, const void *block, const struct finding **list) {
    struct inspection *inspection = words_of(sanitizer, block)->inspection;
    if (!inspection || !inspection->findings) return 0;
    *list = inspection->findings->list;
    return inspection->findings->count;
}

bool has_news(const struct work *work) {
    const struct sanitizer *sanitizer = sanitizer_of(work);
    const struct finding *list;
    for (uint64_t i = clq_findings(sanitizer, &work->launch.header, &list); i--;) {
        uint64_t at = sanitizer->known_count;
        while (at && sanitizer->known[at - 1] != list[i].key) at--;
        if (!at) return true;
    }
    return false;
}
