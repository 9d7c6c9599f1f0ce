// How races.c remembers accesses, and how patterns.c makes that small.
#pragma once
#include "inspection.h"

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
    return (value ^ value >> 29) * 0x9E3779B97F4A7C15 >> (64 - inspection->hash_bits) << HASH_SHIFT;
}

// A granule of global memory has a brief of 32 bits. That is 0, or IN_POOL and the number of a cell there, or the
// number of a pattern and the low bits of the offset from its block's base to its anchor.
enum { OFFSET_BITS = 12, OFFSET_MASK = (1 << OFFSET_BITS) - 1, PATTERN_BITS = 31 - OFFSET_BITS };
enum { MAX_PATTERN_RECORDS = 63, PATTERN_WORDS = 2 };  // Numbers count in steps of the latter.
static const uint32_t IN_POOL = 1u << 31;

// A cell, less the anchor in each record's work-item. Unless it is contested, hashes are XORed with that of the
// granule's value, so that the last store's is 0 whatever the data.
struct pattern {
    uint32_t next : PATTERN_BITS;  // in its bucket
    uint32_t count : 6, has_stores : 1, is_contested : 1;
    uint32_t high_offset;
    uint64_t records[];
};

// A cell while an access works on it.
struct expansion {
    uint64_t anchor;  // the work-item that came first
    // Another group, an atomic update or an unordered access has come. The memory may then change at any time.
    bool is_contested;
    uint64_t records[MAX_PATTERN_RECORDS + 2];  // up to a 0, and with room for one more
};

INLINE struct pattern *pattern_at(const struct inspection *inspection, uint32_t number) {
    return (struct pattern *)(inspection->patterns + PATTERN_WORDS * number);
}

INLINE uint64_t anchor_of(const struct pattern *pattern, const struct block *block, uint32_t brief) {
    return block->base + ((uint64_t)pattern->high_offset << OFFSET_BITS | (brief & OFFSET_MASK));
}

// patterns.c. `value` is what the granule holds.
void expand(const struct inspection *, const struct block *, uint32_t brief, uint64_t value, struct expansion *);
// Returns 0 if the pattern would be new, and may not be added. As a last resort, a block may add more than its share.
uint32_t abbreviate(struct inspection *, struct block *, const struct expansion *, uint64_t value, bool is_last_resort);
