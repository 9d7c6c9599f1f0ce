#include "ring.h"

enum {
    MAX_STACKS = 8192,  // of one launch, besides its threads' own
    MAX_RESIDENT_BYTES = 1 << 30,
    STALLED_LAPS = 2,  // A group may need one to see what another has written, and one to act on it.
    STALLED_NS = 20000,
    HOPELESS_LAPS = 6,
    HOPELESS_NS = 1000000000,
    NAP_AFTER_NS = 10000000,
    NAP_NS = 200000,
};

// But for the thread's own, its scratch memory follows it.
struct turn {
    struct fiber fiber;
    struct turn *next, *previous;
    uint64_t polls;
};

static _Thread_local struct circle {
    struct run *run;
    struct turn own, *current, *ended;
    uint32_t size, turns, laps;  // the turns of this lap, and the laps since any progress
    uint32_t to_add;
    uint64_t since;
    bool has_hope, is_stalled;
} circle;

enum { TURN_BYTES = (sizeof(struct turn) / SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT };

static uint64_t mapped_bytes(void) { return TURN_BYTES + circle.run->plan.scratch_bytes; }

static bool has_tasks_left(void) { return circle.run->shares[0].next < circle.run->shares[0].end; }

static void free_ended(void) {
    if (circle.ended) free_fiber(&circle.ended->fiber, STACK_BYTES, mapped_bytes());
    circle.ended = NULL;
}

static void pass_on(void) {
    struct turn *from = circle.current;
    if (from->next == from) return;
    circle.current = from->next;
    switch_fiber(&from->fiber, &circle.current->fiber);
    free_ended();
}

static void end_stall(void) {
    if (circle.is_stalled) circle.run->stalls.stalled--;
    circle.is_stalled = false;
}

void note_progress(void) {
    circle.turns = circle.laps = circle.to_add = 0;
    end_stall();
}

static void run_groups(void) {
    struct run *run = circle.run;
    struct turn *self = circle.current;
    free_ended();
    for (uint64_t task; !run->report.stop && claim_one(run, &task); note_progress())
        run_tasks(run->job->work, &run->plan, &run->report, (char *)self + TURN_BYTES, task, task + 1);
    self->previous->next = circle.current = self->next;
    self->next->previous = self->previous;
    circle.size--;
    circle.ended = self;
    run->stalls.stacks--;
    switch_fiber(&self->fiber, &circle.current->fiber);
}

// The new one has the next turn.
static bool add_stack(void) {
    struct run *run = circle.run;
    uint64_t most = least(MAX_STACKS, MAX_RESIDENT_BYTES / (run->plan.scratch_bytes + run->plan.variant->waiting_bytes));
    if (run->stalls.stacks >= most) return false;
    struct turn *added = (struct turn *)new_fiber(&circle.own.fiber, STACK_BYTES, mapped_bytes(), run_groups);
    struct turn *before = circle.current;
    if (!added) return false;
    added->previous = before;
    added->next = before->next;
    added->next->previous = added;
    before->next = added;
    circle.size++;
    run->stalls.stacks++;
    end_stall();  // It may work for long before it waits.
    return true;
}

// After a lap with no progress. Returns whether none can come.
static bool end_lap(void) {
    struct stalls *stalls = &circle.run->stalls;
    uint64_t now = now_ns();
    if (!circle.laps++) circle.since = now;
    if (circle.laps < STALLED_LAPS || now - circle.since < STALLED_NS) return false;
    if (circle.has_hope || !circle.is_stalled) stalls->hopeful_at = now;
    if (!circle.is_stalled) stalls->stalled++;
    circle.is_stalled = true;
    circle.has_hope = false;
    if (stalls->stalled >= stalls->threads && has_tasks_left()) {
        if (add_stack()) {
            circle.to_add = circle.size - 2;  // which doubles it
            circle.laps = 0;
            stalls->hopeful_at = now;
            return false;
        }
        if (circle.laps >= HOPELESS_LAPS && now > stalls->hopeful_at + HOPELESS_NS) return true;
    }
    if (now - circle.since < NAP_AFTER_NS) yield_thread();
    else sleep_ns(NAP_NS);
    return false;
}

uint32_t take_turns(uint32_t reason) {
    enum awaited awaited = reason >> WAIT_KIND_SHIFT & 3;
    const uint64_t *size = circle.run->job->work->launch.header.local_size;
    if (awaited == BUSY) note_progress();
    circle.has_hope |= awaited != BARRIER;
    if (reason & WAIT_HAS_ENDED) return 0;
    if (!(reason & WAIT_IS_ROUND) && ++circle.current->polls < size[0] * size[1] * size[2]) return 0;
    circle.current->polls = 0;
    if (circle.to_add) {
        circle.to_add = has_tasks_left() && add_stack() ? circle.to_add - 1 : 0;
    } else if (++circle.turns >= circle.size) {
        circle.turns = 0;
        if (end_lap()) return circle.run->stalls.stacks + circle.run->stalls.threads;
    }
    pass_on();
    return 0;
}

void begin_waiting(struct run *run) {
    circle.run = run;
    circle.own.next = circle.own.previous = circle.current = &circle.own;
    circle.size = 1;
    run->stalls.threads++;
}

bool has_waiting_groups(void) { return circle.size > 1; }

void end_waiting(void) {
    while (has_waiting_groups()) pass_on();
    note_progress();
    circle.run->stalls.threads--;
}
