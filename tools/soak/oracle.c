// Runs a kernel that was compiled as C: one group at a time, and in it one work-item at a time, each up to its
// next barrier, or meeting with its sub-group. A work-item is a coroutine.

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MAX_ITEMS = 1024, STACK_BYTES = 256 << 10, RETURNED = -1 };

typedef void kernel(void *, void *, void *, void *, void *, void *, int *given, int n, float real);

struct launch { size_t dimensions, size[3], local_size[3], offset[3], sub_group_size; } launch;
size_t group_id[3], local_id[3];
struct meeting { size_t lanes, values[64]; } met;

static struct { kernel *function; void **buffers; int n; float real; } call;
static struct item { ucontext_t context; int waits_at, meets_at; size_t value; } items[MAX_ITEMS], *current;
static ucontext_t scheduler;
static char stacks[MAX_ITEMS][STACK_BYTES];
static int given[MAX_ITEMS];

void barrier_at(int line) {
    current->waits_at = line;
    swapcontext(&current->context, &scheduler);
}

void meet_at(int line, const void *value, size_t bytes) {
    current->meets_at = line;
    memcpy(&current->value, value, bytes);
    swapcontext(&current->context, &scheduler);
}

static void run_item(void) {
    void **b = call.buffers;
    call.function(b[0], b[1], b[2], b[3], b[4], b[5], given, call.n, call.real);
    current->waits_at = RETURNED;
}

static void split(size_t number, const size_t sizes[3], size_t id[3]) {
    for (int d = 0; d < 3; number /= sizes[d++]) id[d] = number % sizes[d];
}

// Until all are at a barrier or have returned. Those that meet at the first line go on together.
static void run_sub_group(size_t first, size_t count, const size_t sizes[3], int has_barriers, int backwards) {
    for (int line = 0, next; line != INT_MAX; line = next) {
        met.lanes = 0;
        for (size_t lane = 0; lane < count; lane++) {
            met.lanes |= (size_t)(items[first + lane].meets_at == line) << lane;
            met.values[lane] = items[first + lane].value;
        }
        next = INT_MAX;
        for (size_t i = 0; i < count; i++) {
            size_t lane = backwards ? count - 1 - i : i;
            current = &items[first + lane];
            if (met.lanes >> lane & 1) {
                split(first + lane, sizes, local_id);
                current->meets_at = 0;
                if (has_barriers) swapcontext(&scheduler, &current->context);
                else run_item();
            }
            if (current->meets_at && current->meets_at < next) next = current->meets_at;
        }
    }
}

static void run_group(int has_barriers, int backwards) {
    size_t sizes[3], count = 1;
    for (int d = 0; d < 3; count *= sizes[d++]) {
        size_t rest = launch.size[d] - group_id[d] * launch.local_size[d];
        sizes[d] = rest < launch.local_size[d] ? rest : launch.local_size[d];
    }
    if (count > MAX_ITEMS) abort();
    for (size_t i = 0; has_barriers && i < count; i++) {
        ucontext_t *context = &items[i].context;
        getcontext(context);
        context->uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_BYTES};
        context->uc_link = &scheduler;
        makecontext(context, run_item, 0);
    }
    size_t lanes = launch.sub_group_size, sub_groups = (count - 1) / lanes + 1;
    do {
        for (size_t i = 0; i < sub_groups; i++) {
            size_t first = (backwards ? sub_groups - 1 - i : i) * lanes;
            run_sub_group(first, count - first < lanes ? count - first : lanes, sizes, has_barriers, backwards);
        }
        for (size_t i = 0; i < count; i++)
            if (items[i].waits_at != items[0].waits_at) abort();  // not all came to the same barrier
    } while (items[0].waits_at != RETURNED);
}

void run(kernel *function, struct launch *geometry, void **buffers, int n, float real, int has_barriers,
         int backwards) {
    launch = *geometry;
    call = (__typeof__(call)){function, buffers, n, real};
    size_t groups[3], count = 1;
    for (int d = 0; d < 3; count *= groups[d++]) groups[d] = (launch.size[d] - 1) / launch.local_size[d] + 1;
    for (size_t i = 0; i < count; i++) {
        split(backwards ? count - 1 - i : i, groups, group_id);
        run_group(has_barriers, backwards);
    }
}
