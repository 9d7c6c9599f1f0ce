#include "system.h"

#include <malloc.h>
#include <process.h>
#include <winsock2.h>

enum { SECOND_NS = 1000000000, MILLISECOND_NS = 1000000 };

uint64_t now_ns(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * SECOND_NS + ticks.QuadPart % rate.QuadPart * SECOND_NS / rate.QuadPart;
}

void sleep_ns(uint64_t ns) { Sleep((ns + MILLISECOND_NS - 1) / MILLISECOND_NS); }

void yield_thread(void) { SwitchToThread(); }

// The shortest sleep would outlast most launches, so this only lets the scheduler choose again.
void seek_idle_cpu(void) { yield_thread(); }

int current_cpu(void) {
    PROCESSOR_NUMBER processor;
    GetCurrentProcessorNumberEx(&processor);
    return processor.Group * 64 + processor.Number + 1;
}

bool try_mutex(struct mutex *mutex) { return TryAcquireSRWLockExclusive((SRWLOCK *)mutex); }

void lock_mutex(struct mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }

void unlock_mutex(struct mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void wait_condition(struct condition *condition, struct mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void init_timed_condition(struct condition *condition) { *condition = (struct condition)CONDITION_INITIALIZER; }

void wait_condition_for(struct condition *condition, struct mutex *mutex, uint64_t ns) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, ns / 1000000, 0);
}

void wake_one(struct condition *condition) { WakeConditionVariable((CONDITION_VARIABLE *)condition); }

void wake_all(struct condition *condition) { WakeAllConditionVariable((CONDITION_VARIABLE *)condition); }

void destroy_condition(struct condition *condition) {}

bool start_thread(struct thread *thread, size_t stack_bytes, void *(*function)(void *), void *argument) {
    // Its result is never read, and is in the same register whatever its type.
    _beginthreadex_proc_type start = (_beginthreadex_proc_type)(void *)function;
    thread->native = (void *)_beginthreadex(NULL, stack_bytes, start, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->native;
}

void join_thread(struct thread thread) {
    WaitForSingleObject(thread.native, INFINITE);
    CloseHandle(thread.native);
}

// Ctrl-C comes on a thread of its own.
struct signal_mask block_signals(void) { return (struct signal_mask){0}; }

void restore_signals(struct signal_mask mask) {}

void ring_alarm(int alarm) { send(alarm, "", 1, 0); }

void *map_pages(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void *map_huge_pages(size_t bytes) { return map_pages(bytes); }

void unmap_pages(void *pages, size_t bytes) { VirtualFree(pages, 0, MEM_RELEASE); }

void *allocate_aligned(size_t alignment, size_t bytes) { return _aligned_malloc(bytes, alignment); }

void free_aligned(void *block) { _aligned_free(block); }

static void run_fiber(void *function) { ((void (*)(void))function)(); }

// The thread stays a fiber until it ends.
struct fiber *new_fiber(struct fiber *own, size_t stack_bytes, size_t bytes, void (*function)(void)) {
    if (!own->native && !(own->native = ConvertThreadToFiberEx(NULL, FIBER_FLAG_FLOAT_SWITCH))) return NULL;
    struct fiber *fiber = map_pages(bytes);
    if (!fiber || (fiber->native = CreateFiberEx(0, stack_bytes, FIBER_FLAG_FLOAT_SWITCH, run_fiber, function))) return fiber;
    unmap_pages(fiber, bytes);
    return NULL;
}

void free_fiber(struct fiber *fiber, size_t stack_bytes, size_t bytes) {
    DeleteFiber(fiber->native);
    unmap_pages(fiber, bytes);
}

void switch_fiber(struct fiber *from, struct fiber *to) { SwitchToFiber(to->native); }
