// Lets a thread run further work-groups while those that it has started wait for them.
//
// Each group that waits keeps a stack of its own, and a thread's stacks take turns in a circle. The circle
// grows only while every thread of the launch is stalled, so a short wait costs nothing.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// The parts of a kernel's reason to wait. See compiler/cpu/lowering/turns.py.
enum awaited { BUSY, IDLE, BARRIER };
#define WAIT_KIND_SHIFT 28
#define WAIT_SITE ((1u << WAIT_KIND_SHIFT) - 1)
#define WAIT_HAS_ENDED (1u << 30)
#define WAIT_IS_ROUND (1u << 31)  // Every work-item of the group has had a turn since the last call.

// What the threads of one launch share. It starts as zeros.
struct stalls {
    _Atomic uint32_t threads, stalled, stacks;
    _Atomic uint64_t hopeful_at;  // when a group last did anything but wait at a barrier
};

struct run;

// Round a thread's work on a launch that may wait. Each must claim one task at a time.
void begin_waiting(struct run *);
void end_waiting(void);
bool has_waiting_groups(void);
void note_progress(void);

// For kernels. Returns 0, or the number of groups that wait if they do so for one that cannot start.
uint32_t take_turns(uint32_t reason);
