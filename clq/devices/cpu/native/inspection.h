// The state of a sanitized launch, which sanitizer.c, probes.c, races.c, patterns.c and releases.c share.
#pragma once
#include <string.h>

#include "sanitizer.h"
#include "unset.h"

#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE(lane, lanes) \
    for (uint32_t left = (lanes), lane; left && (lane = __builtin_ctz(left), true); left &= left - 1)
#define LOAD(place) atomic_load_explicit(place, memory_order_relaxed)

enum space { LOCAL, GLOBAL };  // as bits, they are OpenCL's fence flags
enum kind { READ, WRITE, ATOMIC_READ, ATOMIC_WRITE };
enum distance { SAME_ITEM, SAME_SUB_GROUP, SAME_GROUP, OTHER_GROUP };

// A cell has this many records, and stands for one granule of memory. A full one goes on in a pool.
enum { LOCAL_CELL = 4, GLOBAL_CELL = 2, POOL_CELL = 4, GRANULES_PER_BLOCK = 256 };
// A record has this many bits for a work-item and a time. What they do not need lengthens its hash.
enum { STAMP_BITS = 40, MAX_TIME_BITS = 20, MIN_HASH_BITS = 6 };

struct pool {
    uint64_t *_Atomic records;  // mapped when first needed
    uint64_t capacity;
    _Atomic uint64_t used;
};

// Neighbouring granules of global memory.
struct block {
    _Atomic bool lock;
    uint8_t patterns;  // that it has added
    uint16_t misses;   // accesses that no transition was known for
    uint32_t base;     // a work-item near those that use it, or 0 before the first
};

// Global memory that the launch may write, with all buffers that overlap it.
struct region {
    uintptr_t start, end;
    unsigned shift;  // of its granule
    bool is_written;
    struct block *_Atomic blocks;  // and then a brief for each granule; made when first needed
};

struct local {
    uint64_t group;  // whose contents it has, from 1
    uint64_t bytes, cell_count, *cells;
    uint8_t *tags;  // for each byte, the origin of its unset value or 0
};

// Each group has a clock, which ticks when any of its work-items synchronizes. This is what one
// work-item has been ordered after, or passes on in a release.
struct cover {
    uint64_t own[2], sub_group[2], group[2];  // by space: accesses before these times
    uint32_t acquired[2];                     // nodes of releases.c: its own, and its group's
    bool is_narrow;                           // it holds only within the group
};

struct item {
    uint64_t released;  // when it last did
    uint32_t acquired;
    uint32_t seen;  // by relaxed loads, which a fence would acquire
    // To which it last released by an order and by a fence, if it has had nothing new to pass on since.
    uint32_t chain, fence_chain;
    bool has_fence, has_accessed;  // the latter since it released
    struct cover fence;
};

// The group that a thread runs. A copy of the launch block follows it, by which a probe finds it.
struct group {
    struct group *next;
    struct inspection *inspection;
    struct clq_report *report;
    uint64_t number;  // from 1
    uint64_t time, barrier[2];
    uint64_t (*sub_barriers)[2];
    struct item *items;  // if the kernel synchronizes through atomics
    uint32_t acquired;
    struct local *locals;
    uint64_t local_count;
    struct pool pool;
    struct transition *transitions;
    uint64_t block[];
};

struct inspection {
    const struct sanitizer *sanitizer;
    uint64_t group_count, group_size;
    unsigned local_bits, sub_group_bits;  // A work-item is its group's number, then its own.
    unsigned hash_bits, time_bits, time_shift, item_shift;  // in a record
    struct mutex mutex;
    struct group *spare_groups;
    struct region *regions;
    uint64_t region_count;
    struct pool pool;    // Its capacity is what briefs and patterns leave of the launch's memory.
    uint64_t *patterns;  // made with the first briefs
    unsigned bucket_bits, pattern_capacity;
    _Atomic uint32_t pattern_count;
    struct releases *releases;
    struct findings *_Atomic findings;
    _Atomic bool local_is_suspect, lacked_memory, has_met[LIMIT_COUNT];
    struct unset *unset[];  // by parameter
};

enum { OPERAND_BYTES = 16 * 8 };

// Of a probe: a vector of each, as far as its task has them. Values and tags have the access's size.
struct operands {
    int64_t items[16];  // negative where an access to global memory needs no race check
    int64_t offsets[16];
    char values[OPERAND_BYTES], tags[OPERAND_BYTES];
};

// The memory in which the lanes of an access are.
struct target {
    char *memory;
    uint64_t *cells, skip;  // the former of local memory; the latter is where their object starts in it
    uintptr_t region;       // 0 for local memory
    unsigned shift;
    uint32_t *briefs;
    struct block *blocks;
};

// An access by one work-item, to the granules of one object.
struct access {
    uint64_t item;
    unsigned site;
    enum kind kind;
    uint64_t value, old;  // of a plain write, in the granule
    int64_t place;
    uintptr_t region;
};

static inline unsigned bits_for(uint64_t count) { return count > 1 ? 64 - __builtin_clzll(count - 1) : 0; }

static inline uint64_t local_id(const struct inspection *inspection, uint64_t item) {
    return item & ((1ull << inspection->local_bits) - 1);
}

static inline enum distance distance(const struct inspection *inspection, uint64_t a, uint64_t b) {
    return (a != b) + !!((a ^ b) >> inspection->sub_group_bits) + !!((a ^ b) >> inspection->local_bits);
}

// Once the clock has run out, the group's races go unseen.
static inline bool has_time(const struct group *group) { return !((group->time + 1) >> group->inspection->time_bits); }

static inline uint64_t tick(struct group *group) { return group->time += has_time(group); }

// Of 1, 2, 4 or 8 bytes. Constant sizes become single instructions.
static inline uint64_t load_bytes(const void *from, unsigned bytes) {
    uint64_t value = 0;
    if (bytes == 4) memcpy(&value, from, 4);
    else if (bytes == 8) memcpy(&value, from, 8);
    else if (bytes == 1) memcpy(&value, from, 1);
    else memcpy(&value, from, 2);
    return value;
}

static inline void store_bytes(void *to, uint64_t value, unsigned bytes) {
    if (bytes == 4) memcpy(to, &value, 4);
    else if (bytes == 8) memcpy(to, &value, 8);
    else if (bytes == 1) memcpy(to, &value, 1);
    else memcpy(to, &value, 2);
}

static inline uint64_t exchange_bytes(void *place, uint64_t value, unsigned bytes) {
    uint64_t old = load_bytes(place, bytes);
    store_bytes(place, value, bytes);
    return old;
}

// Returns the first of these words, or -1 if they are not left.
static inline int64_t take_from(struct pool *pool, uint64_t words) {
    for (uint64_t at = LOAD(&pool->used); at + words <= pool->capacity;)
        if (atomic_compare_exchange_weak(&pool->used, &at, at + words)) return at;
    return -1;
}

static inline uint64_t count_granules(const struct region *region) {
    return ((region->end - region->start - 1) >> region->shift) + 1;
}

static inline uint64_t count_blocks(const struct region *region) { return parts(count_granules(region), GRANULES_PER_BLOCK); }

static inline uint64_t shadow_bytes(const struct region *region) {
    return count_blocks(region) * sizeof(struct block) + count_granules(region) * sizeof(uint32_t);
}

// Zeros. Without memory it stops the launch, and returns NULL.
void *allocate(struct group *, uint64_t count, uint64_t size);
// Takes that much of the pool's capacity, if it is left, for memory that is elsewhere.
bool charge(struct inspection *, uint64_t bytes);
void note_finding(struct group *, struct finding);
void note_limit(struct group *, enum limit);

// patterns.c. Both return the size of their table. Its patterns may take `bytes`.
uint64_t plan_patterns(struct inspection *, uint64_t granules, uint64_t bytes);
uint64_t pattern_bytes(const struct inspection *);

// races.c
void find_races(struct group *, const struct target *, const struct operands *, uint32_t lanes, unsigned site, enum kind,
                unsigned size);

// releases.c. A place is an address, or any number that names a place in local memory.
void fence_release(struct group *, uint64_t item, unsigned spaces, bool is_narrow);
void fence_acquire(struct group *, uint64_t item);
void release(struct group *, uint64_t item, uint64_t place, bool is_ordered, bool is_narrow);
enum acquisition { AT_A_FENCE, IF_FENCED, AT_ONCE };
void acquire(struct group *, uint64_t item, uint64_t place, enum acquisition, bool is_narrow);
void share_acquired(struct group *, uint64_t first, uint64_t end, unsigned spaces);
bool is_released_to(struct group *, uint64_t item, uint64_t other, uint64_t time, enum space, bool is_atomic);
void free_releases(struct releases *);
