// What the ring needs of -clq-sanitize. devices/cpu/sanitizer.py writes and reads these structs.
#pragma once
#include "work.h"

enum { MAX_FINDINGS = 1024, MAX_KNOWN = 4096 };

// The words that end a sanitized launch's block. See compiler/sanitizer/layout.py.
struct sanitizer_words {
    struct inspection *inspection;
    uint64_t local_is_clean, flags[];
};

enum { IS_ALIASED = 1, HAS_UNSET = 2, SKEW_SHIFT = 8 };

struct buffer_use {
    uint64_t slot;  // 0 if the parameter is no pointer
    uint64_t granule, alignment, reads, writes;  // the granule is 0 unless the kernel touches it as a buffer
};

struct sanitizer {
    uint64_t words;  // their offset in the launch block
    uint64_t sub_group_size, synchronizes, groups_are_alike;
    uint64_t variable_bytes;
    struct buffer_use variables;
    struct buffer_use followed;  // through pointers in memory; its slot is that of their table
    uint64_t fact_count;
    struct fact *facts;  // of the last launch whose first group was clean, if `has_clean_facts`
    uint64_t has_clean_facts;
    _Atomic uint64_t known_count;
    uint64_t known[MAX_KNOWN];  // the keys of the findings that the host need not see again
    uint64_t parameter_count;
    struct buffer_use parameters[];
};

// Past these, races may go unseen. One that a launch meets is a finding, whose key counts down from LIMIT_KEY.
enum limit { RECORD_LIMIT, CLOCK_LIMIT, RELEASE_LIMIT, LIMIT_COUNT, LIMIT_KEY = INT32_MAX };

// The instance with the least rank, of one check or of one pair of accesses.
struct finding {
    _Atomic uint64_t rank;
    uint64_t key;  // a check's number, or two accesses', which count from 1 and have 32 bits each
    uint64_t items[2];
    int64_t detail;  // of a race, the offset in local memory or the address
    uint64_t region;  // of a race in global memory, where the buffer starts
};

// These take launches of kernels that have a sanitizer. The first returns false without memory.
bool begin_inspection(struct work *);
void end_inspection(const struct work *);
bool has_news(const struct work *);
bool lacked_memory(const struct work *);
void run_inspected(const struct work *, const struct variant *, struct clq_report *, void *scratch, uint64_t first,
                   uint64_t end);

// Whether the first group should run alone. If it uses its local memory rightly, then all groups do.
bool needs_trial(const struct work *);
void end_trial(struct work *);
