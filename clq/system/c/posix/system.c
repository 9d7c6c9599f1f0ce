#define _GNU_SOURCE
#define _XOPEN_SOURCE 700  // for ucontext.h on macOS
#define _DARWIN_C_SOURCE
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#include "system.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { SECOND_NS = 1000000000 };

uint64_t now_ns(void) {
    struct timespec time;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &time);
#else
    clock_gettime(CLOCK_MONOTONIC, &time);
#endif
    return (uint64_t)time.tv_sec * SECOND_NS + time.tv_nsec;
}

void sleep_ns(uint64_t ns) { nanosleep(&(struct timespec){ns / SECOND_NS, ns % SECOND_NS}, NULL); }

void yield_thread(void) { sched_yield(); }

int current_cpu(void) {
#ifdef __linux__
    return sched_getcpu() + 1;
#else
    return 0;
#endif
}

bool try_mutex(struct mutex *mutex) { return !pthread_mutex_trylock(&mutex->native); }

void lock_mutex(struct mutex *mutex) { pthread_mutex_lock(&mutex->native); }

void unlock_mutex(struct mutex *mutex) { pthread_mutex_unlock(&mutex->native); }

void wait_condition(struct condition *condition, struct mutex *mutex) {
    pthread_cond_wait(&condition->native, &mutex->native);
}

void wake_one(struct condition *condition) { pthread_cond_signal(&condition->native); }

void wake_all(struct condition *condition) { pthread_cond_broadcast(&condition->native); }

bool start_thread(struct thread *thread, size_t stack_bytes, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    int error = pthread_create(&thread->native, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return !error;
}

void join_thread(struct thread thread) { pthread_join(thread.native, NULL); }

_Static_assert(sizeof(sigset_t) <= sizeof(struct signal_mask), "");

struct signal_mask block_signals(void) {
    struct signal_mask before = {0};
    sigset_t blocked;
    sigfillset(&blocked);
    // No handler could report a crash otherwise.
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, (sigset_t *)&before);
    return before;
}

void restore_signals(struct signal_mask mask) { pthread_sigmask(SIG_SETMASK, (sigset_t *)&mask, NULL); }

void ring_alarm(int alarm) { (void)!write(alarm, "", 1); }

static void *map(size_t bytes, int flags) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *map_pages(size_t bytes) { return map(bytes, 0); }

void *map_huge_pages(size_t bytes) {
    void *pages = map_pages(bytes);
#ifdef MADV_HUGEPAGE
    if (pages) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void unmap_pages(void *pages, size_t bytes) { munmap(pages, bytes); }

void *allocate_aligned(size_t alignment, size_t bytes) { return aligned_alloc(alignment, bytes); }

void free_aligned(void *block) { free(block); }

// One mapping holds the stack and, above it, the fiber.
struct fiber *new_fiber(struct fiber *own, size_t stack_bytes, size_t bytes, void (*function)(void)) {
    char *pages = map(stack_bytes + bytes, MAP_NORESERVE);
    if (!pages) return NULL;
#ifdef MADV_NOHUGEPAGE
    madvise(pages, stack_bytes + bytes, MADV_NOHUGEPAGE);
#endif
    struct fiber *fiber = (struct fiber *)(pages + stack_bytes);
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = pages, .ss_size = stack_bytes};
#ifdef __APPLE__
    // Its makecontext clears all the stack that it is told of, which would touch every page.
    enum { TOLD_BYTES = 16 << 10 };
    fiber->context.uc_stack = (stack_t){.ss_sp = pages + stack_bytes - TOLD_BYTES, .ss_size = TOLD_BYTES};
#endif
    makecontext(&fiber->context, function, 0);
    return fiber;
}

void free_fiber(struct fiber *fiber, size_t stack_bytes, size_t bytes) {
    munmap((char *)fiber - stack_bytes, stack_bytes + bytes);
}

void switch_fiber(struct fiber *from, struct fiber *to) { swapcontext(&from->context, &to->context); }
