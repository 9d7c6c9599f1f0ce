#include "work.h"

#include <string.h>

#include "sanitizer.h"

enum { PIECE_BYTES = 64 << 10, FILL_BLOCK_BYTES = 4096, COPY_BYTES_PER_NS = 16 };

static uint64_t tiles(const uint64_t size[3], const uint64_t tile[3]) {
    return parts(size[0], tile[0]) * parts(size[1], tile[1]) * parts(size[2], tile[2]);
}

static uint64_t word(const void *block, uint64_t offset) {
    uint64_t value;
    memcpy(&value, (const char *)block + offset, sizeof value);
    return value;
}

// Whether no buffer that the kernel writes overlaps another of its buffers.
bool clq_disjoint(const struct kernel *kernel, const void *block) {
    const struct slot *end = kernel->slots + kernel->slot_count;
    for (const struct slot *a = kernel->slots; a < end; a++) {
        if (a->kind != WRITTEN_POINTER) continue;
        uint64_t start = word(block, a->offset), stop = start + word(block, a->offset + 8);
        for (const struct slot *b = kernel->slots; b < end; b++) {
            if (b == a || b->kind == LOCAL_MEMORY) continue;
            uint64_t other = word(block, b->offset);
            if (other < stop && start < other + word(block, b->offset + 8)) return false;
        }
    }
    return true;
}

// Workers may be choosing a variant meanwhile.
void clq_set_variant(struct kernel *kernel, int index, struct variant *variant) {
    kernel->variants[index] = variant;
    kernel->generation++;
}

static bool serves(const struct variant *variant, const struct kernel *kernel, const void *block) {
    for (uint64_t i = 0; i < variant->fact_count; i++)
        if (word(block, variant->facts[i].offset) != variant->facts[i].value) return false;
    if (variant->needs_disjoint && !clq_disjoint(kernel, block)) return false;
    see_new_code();
    return !variant->admits || variant->admits(block);
}

static uint64_t rank(const struct variant *variant) {
    return 2 * (variant->fact_count + variant->needs_disjoint) + !!variant->admits;
}

// Chosen only when the launch starts, so that launches already in the ring gain from a new variant.
struct variant *best_variant(const struct work *work) {
    const struct kernel *kernel = work->launch.kernel;
    struct variant *best = kernel->variants[0], *next;
    for (int i = 1; i < MAX_VARIANTS && (next = kernel->variants[i]); i++)
        if (rank(next) >= rank(best) && serves(next, kernel, &work->launch.header)) best = next;
    return best;
}

static uint64_t local_argument_bytes(const struct kernel *kernel, const void *block) {
    for (const struct slot *slot = kernel->slots + kernel->slot_count; slot-- > kernel->slots;)
        if (slot->kind == LOCAL_MEMORY) {
            uint64_t end = word(block, slot->offset) + word(block, slot->offset + 8);
            return parts(end, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
        }
    return 0;
}

struct plan plan_launch(const struct work *work, struct variant *variant) {
    const struct kernel *kernel = work->launch.kernel;
    const struct header *header = &work->launch.header;
    bool tiled = variant->tile[0];
    uint64_t chunks = tiled ? 1 : tiles(header->local_size, variant->chunk);
    double items = (double)header->global_size[0] * header->global_size[1] * header->global_size[2];
    return (struct plan){
        .variant = variant,
        .tasks = tiles(header->global_size, tiled ? variant->tile : header->local_size),
        .scratch_bytes = variant->fixed_scratch_bytes + local_argument_bytes(kernel, header) +
                         chunks * variant->scratch_bytes_per_chunk,
        .items = items,
        .expected_ns = kernel->ns_per_item ? kernel->ns_per_item * items : __builtin_inf(),
    };
}

static uint64_t fill_piece(const struct work *work) {
    return parts(PIECE_BYTES, work->fill.pattern_bytes) * work->fill.pattern_bytes;
}

struct plan plan_work(const struct work *work) {
    if (work->kind == LAUNCH) {
        const struct kernel *kernel = work->launch.kernel;
        return plan_launch(work, kernel->starts_quick ? kernel->variants[0] : best_variant(work));
    }
    if (work->kind == FILL)
        return (struct plan){.tasks = parts(work->fill.bytes, fill_piece(work)),
                             .expected_ns = work->fill.bytes / COPY_BYTES_PER_NS};
    uint64_t width = work->copy.extent[0], rows = work->copy.extent[1] * work->copy.extent[2];
    return (struct plan){.tasks = parts(width, PIECE_BYTES) * rows,
                         .expected_ns = width * rows / COPY_BYTES_PER_NS};
}

// A task is one piece of one row.
static void copy(const struct work *work, uint64_t first, uint64_t end) {
    uint64_t width = work->copy.extent[0], pieces = parts(width, PIECE_BYTES);
    while (first < end) {
        uint64_t line = first / pieces, piece = first % pieces, count = least(pieces - piece, end - first);
        uint64_t row = line % work->copy.extent[1], plane = line / work->copy.extent[1], at = piece * PIECE_BYTES;
        // Two buffers can be made over one array, so the sides may overlap after all.
        memmove(work->copy.dst + plane * work->copy.dst_pitch[1] + row * work->copy.dst_pitch[0] + at,
                work->copy.src + plane * work->copy.src_pitch[1] + row * work->copy.src_pitch[0] + at,
                least(count * PIECE_BYTES, width - at));
        first += count;
    }
}

static void fill(const struct work *work, uint64_t first, uint64_t end) {
    uint64_t piece = fill_piece(work), bytes = least(end * piece, work->fill.bytes) - first * piece;
    char *dst = work->fill.dst + first * piece;
    uint64_t block = work->fill.pattern_bytes;
    if (block == 1) {
        memset(dst, work->fill.pattern[0], bytes);
        return;
    }
    memcpy(dst, work->fill.pattern, block);
    for (uint64_t done = block; done < bytes;) {
        uint64_t count = least(block, bytes - done);
        memcpy(dst + done, dst, count);
        done += count;
        if (block < FILL_BLOCK_BYTES) block = done;
    }
}

void run_tasks(const struct work *work, const struct plan *plan, struct clq_report *report, void *scratch,
               uint64_t first, uint64_t end) {
    see_new_code();
    if (work->kind == LAUNCH && work->launch.kernel->sanitizer)
        run_inspected(work, plan->variant, report, scratch, first, end);
    else if (work->kind == LAUNCH)
        plan->variant->entry(&work->launch.header, report, scratch, first, end);
    else if (work->kind == COPY)
        copy(work, first, end);
    else
        fill(work, first, end);
}
