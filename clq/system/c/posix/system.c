#define _GNU_SOURCE
#include "system.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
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

// Linux chooses a CPU for a thread that wakes. A change of affinity would do too, but sandboxes kill for that.
void seek_idle_cpu(void) { sleep_ns(1); }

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

void init_timed_condition(struct condition *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(&condition->native, &attributes);
    pthread_condattr_destroy(&attributes);
}

void wait_condition_for(struct condition *condition, struct mutex *mutex, uint64_t ns) {
#ifdef __APPLE__
    pthread_cond_timedwait_relative_np(&condition->native, &mutex->native, &(struct timespec){ns / SECOND_NS, ns % SECOND_NS});
#else
    ns += now_ns();
    pthread_cond_timedwait(&condition->native, &mutex->native, &(struct timespec){ns / SECOND_NS, ns % SECOND_NS});
#endif
}

void wake_one(struct condition *condition) { pthread_cond_signal(&condition->native); }

void wake_all(struct condition *condition) { pthread_cond_broadcast(&condition->native); }

void destroy_condition(struct condition *condition) { pthread_cond_destroy(&condition->native); }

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
    // No handler could report a crash otherwise, and macOS would repeat the instruction for ever.
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
#ifdef __aarch64__
    sigdelset(&blocked, SIGTRAP);  // which a trap raises there, in place of SIGILL
#endif
    pthread_sigmask(SIG_SETMASK, &blocked, (sigset_t *)&before);
    return before;
}

void restore_signals(struct signal_mask mask) { pthread_sigmask(SIG_SETMASK, (sigset_t *)&mask, NULL); }

void ring_alarm(int alarm) { (void)!write(alarm, "", 1); }

void *map_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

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
