// Runs a kernel that was compiled as C: one group at a time, and in it one work-item at a time, each up to its
// next barrier. A work-item is a coroutine.

#include <stdlib.h>
#include <ucontext.h>

enum { MAX_ITEMS = 1024, STACK_BYTES = 256 << 10, RETURNED = -1 };

typedef void kernel(void *, void *, void *, void *, void *, void *, int *given, int n, float real);

struct launch { size_t dimensions, size[3], local_size[3], offset[3]; } launch;
size_t group_id[3], local_id[3];

static struct { kernel *function; void **buffers; int n; float real; } call;
static struct item { ucontext_t context; int waits_at; } items[MAX_ITEMS], *current;
static ucontext_t scheduler;
static char stacks[MAX_ITEMS][STACK_BYTES];
static int given[MAX_ITEMS];

void barrier_at(int line) {
    current->waits_at = line;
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
    do {
        for (size_t i = 0; i < count; i++) {
            current = &items[i];
            split(backwards ? count - 1 - i : i, sizes, local_id);
            if (has_barriers) swapcontext(&scheduler, &current->context);
            else run_item();
            if (current->waits_at != items[0].waits_at) abort();  // not all came to the same barrier
        }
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
