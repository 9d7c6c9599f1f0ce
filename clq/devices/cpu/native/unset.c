#include "unset.h"

#include <stdlib.h>

#include "work.h"

enum { PAGE_BYTES = 4096, PAGE_WORDS = PAGE_BYTES / 64 };

// It guards the tree, and every change of a page's flag.
static struct mutex mutex = MUTEX_INITIALIZER;
static struct unset *root;
static _Atomic uint64_t unset_buffers;

static uint64_t priority(const struct unset *buffer) { return (uintptr_t)buffer * 0x9E3779B97F4A7C15; }

// Joins two trees, of which the first has the lower addresses.
static struct unset *join(struct unset *low, struct unset *high) {
    if (!low || !high) return low ? low : high;
    if (priority(low) > priority(high)) return low->children[1] = join(low->children[1], high), low;
    return high->children[0] = join(low, high->children[0]), high;
}

static void split(struct unset *tree, uintptr_t start, struct unset **low, struct unset **high) {
    if (!tree) *low = *high = NULL;
    else if (tree->start < start) *low = tree, split(tree->children[1], start, &tree->children[1], high);
    else *high = tree, split(tree->children[0], start, low, &tree->children[0]);
}

static struct unset *holder_of(uintptr_t start, uint64_t bytes) {
    struct unset *tree = root;
    while (tree && start - tree->start >= tree->bytes) tree = tree->children[start > tree->start];
    return tree && bytes && bytes <= tree->start + tree->bytes - start ? tree : NULL;
}

struct unset *track_unset(uintptr_t start, uint64_t bytes, bool is_set) {
    uint64_t pages = parts(bytes, PAGE_BYTES);
    struct unset *buffer = calloc(1, sizeof *buffer + pages), *low, *high;
    if (!buffer) return NULL;
    buffer->start = start, buffer->bytes = bytes, buffer->unset_pages = is_set ? 0 : pages;
    for (uint64_t page = 0; is_set && page < pages; page++) atomic_init(&buffer->page_is_set[page], true);
    lock_mutex(&mutex);
    split(root, start, &low, &high);
    root = join(join(low, buffer), high);
    unset_buffers += !is_set;
    unlock_mutex(&mutex);
    return buffer;
}

void untrack_unset(struct unset *buffer) {
    lock_mutex(&mutex);
    struct unset **link = &root;
    while (*link && *link != buffer) link = &(*link)->children[buffer->start > (*link)->start];
    if (*link) *link = join(buffer->children[0], buffer->children[1]);
    unset_buffers -= buffer->unset_pages > 0;
    unlock_mutex(&mutex);
    free(buffer->bits);
    free(buffer);
}

// The parent's worker may have held it. Only threads with the GIL change the tree, so that is whole.
void clq_unlock_after_fork(void) { mutex = (struct mutex)MUTEX_INITIALIZER; }

static uint64_t low_bits(unsigned count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

static bool is_page_set(const struct unset *buffer, uint64_t at) {
    return atomic_load_explicit(&buffer->page_is_set[at / PAGE_BYTES], memory_order_acquire);
}

static void flag_page(struct unset *buffer, uint64_t page, bool is_set) {
    if (buffer->page_is_set[page] == is_set) return;
    atomic_store_explicit(&buffer->page_is_set[page], is_set, memory_order_release);
    if (is_set ? !--buffer->unset_pages : !buffer->unset_pages++) unset_buffers += is_set ? -1 : 1;
}

// Without memory for them, all of the buffer counts as set: a missed report is better than a false one.
static bool has_bits(struct unset *buffer) {
    uint64_t pages = parts(buffer->bytes, PAGE_BYTES);
    if (!buffer->bits) buffer->bits = calloc(pages * PAGE_WORDS, sizeof *buffer->bits);
    for (uint64_t page = 0; !buffer->bits && page < pages; page++) flag_page(buffer, page, true);
    return buffer->bits;
}

static uint64_t unset_in_word(const struct unset *buffer, uint64_t at) {
    if (is_page_set(buffer, at)) return 0;
    return buffer->bits ? ~atomic_load_explicit(&buffer->bits[at / 64], memory_order_relaxed) : ~0ull;
}

uint64_t unset_bytes(const struct unset *buffer, uintptr_t start, unsigned bytes) {
    uint64_t at = start - buffer->start, found = unset_in_word(buffer, at) >> at % 64;
    if (at % 64 + bytes > 64) found |= unset_in_word(buffer, at + bytes - 1) << (64 - at % 64);
    return found & low_bits(bytes);
}

void set_bytes(struct unset *buffer, uintptr_t start, uint64_t bytes) {
    for (uint64_t at = start - buffer->start, end = at + bytes, count; at < end; at += count) {
        count = least(64 - at % 64, end - at);
        uint64_t wanted = low_bits(count) << at % 64;
        if (count == 64) atomic_store_explicit(&buffer->bits[at / 64], wanted, memory_order_relaxed);
        else if (unset_in_word(buffer, at) & wanted) buffer->bits[at / 64] |= wanted;
    }
}

// How many of the bytes from `at` to `end` lie in the first one's page.
static uint64_t in_page(uint64_t at, uint64_t end) { return least(PAGE_BYTES - at % PAGE_BYTES, end - at); }

static bool is_whole_page(const struct unset *buffer, uint64_t at, uint64_t count) {
    return at % PAGE_BYTES == 0 && count == in_page(at, buffer->bytes);
}

static void set_range(struct unset *buffer, uintptr_t start, uint64_t bytes) {
    for (uint64_t at = start - buffer->start, end = at + bytes, count; at < end && buffer->unset_pages; at += count) {
        count = in_page(at, end);
        if (is_whole_page(buffer, at, count)) flag_page(buffer, at / PAGE_BYTES, true);
        else if (!is_page_set(buffer, at) && has_bits(buffer)) set_bytes(buffer, buffer->start + at, count);
    }
}

// It also flags the pages that it finds full, so that they are not searched again.
static bool any_unset(struct unset *buffer, uintptr_t start, uint64_t bytes) {
    for (uint64_t at = start - buffer->start, end = at + bytes, count; at < end && buffer->unset_pages; at += count) {
        count = in_page(at, end);
        if (is_page_set(buffer, at)) continue;
        for (uint64_t done = 0; done < count; done += 64)
            if (unset_bytes(buffer, buffer->start + at + done, least(64, count - done))) return true;
        if (is_whole_page(buffer, at, count)) flag_page(buffer, at / PAGE_BYTES, true);
    }
    return false;
}

struct unset *find_unset(uintptr_t start, uint64_t bytes) {
    if (!unset_buffers) return NULL;
    lock_mutex(&mutex);
    struct unset *buffer = holder_of(start, bytes);
    if (buffer && !(any_unset(buffer, start, bytes) && has_bits(buffer))) buffer = NULL;
    unlock_mutex(&mutex);
    return buffer;
}

static void copy_range(struct unset *to, uintptr_t start, struct unset *from, uintptr_t source, uint64_t bytes) {
    if (!from || !any_unset(from, source, bytes)) return set_range(to, start, bytes);
    if (!has_bits(to)) return;
    for (uint64_t at = start - to->start, end = at + bytes, count; at < end; at += count, source += count) {
        count = least(64 - at % 64, end - at);
        uint64_t page = at / PAGE_BYTES, unset = unset_bytes(from, source, count) << at % 64;
        if (unset && is_page_set(to, at)) {
            set_bytes(to, to->start + page * PAGE_BYTES, PAGE_BYTES);
            flag_page(to, page, false);
        }
        uint64_t changed = (unset_in_word(to, at) ^ unset) & low_bits(count) << at % 64;
        if (changed) to->bits[at / 64] ^= changed;
    }
}

static void note_copy(const struct work *work) {
    const uint64_t *extent = work->copy.extent, *dst_pitch = work->copy.dst_pitch, *src_pitch = work->copy.src_pitch;
    uintptr_t dst = (uintptr_t)work->copy.dst, src = (uintptr_t)work->copy.src;
    struct unset *to = holder_of(dst, (extent[2] - 1) * dst_pitch[1] + (extent[1] - 1) * dst_pitch[0] + extent[0]);
    struct unset *from = holder_of(src, (extent[2] - 1) * src_pitch[1] + (extent[1] - 1) * src_pitch[0] + extent[0]);
    for (uint64_t plane = 0; to && plane < extent[2]; plane++)
        for (uint64_t row = 0; row < extent[1]; row++)
            copy_range(to, dst + plane * dst_pitch[1] + row * dst_pitch[0], from,
                       src + plane * src_pitch[1] + row * src_pitch[0], extent[0]);
}

static void note_range(uintptr_t start, uint64_t bytes) {
    struct unset *buffer = holder_of(start, bytes);
    if (buffer) set_range(buffer, start, bytes);
}

void note_writes(const struct work *work) {
    if (!unset_buffers) return;
    lock_mutex(&mutex);
    if (work->kind == COPY) note_copy(work);
    if (work->kind == FILL) note_range((uintptr_t)work->fill.dst, work->fill.bytes);
    for (uint64_t i = 0; work->kind == LAUNCH && i < work->launch.kernel->slot_count; i++) {
        const struct slot *slot = &work->launch.kernel->slots[i];
        const uint64_t *pointer = (const uint64_t *)&work->launch.header + slot->offset / 8;
        if (slot->kind == WRITTEN_POINTER) note_range(pointer[0], pointer[1]);
    }
    unlock_mutex(&mutex);
}

// For what the host writes.
void clq_note_written(uintptr_t start, uint64_t bytes) {
    lock_mutex(&mutex);
    note_range(start, bytes);
    unlock_mutex(&mutex);
}
