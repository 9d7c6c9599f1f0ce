// Which bytes of the process's buffers nothing has written yet. devices/unset.py registers the buffers.
//
// It is kept whether or not any program is sanitized, since one may be built after the writes. So a range
// of whole pages costs a byte for each, and nothing is looked up while all buffers are written.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct work;

// One buffer. A byte is set if its page is, or else if its bit is.
struct unset {
    struct unset *children[2];  // in a treap by address
    uintptr_t start;
    uint64_t bytes, unset_pages;
    _Atomic uint64_t *_Atomic bits;  // NULL until a page is partly set
    _Atomic bool page_is_set[];
};

struct unset *track_unset(uintptr_t start, uint64_t bytes, bool is_set);  // NULL without memory
void untrack_unset(struct unset *);

// For a copy, a fill, or a launch that is not sanitized, which counts as writing all that it may.
void note_writes(const struct work *);

// The buffer of a range that has unset bytes, ready for the two below. Else NULL.
struct unset *find_unset(uintptr_t start, uint64_t bytes);

// For running kernels, with no lock. Of at most 64 bytes, a bit for each that is unset.
uint64_t unset_bytes(const struct unset *, uintptr_t start, unsigned bytes);
void set_bytes(struct unset *, uintptr_t start, uint64_t bytes);
