// Time, threads, fibers and memory, for all of clq's C code. posix/ and windows/ define them.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "processor.h"

#ifdef _WIN32
// Kernels follow System V's conventions here too, so that they are the same code as on Linux.
#define KERNEL_ABI __attribute__((sysv_abi))
struct mutex { void *native; };
struct condition { void *native; };
struct thread { void *native; };
struct fiber { void *native; };
#define MUTEX_INITIALIZER {0}
#define CONDITION_INITIALIZER {0}
#else
#include <pthread.h>
#define KERNEL_ABI
struct mutex { pthread_mutex_t native; };
struct condition { pthread_cond_t native; };
struct thread { pthread_t native; };
#ifdef __aarch64__
struct fiber { void *stack; };
#else
#include <ucontext.h>
struct fiber { ucontext_t context; };
#endif
#define MUTEX_INITIALIZER {PTHREAD_MUTEX_INITIALIZER}
#define CONDITION_INITIALIZER {PTHREAD_COND_INITIALIZER}
#endif

#pragma GCC visibility push(hidden)

uint64_t now_ns(void);  // the clock of ../clock.py
void sleep_ns(uint64_t ns);
void yield_thread(void);
void seek_idle_cpu(void);  // lets the system move this thread to one
int current_cpu(void);  // counted from 1; 0 if the system does not tell

// A mutex need not be destroyed.
bool try_mutex(struct mutex *);
void lock_mutex(struct mutex *);
void unlock_mutex(struct mutex *);
void wait_condition(struct condition *, struct mutex *);
void init_timed_condition(struct condition *);  // for the next, which a change of the date must not prolong
void wait_condition_for(struct condition *, struct mutex *, uint64_t ns);  // It may end early.
void wake_one(struct condition *);
void wake_all(struct condition *);
void destroy_condition(struct condition *);  // macOS may hold a wake-up for the next one at its address.

// The new thread inherits this one's blocked signals.
bool start_thread(struct thread *, size_t stack_bytes, void *(*function)(void *), void *argument);
void join_thread(struct thread);

// Keeps signals, but for those of a crash, from this thread and from those that it starts.
struct signal_mask { uint64_t native[16]; };
struct signal_mask block_signals(void);  // returns the mask as it was
void restore_signals(struct signal_mask);

// Wakes the loop that waits for an Alarm of ../alarm.py.
void ring_alarm(int alarm);

// Zeros, whose pages take no memory until they are touched, or NULL.
void *map_pages(size_t bytes);
void *map_huge_pages(size_t bytes);  // for what is mostly touched: in large pages, if the system gives those
void unmap_pages(void *pages, size_t bytes);
void *allocate_aligned(size_t alignment, size_t bytes);  // `bytes` is a multiple of `alignment`
void free_aligned(void *block);

// A fiber is a stack that a thread switches to by itself. A new one stands at the start of `bytes` of zeros, which
// are aligned to a page. `own` is the thread's first stack. `function` never returns.
struct fiber *new_fiber(struct fiber *own, size_t stack_bytes, size_t bytes, void (*function)(void));
void free_fiber(struct fiber *, size_t stack_bytes, size_t bytes);
void switch_fiber(struct fiber *from, struct fiber *to);

#pragma GCC visibility pop
