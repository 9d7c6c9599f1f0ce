// Jobs and their edges, and everything that the host calls.
#include "ring.h"

#include <stdlib.h>
#include <string.h>

enum { LOCK_SPINS = 200, MAX_COMPLETIONS = 256 };

void note_cpu(_Atomic int *cpu) {
    int current = current_cpu();
    if (*cpu != current) *cpu = current;
}

// One step of a spin. On a busy machine the thread that it waits for may be waiting for this very CPU.
void spin_once(int others_cpu) {
    if (others_cpu && others_cpu == current_cpu())
        yield_thread();
    else
        pause_processor();
}

// The lock is held for far less time than sleeping on it would take.
void lock(struct ring *ring) {
    for (int i = 0; i < LOCK_SPINS; i++) {
        if (try_mutex(&ring->lock)) return;
        pause_processor();
    }
    lock_mutex(&ring->lock);
}

void unlock(struct ring *ring) { unlock_mutex(&ring->lock); }

static void push(struct jobs *jobs, struct job *job) {
    job->next = NULL;
    *jobs->last = job;
    jobs->last = &job->next;
}

static struct job *pop(struct jobs *jobs) {
    struct job *job = jobs->first;
    if (job && !(jobs->first = job->next)) jobs->last = &jobs->first;
    return job;
}

static void free_jobs(struct job *job) {
    for (struct job *next; job; job = next) {
        next = job->next;
        free(job);
    }
}

void notify_host(struct ring *ring, enum alarm at_least) {
    if (ring->has_completions && ring->alarm >= at_least) {
        ring->alarm = ALARM_OFF;
        ring_alarm(ring->alarm_handle);
    }
}

void post_note(struct ring *ring, struct job *job) {
    if (job->noted) return;  // as a sample, while it ran
    job->noted = true;
    job->next_note = NULL;
    *ring->last_note = job;
    ring->last_note = &job->next_note;
    ring->has_completions = true;
    notify_host(ring, ALARM_WHEN_IDLE);
}

static bool must_run(const struct ring *ring, const struct job *job) {
    return job->work && !job->outcome && !job->root->cancelled && !ring->closing;
}

static enum outcome outcome_unrun(const struct ring *ring, const struct job *job) {
    return job->outcome ? job->outcome : job->root->cancelled || ring->closing ? STOPPED : SUCCEEDED;
}

static void make_ready(struct ring *ring, struct job *job) {
    push(&ring->ready, job);
    ring->ready_count++;
}

// Counts a round that has succeeded, and says whether another is due.
static bool end_round(struct rounds *rounds) {
    if (rounds->count < rounds->timed) rounds->ends[rounds->count] = now_ns();
    uint64_t flag = 0;
    if (rounds->flag) memcpy(&flag, rounds->flag, rounds->flag_bytes);
    return ++rounds->count < rounds->limit && !(flag & rounds->mask);
}

// Makes a batch as it was before it started, and returns its entry.
static struct job *rewind_batch(struct job *root) {
    for (struct job *job = root + 1; job <= root + root->members; job++) {
        job->finished = false;
        job->ended = 0;
        for (struct edge *edge = job->successors; edge; edge = edge->next) edge->to->unfinished++;
    }
    return root + 1;
}

// Wakes the thread that is in `clq_block` for this job. Returns whether there is one.
static bool end_block(struct ring *ring, const struct job *job) {
    if (job != ring->awaited) return false;
    ring->awaited = NULL;
    wake_all(&ring->awaited_ended);
    return true;
}

// Also finishes what this leaves with nothing to do, through a list: a chain may be of any length.
void finish(struct ring *ring, struct job *job, enum outcome outcome) {
    struct jobs over = {NULL, &over.first};
    job->outcome = outcome;
    do {
        if (job->rounds && !job->outcome && end_round(job->rounds)) job = rewind_batch(job);
        job->finished = true;
        if (job->outcome == NO_MEMORY) job->root->outcome = NO_MEMORY;
        for (struct edge *edge = job->successors; edge; edge = edge->next) {
            struct job *next = edge->to;
            if (job->outcome && !next->outcome) next->outcome = SKIPPED;
            if (--next->unfinished) continue;
            if (must_run(ring, next)) {
                make_ready(ring, next);
            } else {
                next->outcome = outcome_unrun(ring, next);
                push(&over, next);
            }
        }
        if (job == job->root) {
            // A batch that began must not be taken for one that can be submitted again.
            if (job->outcome == SKIPPED && job->started) job->outcome = STOPPED;
            if (!job->ended) job->ended = now_ns();
            push(&ring->done, job);
            ring->has_completions = true;
            if (end_block(ring, job)) ring->host_is_woken = true;
        }
    } while ((job = pop(&over)));
}

struct job *take_ready(struct ring *ring) {
    for (struct job *job; (job = pop(&ring->ready));) {
        ring->ready_count--;
        if (must_run(ring, job)) return job;
        finish(ring, job, STOPPED);
    }
    return NULL;
}

static void link_jobs(struct job *from, struct job *to, struct edge *edge) {
    *edge = (struct edge){to, from->successors};
    from->successors = edge;
    to->unfinished++;
}

// The host has changed something, and no worker knows yet.
static void notify_workers(struct ring *ring) {
    if (ring->ready.first)
        wake_worker(ring);
    else
        notify_host(ring, ALARM_WHEN_IDLE);
}

static void enqueue(struct ring *ring, struct job *job, struct job *const *after, size_t count, struct edge *edges) {
    note_cpu(&ring->host_cpu);
    lock(ring);
    ring->host_sleeps = false;
    if (ring->jobs_in_a_row < STREAM_JOBS) ring->jobs_in_a_row++;
    for (size_t i = 0; i < count; i++) {
        if (!after[i]->finished)
            link_jobs(after[i], job, &edges[i]);
        else if (after[i]->outcome)
            job->outcome = SKIPPED;
    }
    if (!job->unfinished) {
        if (must_run(ring, job))
            make_ready(ring, job);
        else
            finish(ring, job, outcome_unrun(ring, job));
        notify_workers(ring);
    }
    unlock(ring);
}

struct job *submit(struct ring *ring, struct job *const *after, size_t count, const struct work *head,
                   const char *tail, size_t tail_bytes) {
    if (ring->closing) return NULL;
    struct job *job = malloc(sizeof *job + count * sizeof(struct edge) + head->bytes);
    if (!job) return NULL;
    struct edge *edges = (void *)(job + 1);
    // A sanitized launch's block has room for more words after the tail.
    size_t head_bytes = head->kind == LAUNCH ? offsetof(struct work, launch.header) : head->bytes - tail_bytes;
    *job = (struct job){.root = job, .work = memcpy(edges + count, head, head_bytes)};
    memcpy((char *)job->work + head_bytes, tail, tail_bytes);
    enqueue(ring, job, after, count, edges);
    return job;
}

// Of Batch in devices/work.py. `works` holds the offsets of the works in `encoded`.
struct batch {
    const uint32_t *steps;
    const uint64_t *works;
    const char *encoded;
    uint64_t count, words;
    struct rounds *rounds;
};

static const struct work *work_of(const struct batch *batch, const uint32_t *step) {
    return (const void *)(batch->encoded + batch->works[step[0]]);
}

// The steps lie between a job that waits for `after` and the root, all in one allocation.
struct job *clq_submit_batch(struct ring *ring, struct job *const *after, size_t count, const struct batch *batch) {
    if (ring->closing) return NULL;
    const uint32_t *step, *end = batch->steps + batch->words;
    size_t work_bytes = 0, edge_count = count + batch->words + 1;
    for (step = batch->steps; step < end; step += 2 + step[1]) work_bytes += work_of(batch, step)->bytes;
    struct job *root = malloc((batch->count + 2) * sizeof *root + edge_count * sizeof(struct edge) + work_bytes);
    if (!root) return NULL;
    struct job *entry = root + 1, *jobs = root + 2, *job = jobs;
    struct edge *edge = (void *)(jobs + batch->count);
    char *space = (void *)(edge + edge_count);
    *entry = (struct job){.root = root};
    *root = (struct job){.root = root, .rounds = batch->rounds, .members = batch->count + 1};
    for (step = batch->steps; step < end; step += 2 + step[1], job++) {
        const struct work *work = work_of(batch, step);
        *job = (struct job){.root = root, .work = work->kind ? memcpy(space, work, work->bytes) : NULL};
        space += work->bytes;
        if (!step[1]) link_jobs(entry, job, edge++);
        for (uint32_t i = 0; i < step[1]; i++) link_jobs(&jobs[step[2 + i]], job, edge++);
    }
    while (job-- > entry)
        if (!job->successors) link_jobs(job, root, edge++);
    enqueue(ring, entry, after, count, edge);
    return root;
}

// True if the job has not started, and now never will.
bool clq_cancel(struct ring *ring, struct job *job) {
    lock(ring);
    bool in_time = !job->started;
    job->cancelled = true;
    if (in_time) end_block(ring, job);  // Its event fails at once.
    for (struct run *run = ring->runs; run; run = run->next)
        if (run->job->root == job) run->report.stop = 1;
    unlock(ring);
    return in_time;
}

// Only the host sets this.
bool clq_is_cancelled(const struct job *job) { return job->cancelled; }

bool clq_has_started(struct ring *ring, const struct job *job) {
    lock(ring);
    bool started = job->started;
    unlock(ring);
    return started;
}

void clq_set_alarm(struct ring *ring, enum alarm alarm) {
    lock(ring);
    ring->alarm = alarm;
    notify_host(ring, ALARM_WHEN_IDLE);
    unlock(ring);
}

struct completion {
    struct job *ticket;
    uint64_t outcome, started, ended;
};

enum { HAS_NOTES = 1, HAS_FAILURES = 2, HAS_MORE_TO_RUN = 4, COUNT_SHIFT = 3 };

// Fills `out`, and returns the count with those flags.
// A ticket stays valid until the call after the one that returned it.
int clq_collect(struct ring *ring, struct completion out[MAX_COMPLETIONS]) {
    if (!ring->has_completions) return 0;
    free_jobs(ring->collected);
    ring->collected = NULL;
    int count = 0, flags = 0;
    lock(ring);
    for (struct job *job; count < MAX_COMPLETIONS && (job = pop(&ring->done));) {
        out[count++] = (struct completion){job, job->outcome, job->started, job->ended};
        if (job->outcome) flags |= HAS_FAILURES;
        job->next = ring->collected;
        ring->collected = job;
    }
    if (ring->notes) flags |= HAS_NOTES;
    if (ring->runs || ring->ready.first) flags |= HAS_MORE_TO_RUN;
    ring->has_completions = ring->done.first;
    ring->host_is_woken = false;
    unlock(ring);
    return count << COUNT_SHIFT | flags;
}

// As clq_collect, but first spins for news.
int clq_spin_wait(struct ring *ring, struct completion out[MAX_COMPLETIONS]) {
    if (atomic_exchange(&ring->jobs_in_a_row, 0) == STREAM_JOBS) ring->wake_epoch++;
    for (uint64_t start = now_ns(), spun; !ring->has_completions && (spun = now_ns() - start) < SPIN_NS;)
        if (ring->open_runs || spun > SPIN_NS / 4)
            yield_thread();  // A worker may need this CPU, and hands it back as soon as it runs out of work.
        else
            spin_once(ring->worker_cpu);
    if (!ring->has_completions) {
        lock(ring);
        ring->host_sleeps = true;
        if (ring->alarm) ring->alarm = ALARM_ALWAYS;
        unlock(ring);
    }
    return clq_collect(ring, out);
}

// Makes it the job that `clq_block` waits for. False if it has ended, or if another is that job.
bool clq_await(struct ring *ring, const struct job *job) {
    lock(ring);
    bool is_chosen = !job->finished && !ring->awaited;
    if (is_chosen) ring->awaited = job;
    unlock(ring);
    return is_chosen;
}

// Runs without the GIL, so another thread may have collected the job: it is only compared.
void clq_block(struct ring *ring, const struct job *job, uint64_t ns) {
    lock(ring);
    if (ring->awaited == job) wait_condition_for(&ring->awaited_ended, &ring->lock, ns);
    if (ring->awaited == job) ring->awaited = NULL;
    unlock(ring);
}

// A launch that the host must see: one that waits for a verdict, or a sample of a hot kernel's.
struct note {
    struct job *ticket, *job;
    const struct kernel *kernel;
    const struct variant *variant, *upgraded;
    const struct clq_report *report;  // NULL for a sample
    const char *printed;
    const struct header *block;
    uint64_t sampled_ns, is_running;
};

// Such a job is in no other list, so that `clq_stop` finds it even if the host has lost it.
static void hold_for_verdict(struct ring *ring, struct job *job) {
    job->next = ring->in_review;
    ring->in_review = job;
}

bool clq_next_note(struct ring *ring, struct note *out) {
    lock(ring);
    struct job *job = ring->notes;
    if (job) {
        if (!(ring->notes = job->next_note)) ring->last_note = &ring->notes;
        *out = (struct note){job->root, job, job->work->launch.kernel, .block = &job->work->launch.header,
                             .sampled_ns = job->sampled_ns};
        job->noted = false;
        out->is_running = !job->ended;
        if (job->run && job->ended) {
            hold_for_verdict(ring, job);
            out->variant = job->run->plan.variant;
            if (job->run->is_upgraded) out->upgraded = job->run->upgrade.plan.variant;
            out->report = &job->run->report;
            out->printed = job->run->printed;
        }
    }
    unlock(ring);
    return job;
}

static void give_verdict(struct ring *ring, struct job *job, bool faulted) {
    enum outcome outcome = faulted ? FAULTED : job->outcome;
    struct job **link = &ring->in_review;
    while (*link != job) link = &(*link)->next;
    *link = job->next;
    recycle_run(ring, job);
    finish(ring, job, outcome);
}

void clq_give_verdict(struct ring *ring, struct job *job, bool faulted) {
    lock(ring);
    give_verdict(ring, job, faulted);
    notify_workers(ring);
    unlock(ring);
}

// Stops what still runs, waits for the threads, and drops every job. A second call does nothing.
void clq_stop(struct ring *ring) {
    lock(ring);
    ring->closing = true;
    for (struct run *run = ring->runs; run; run = run->next) run->report.stop = 1;
    ring->wake_epoch++;
    wake_all(&ring->wake);
    unlock(ring);
    join_workers(ring);
    for (struct job *job = ring->notes; job; job = job->next_note)
        if (job->run) hold_for_verdict(ring, job);
    while (ring->in_review) give_verdict(ring, ring->in_review, true);
    free_jobs(ring->done.first);
    free_jobs(ring->collected);
    for (struct run *run; (run = ring->spare_runs); free_aligned(run)) ring->spare_runs = run->next;
    ring->done = (struct jobs){NULL, &ring->done.first};
    ring->notes = ring->collected = NULL;
    ring->last_note = &ring->notes;
    ring->has_completions = false;
}

// Returns false, with the ring stopped, if the threads cannot be had.
bool clq_start(struct ring *ring, uint32_t threads) {
    if (ring->workers) return true;
    ring->closing = false;
    if (start_workers(ring, threads)) return true;
    clq_stop(ring);
    return false;
}

// A ring that is stopped, or NULL.
struct ring *clq_open(int alarm_handle) {
    struct ring *ring = allocate_aligned(_Alignof(struct ring), sizeof *ring);
    if (!ring) return NULL;
    *ring = (struct ring){MUTEX_INITIALIZER, CONDITION_INITIALIZER, .ready.last = &ring->ready.first,
                          .done.last = &ring->done.first, .last_note = &ring->notes, .alarm_handle = alarm_handle,
                          .closing = true};
    init_timed_condition(&ring->awaited_ended);
    return ring;
}

// Only a ring that is stopped.
void clq_free(struct ring *ring) {
    destroy_condition(&ring->wake);
    destroy_condition(&ring->awaited_ended);
    free_aligned(ring);
}
