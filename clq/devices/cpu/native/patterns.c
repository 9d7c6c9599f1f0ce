// The patterns that briefs stand for, each kept once for a launch.
//
// Most granules are used as their neighbours are, by other work-items and with other values. A pattern leaves
// both out. Patterns never change or go, so threads look them up without a lock.
#include "records.h"

enum {
    MAX_PATTERNS = 1 << PATTERN_BITS,
    PATTERN_BYTES = 8 * PATTERN_WORDS,
    PATTERNS_PER_BLOCK = 64,  // so that a few busy granules do not fill the table
    PATTERNS_PER_BUCKET = 4,
    GRANULES_PER_BUCKET = 16,
};

uint64_t plan_patterns(struct inspection *inspection, uint64_t granules, uint64_t bytes) {
    inspection->pattern_capacity = least(MAX_PATTERNS, bytes / PATTERN_BYTES);
    inspection->bucket_bits = bits_for(least(inspection->pattern_capacity / PATTERNS_PER_BUCKET, granules / GRANULES_PER_BUCKET + 2));
    inspection->pattern_count = 1;  // No pattern has the number 0.
    return pattern_bytes(inspection);
}

uint64_t pattern_bytes(const struct inspection *inspection) {
    return PATTERN_BYTES * inspection->pattern_capacity + (sizeof(uint32_t) << inspection->bucket_bits);
}

static _Atomic uint32_t *bucket_of(const struct inspection *inspection, struct pattern head, const uint64_t *records) {
    uint64_t sum = 2 * head.high_offset + head.is_contested;
    for (unsigned at = 0; at < head.count; at++) sum = ((sum ^ sum >> 31) + (records[at] ^ records[at] >> 32)) * 0x9E3779B97F4A7C15;
    return (_Atomic uint32_t *)pattern_at(inspection, inspection->pattern_capacity) + (sum >> (64 - inspection->bucket_bits));
}

static uint32_t find(const struct inspection *inspection, uint32_t number, struct pattern head, const uint64_t *records) {
    for (const struct pattern *other; number; number = other->next) {
        other = pattern_at(inspection, number);
        if (other->high_offset != head.high_offset || other->count != head.count || other->is_contested != head.is_contested)
            continue;
        unsigned same = 0;
        while (same < head.count && other->records[same] == records[same]) same++;
        if (same == head.count) break;
    }
    return number;
}

static uint32_t intern(struct inspection *inspection, struct block *block, struct pattern head, const uint64_t *records,
                       bool is_last_resort) {
    _Atomic uint32_t *bucket = bucket_of(inspection, head, records);
    uint32_t number = find(inspection, *bucket, head, records), steps = parts(1 + head.count, PATTERN_WORDS);
    // A quarter is kept for those of one record, to which a cell is cut once the pool is full.
    uint32_t last = inspection->pattern_capacity / 4 * (head.count == 1 ? 4 : 3) - steps;
    if (number || LOAD(&inspection->pattern_count) > last) return number;
    if (!is_last_resort && block->patterns == PATTERNS_PER_BLOCK) return 0;
    lock_mutex(&inspection->mutex);
    if (!(number = find(inspection, *bucket, head, records)) && inspection->pattern_count <= last) {
        number = atomic_fetch_add(&inspection->pattern_count, steps);
        head.next = *bucket;
        *pattern_at(inspection, number) = head;
        memcpy(pattern_at(inspection, number)->records, records, head.count * sizeof *records);
        *bucket = number;
        block->patterns += !is_last_resort;
    }
    unlock_mutex(&inspection->mutex);
    return number;
}

void expand(const struct inspection *inspection, const struct block *block, uint32_t brief, uint64_t value,
            struct expansion *cell) {
    const struct pattern *pattern = pattern_at(inspection, brief >> OFFSET_BITS);
    cell->anchor = anchor_of(pattern, block, brief), cell->is_contested = pattern->is_contested;
    uint64_t anchor = cell->anchor << inspection->item_shift, present = cell->is_contested ? 0 : hash(inspection, value);
    for (unsigned at = 0; at < pattern->count; at++)
        cell->records[at] = (pattern->records[at] + anchor) ^ (kind_of(pattern->records[at]) == WRITE ? present : 0);
    cell->records[pattern->count] = cell->records[pattern->count + 1] = 0;
}

uint32_t abbreviate(struct inspection *inspection, struct block *block, const struct expansion *cell, uint64_t value,
                    bool is_last_resort) {
    uint64_t anchor = cell->anchor << inspection->item_shift, present = cell->is_contested ? 0 : hash(inspection, value);
    uint64_t offset = item_of(inspection, (cell->anchor - block->base) << inspection->item_shift);
    uint64_t records[MAX_PATTERN_RECORDS];
    unsigned count = 0;
    bool has_stores = false;
    for (uint64_t record; (record = cell->records[count]); count++) {
        if (count == MAX_PATTERN_RECORDS) return 0;
        has_stores |= kind_of(record) == WRITE;
        records[count] = (record - anchor) ^ (kind_of(record) == WRITE ? present : 0);
    }
    struct pattern head = {0, count, has_stores, cell->is_contested, offset >> OFFSET_BITS};
    uint32_t number = intern(inspection, block, head, records, is_last_resort);
    return number ? number << OFFSET_BITS | (offset & OFFSET_MASK) : 0;
}
