#define _GNU_SOURCE
#include "system.h"

#include <sys/mman.h>

#ifdef __aarch64__
// Not by `swapcontext`, which on macOS gives all of the process's threads this one's mask of signals.

// What a function must keep for its caller, as `switch_fiber` leaves it on a stack.
struct kept {
    uint64_t x19_to_x28[10], frame, link, d8_to_d15[8], fpcr, padding;
};
_Static_assert(sizeof(struct kept) == 176, "");

#define EACH_PAIR(op)                                                                  \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n"       \
    op " x25, x26, [sp, 48]\n" op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n"   \
    op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n"   \
    op " d14, d15, [sp, 144]\n"

__attribute__((naked)) void switch_fiber(struct fiber *from, struct fiber *to) {
    __asm__("sub sp, sp, 176\n" EACH_PAIR("stp") "mrs x9, fpcr\n str x9, [sp, 160]\n"
            "mov x9, sp\n str x9, [x0]\n"
            "ldr x9, [x1]\n mov sp, x9\n"
            "ldr x9, [sp, 160]\n msr fpcr, x9\n" EACH_PAIR("ldp") "add sp, sp, 176\n"
            "ret");
}

// With no address to return to, a backtrace ends here.
__attribute__((naked)) static void enter(void) { __asm__("mov x30, xzr\n br x19"); }

static void prepare(struct fiber *fiber, size_t stack_bytes, void (*function)(void)) {
    struct kept *kept = fiber->stack = (struct kept *)fiber - 1;
    kept->x19_to_x28[0] = (uintptr_t)function;
    kept->link = (uintptr_t)enter;
    __asm__ volatile("mrs %0, fpcr" : "=r"(kept->fpcr));
}
#else
void switch_fiber(struct fiber *from, struct fiber *to) { swapcontext(&from->context, &to->context); }

static void prepare(struct fiber *fiber, size_t stack_bytes, void (*function)(void)) {
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = (char *)fiber - stack_bytes, .ss_size = stack_bytes};
    makecontext(&fiber->context, function, 0);
}
#endif

// One mapping holds the stack and, above it, the fiber.
struct fiber *new_fiber(struct fiber *own, size_t stack_bytes, size_t bytes, void (*function)(void)) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *pages = mmap(NULL, stack_bytes + bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_NOHUGEPAGE
    madvise(pages, stack_bytes + bytes, MADV_NOHUGEPAGE);
#endif
    struct fiber *fiber = (struct fiber *)(pages + stack_bytes);
    prepare(fiber, stack_bytes, function);
    return fiber;
}

void free_fiber(struct fiber *fiber, size_t stack_bytes, size_t bytes) {
    munmap((char *)fiber - stack_bytes, stack_bytes + bytes);
}
