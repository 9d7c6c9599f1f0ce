// The threads: which job each takes, how a job's tasks are shared out, and when a thread sleeps.
#include <stdlib.h>
#include <string.h>

#include "ring.h"
#include "sanitizer.h"
#include "unset.h"

enum {
    KEPT_SCRATCH_BYTES = 16 << 20,
    WORTH_A_THREAD_NS = 10000,  // less work than this is over before another thread has joined
    JOIN_NS = 60000,            // by which a helper has joined, if it has a CPU
    WORTH_A_MOVE_NS = 400000,   // of work, for a helper to look for another CPU,
    MAX_MOVES = 4,              // and how often it does
    GRAIN_NS = 1000000,         // how long a thread aims to go between two looks at the ring
    WORTH_A_VARIANT_NS = 2000,  // a shorter launch costs what it takes to start it, whatever its code
    LONG_LAUNCH_NS = 50000000,  // how often a launch that is still running may be shown to the host,
    WORTH_A_BUILD_NS = 300000000,  // if it has this long to go
};

struct worker {
    struct ring *ring;
    struct thread thread;
    uint32_t index;
    void *scratch;
    uint64_t scratch_bytes, clock;
};

static void drop_scratch(struct worker *self) {
    if (self->scratch) unmap_pages(self->scratch, self->scratch_bytes);
    self->scratch = NULL;
    self->scratch_bytes = 0;
}

static bool reserve_scratch(struct worker *self, uint64_t bytes) {
    if (bytes <= self->scratch_bytes) return true;
    drop_scratch(self);
    if (!(self->scratch = map_pages(bytes))) return false;
    self->scratch_bytes = bytes;
    return true;
}

// Gets one more thread to look at the ready jobs.
void wake_worker(struct ring *ring) {
    if (ring->watched) return;
    if (ring->spinning)
        ring->wake_epoch++;
    else if (ring->sleeping)
        wake_one(&ring->wake);
}

static void open_run(struct ring *ring, struct run *run) {
    run->open = true;
    run->opener_cpu = current_cpu();
    ring->open_runs++;
    ring->wake_epoch++;
    uint64_t helpers = run->plan.tasks - 1;
    if (helpers >= ring->sleeping + ring->spinning)
        wake_all(&ring->wake);
    else
        for (uint64_t i = ring->spinning; i < helpers; i++) wake_one(&ring->wake);
}

static void close_run(struct ring *ring, struct run *run) {
    if (run->open) ring->open_runs--;
    run->open = false;
}

static bool is_sanitized(const struct work *work) { return work->kind == LAUNCH && work->launch.kernel->sanitizer; }

void recycle_run(struct ring *ring, struct job *job) {
    struct run *run = job->run;
    if (is_sanitized(job->work)) end_inspection(job->work);
    if (run->plan.variant) run->plan.variant->runs--;
    if (run->is_upgraded) run->upgrade.plan.variant->runs--;
    if (run->printed) unmap_pages(run->printed, job->work->launch.header.printf_bytes);
    run->next = ring->spare_runs;
    ring->spare_runs = run;
    job->run = NULL;
}

static struct run *new_run(struct ring *ring) {
    struct run *run = ring->spare_runs;
    if (!run) return allocate_aligned(_Alignof(struct run), sizeof *run + ring->worker_count * sizeof(struct share));
    ring->spare_runs = run->next;
    return run;
}

static void complete_header(struct run *run, const struct kernel *kernel, struct header *header) {
    header->variables = kernel->variables;
    if (!kernel->printf_bytes) return;
    run->printed = map_pages(kernel->printf_bytes);
    header->printf_buffer = (uintptr_t)run->printed;
    header->printf_bytes = kernel->printf_bytes;
    if (!run->printed) run->out_of_memory = run->report.stop = 1;
}

static void use_variant(struct variant *variant, uint64_t now) {
    variant->runs++;
    atomic_store_explicit(variant->last_used, now, memory_order_relaxed);
}

static bool may_wait(const struct run *run) { return run->plan.variant && run->plan.variant->waiting_bytes; }

// Shares out the tasks from `first` on.
static void share_tasks(struct ring *ring, struct run *run, uint64_t first) {
    uint64_t tasks = run->plan.tasks - first;
    uint32_t shares = run->plan.expected_ns > WORTH_A_THREAD_NS && tasks ? least(tasks, ring->worker_count) : 1;
    bool opens = shares > 1;
    if (may_wait(run)) shares = 1;  // Groups mostly wait for earlier ones, so they start in order.
    for (uint64_t i = 0, next = first; i < shares; i++) {
        atomic_store_explicit(&run->shares[i].next, next, memory_order_relaxed);
        run->shares[i].end = next += tasks / shares + (i < tasks % shares);
    }
    run->share_count = shares;
    if (opens) open_run(ring, run);
}

static struct run *begin_run(struct ring *ring, struct job *job) {
    struct run *run = job->run = new_run(ring);
    if (!run) return NULL;
    memset(run, 0, offsetof(struct run, out_of_memory) + sizeof run->out_of_memory);
    memset(&run->report, 0, offsetof(struct clq_report, fault));
    run->job = job;
    run->next = ring->runs;
    ring->runs = run;
    if (job->work->kind == LAUNCH) {
        const struct kernel *kernel = job->work->launch.kernel;
        atomic_store_explicit(&run->generation, kernel->generation - kernel->starts_quick, memory_order_relaxed);
        complete_header(run, kernel, &job->work->launch.header);
    }
    if (!is_sanitized(job->work)) note_writes(job->work);
    else if (begin_inspection(job->work)) run->is_on_trial = needs_trial(job->work);
    else run->report.stop = 1;
    run->plan = run->is_on_trial ? plan_launch(job->work, job->work->launch.kernel->variants[0]) : plan_work(job->work);
    run->started = now_ns();
    if (run->plan.variant) use_variant(run->plan.variant, run->started);
    if (!job->root->started) job->root->started = run->started;
    if (!run->is_on_trial) share_tasks(ring, run, 0);
    return run;
}

// The quick build runs the first group, and the variant for the rest is chosen by how that went.
static void hold_trial(struct worker *self, struct run *run) {
    struct work *work = run->job->work;
    run->is_on_trial = false;
    unlock(self->ring);
    if (reserve_scratch(self, run->plan.scratch_bytes)) run_tasks(work, &run->plan, &run->report, self->scratch, 0, 1);
    else run->out_of_memory = run->report.stop = 1;
    lock(self->ring);
    if (!run->report.stop) end_trial(work);
    struct plan plan = plan_work(work);
    // The report's sites are the quick build's, and a build that needs no groups has other tasks.
    if (!run->report.stop && !run->report.reads && !plan.variant->tile[0]) {
        run->plan.variant->runs--;
        run->plan = plan;
        use_variant(plan.variant, run->started);
    }
    share_tasks(self->ring, run, 1);
}

static bool is_suspect(const struct work *work) {
    uint64_t axes = work->launch.kernel->suspect_axes;
    for (int axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1 && work->launch.header.global_size[axis] > 1) return true;
    return is_sanitized(work) && has_news(work);
}

static bool needs_verdict(const struct run *run) {
    if (run->report.faulted || run->printed || is_suspect(run->job->work)) return true;
    for (uint32_t i = 0; i < least(run->report.reads, CLQ_MAX_READS); i++) {
        uint32_t site = run->report.read[i].site;
        const struct plan *plan = site & CLQ_UPGRADED_SITE ? &run->upgrade.plan : &run->plan;
        if (!plan->variant->tolerated[site & ~CLQ_UPGRADED_SITE]) return true;
    }
    return false;
}

static void measure(struct ring *ring, struct run *run, uint64_t ns) {
    struct job *job = run->job;
    struct kernel *kernel = job->work->launch.kernel;
    kernel->ns_per_item = (double)(ns + 1) * run->most_threads / run->plan.items;
    struct variant *variant = run->plan.variant;
    if (!variant->sample_ns || run->is_upgraded || ns < WORTH_A_VARIANT_NS) return;
    if ((variant->unsampled_ns += ns) < variant->sample_ns) return;
    job->sampled_ns = variant->unsampled_ns;
    variant->unsampled_ns = 0;
    post_note(ring, job);
}

static bool has_long_to_go(const struct run *run, uint64_t ns) {
    uint64_t left = 0;
    for (uint32_t i = 0; i < run->share_count; i++) left += run->shares[i].end - run->shares[i].next;
    return (double)ns * left > (double)WORTH_A_BUILD_NS * (run->plan.tasks - left);
}

// Between two claims, without the lock: moves a launch to a variant that has come since it started, or
// shows a long one to the host, which may then build one. A launch moves at most once.
static const struct upgrade *find_upgrade(struct ring *ring, struct run *run, uint64_t now) {
    if (!run->plan.variant || !run->plan.variant->sample_ns) return NULL;
    if (run->is_upgraded) return &run->upgrade;
    struct job *job = run->job;
    uint64_t generation = job->work->launch.kernel->generation, ns = now - run->started;
    if (generation == run->generation && ns < run->sampled_ns + LONG_LAUNCH_NS) return NULL;
    lock(ring);
    if (run->is_upgraded) {
        // Another thread was first.
    } else if (generation != run->generation) {
        run->generation = generation;
        run->is_upgraded = plan_upgrade(&run->upgrade, job->work, &run->plan, ring->worker_count);
        if (run->is_upgraded) use_variant(run->upgrade.plan.variant, now);
    } else if (ns >= run->sampled_ns + LONG_LAUNCH_NS) {
        job->sampled_ns = ns - run->sampled_ns;
        run->sampled_ns = ns;
        if (has_long_to_go(run, ns)) post_note(ring, job);
    }
    unlock(ring);
    return run->is_upgraded ? &run->upgrade : NULL;
}

static void end_run(struct ring *ring, struct run *run, uint64_t now) {
    struct job *job = run->job;
    struct run **link = &ring->runs;
    while (*link != run) link = &(*link)->next;
    *link = run->next;
    job->ended = now;
    if (is_sanitized(job->work) && lacked_memory(job->work)) run->out_of_memory = true;
    job->outcome = run->out_of_memory ? NO_MEMORY : run->report.stop ? STOPPED : SUCCEEDED;
    if (job->work->kind == LAUNCH) {
        // Even a warning can fail the launch, so nothing behind it starts until the host has seen it.
        if (needs_verdict(run)) return post_note(ring, job);
        if (!job->outcome) measure(ring, run, now - run->started);
    }
    recycle_run(ring, job);
    finish(ring, job, job->outcome);
}

// Claims at most `most` tasks, and at most one `part` of those left, so that the threads end together.
// After an upgrade, it goes on to the end of a slab.
static uint64_t claim(struct share *share, uint64_t most, uint64_t part, const struct upgrade *upgrade,
                      uint64_t *first) {
    uint64_t count;
    *first = atomic_load_explicit(&share->next, memory_order_relaxed);
    do {
        if (*first == share->end) return 0;
        count = least(most, (share->end - *first - 1) / part + 1);
        if (upgrade) count = least(next_slab(upgrade, *first + count), share->end) - *first;
    } while (!atomic_compare_exchange_weak(&share->next, first, *first + count));
    return count;
}

bool claim_one(struct run *run, uint64_t *task) { return claim(run->shares, 1, 1, NULL, task); }

// A guess that is too small costs a few calls, and one too large keeps the thread from other jobs.
static uint64_t first_grain(const struct run *run, uint64_t fewest) {
    double grains = run->plan.expected_ns / GRAIN_NS;
    return (uint64_t)(run->plan.tasks / (grains > fewest ? grains : fewest)) + 1;
}

// Whether this thread should leave a long job to the others on it, and see to one that waits.
// If so, it holds the lock.
static bool needed_elsewhere(struct ring *ring, const struct run *run) {
    if (!ring->ready_count) return false;
    lock(ring);
    if (ring->ready.first && run->threads > 1 && !ring->spinning && !ring->sleeping) return true;
    unlock(ring);
    return false;
}

// Helpers are woken while the host still runs, so Linux may queue one behind the opener, and leave it there for
// milliseconds after the host's CPU has gone idle. The opener yields, so that such a helper can see this and move.
static void let_helpers_run(struct ring *ring, const struct run *run) {
    lock(ring);
    bool lacks_some = run->most_threads < run->share_count;
    unlock(ring);
    if (lacks_some) yield_thread();
}

static bool should_move(const struct run *run) {
    return run->threads && run->plan.expected_ns > WORTH_A_MOVE_NS && run->opener_cpu &&
           run->opener_cpu == current_cpu();
}

// Runs tasks without the lock. Returns false if it leaves some to other threads.
static bool work_on(struct worker *self, struct run *run) {
    struct ring *ring = self->ring;
    bool alone = !run->open;
    bool expects_helpers = !alone && run->threads == 1 && run->plan.expected_ns > WORTH_A_MOVE_NS;
    unlock(ring);
    if (!reserve_scratch(self, run->plan.scratch_bytes)) run->out_of_memory = run->report.stop = 1;
    uint64_t grain = first_grain(run, alone ? 4 : 32 * ring->worker_count), first, count;
    uint64_t joined = self->clock = alone ? run->started : now_ns();
    uint32_t others = 0;
    const struct upgrade *upgrade = NULL;
    bool waits = may_wait(run), leaves = false;
    if (waits) begin_waiting(run);
    for (struct share *share = &run->shares[self->index % run->share_count]; !run->report.stop && !leaves;) {
        if (waits) grain = 1;
        if (!(count = claim(share, grain, alone ? 1 : 3 * ring->worker_count / run->share_count, upgrade, &first))) {
            // Lowest first: a kernel may spin until earlier groups have run.
            if (others == run->share_count) break;
            share = &run->shares[others++];
            continue;
        }
        if (upgrade)
            run_upgraded(upgrade, run->job->work, &run->plan, &run->report, self->scratch, first, first + count);
        else
            run_tasks(run->job->work, &run->plan, &run->report, self->scratch, first, first + count);
        uint64_t now = now_ns(), took = now - self->clock;
        self->clock = now;
        grain = took < GRAIN_NS / 2 ? least(2 * grain, run->plan.tasks) : took > GRAIN_NS ? grain / 2 + 1 : grain;
        if (alone && now - joined > WORTH_A_THREAD_NS && first + count + 1 < share->end) {
            alone = false;
            lock(ring);
            open_run(ring, run);
            unlock(ring);
        }
        if (expects_helpers && now - joined > JOIN_NS) {
            expects_helpers = false;
            let_helpers_run(ring, run);
        }
        if (waits) note_progress();
        else if (!upgrade && (upgrade = find_upgrade(ring, run, now)))
            if (!reserve_scratch(self, upgrade->plan.scratch_bytes)) run->out_of_memory = run->report.stop = 1;
        leaves = now - joined > GRAIN_NS && !has_waiting_groups() && needed_elsewhere(ring, run);
    }
    if (waits) end_waiting();
    if (leaves) return false;
    if (self->scratch_bytes > KEPT_SCRATCH_BYTES) drop_scratch(self);
    lock(ring);
    return true;
}

static struct run *find_work(struct ring *ring) {
    for (struct job *job; (job = take_ready(ring));) {
        if (ring->ready.first) wake_worker(ring);
        struct run *run = begin_run(ring, job);
        if (run) return run;
        finish(ring, job, NO_MEMORY);
    }
    struct run *best = NULL;
    for (struct run *run = ring->runs; run; run = run->next)
        if (run->open && (!best || run->threads <= best->threads)) best = run;
    return best;
}

// Spins for work, without the lock. Only one thread watches for new jobs: if all did, a stream of small
// jobs would keep them all spinning, on cores that the host needs.
static void spin(struct ring *ring, uint64_t until) {
    bool watcher = !ring->watched, host_wakes = ring->host_sleeps;
    uint32_t calls = ring->wake_epoch;
    // Each look takes the ring's cache lines from the host, so a stream is taken a few jobs at a time.
    uint64_t look_at = ring->jobs_in_a_row == STREAM_JOBS && !host_wakes ? now_ns() + SPIN_NS * 2 / 3 : 0;
    ring->watched = true;
    ring->spinning++;
    unlock(ring);
    for (uint64_t now; ring->wake_epoch == calls && (now = now_ns()) < until;) {
        if (watcher && now >= look_at && ring->ready_count) break;
        if (watcher) note_cpu(&ring->worker_cpu);
        if (host_wakes)
            yield_thread();  // It may be woken on any CPU.
        else
            spin_once(ring->host_cpu);
    }
    lock(ring);
    ring->spinning--;
    if (watcher) ring->watched = false;
}

static void idle(struct worker *self) {
    struct ring *ring = self->ring;
    uint64_t until = self->clock + (ring->host_sleeps || ring->jobs_in_a_row == STREAM_JOBS ? LONG_SPIN_NS : SPIN_NS);
    bool spins = now_ns() < until;
    // A host that is awake will most likely collect the news before the spin is over.
    if ((ring->host_sleeps && !ring->host_is_woken) || !spins) notify_host(ring, ALARM_WHEN_IDLE);
    if (spins) return spin(ring, until);
    ring->sleeping++;
    wait_condition(&ring->wake, &ring->lock);
    ring->sleeping--;
}

static void *serve(void *argument) {
    struct worker *self = argument;
    struct ring *ring = self->ring;
    reset_float_mode();  // A thread inherits its creator's, in which a library may have chosen to flush subnormals.
    lock(ring);
    for (int moves = 0;;) {
        struct run *run = find_work(ring);
        bool is_moving = run && moves < MAX_MOVES && should_move(run);
        moves = is_moving ? moves + 1 : 0;
        if (!run) {
            if (ring->closing) break;
            idle(self);
            continue;
        }
        notify_host(ring, ALARM_ALWAYS);
        if (is_moving) {  // before it joins, so that no launch waits for it
            unlock(ring);
            seek_idle_cpu();
            lock(ring);
            continue;
        }
        note_cpu(&ring->worker_cpu);
        if (++run->threads > run->most_threads) run->most_threads = run->threads;
        if (run->is_on_trial) hold_trial(self, run);
        if (work_on(self, run)) close_run(ring, run);
        if (!--run->threads) end_run(ring, run, run->most_threads > 1 ? now_ns() : self->clock);
    }
    unlock(ring);
    drop_scratch(self);
    return NULL;
}

bool start_workers(struct ring *ring, uint32_t count) {
    if (!(ring->workers = calloc(count, sizeof *ring->workers))) return false;
    struct signal_mask before = block_signals();  // They are for Python's threads.
    for (; ring->worker_count < count; ring->worker_count++) {
        struct worker *worker = &ring->workers[ring->worker_count];
        *worker = (struct worker){.ring = ring, .index = ring->worker_count};
        if (!start_thread(&worker->thread, STACK_BYTES, serve, worker)) break;
    }
    restore_signals(before);
    return ring->worker_count == count;
}

void join_workers(struct ring *ring) {
    for (uint32_t i = 0; i < ring->worker_count; i++) join_thread(ring->workers[i].thread);
    free(ring->workers);
    ring->workers = NULL;
    ring->worker_count = 0;
}
