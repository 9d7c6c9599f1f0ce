// The jobs that a CPU device has been given, and the threads that run them without the GIL.
//
// One lock guards it all, and is taken a few times per job, never per task. A job knows only whether
// those before it succeeded: every other rule is the scheduler's, in Python.
#pragma once
#include "system.h"
#include "upgrade.h"
#include "waits.h"

// How long a thread that has nothing to do spins before it sleeps. A host takes longer to send the next
// job if it has to be woken first, or has a stream's completions to see to.
enum { SPIN_NS = 60000, LONG_SPIN_NS = 300000 };

enum { STACK_BYTES = 65 << 20 };  // STACK_BYTES of compiler/cpu/code.py, and our own frames

// After this many jobs with no wait between them, the host is taken to be sending a stream.
enum { STREAM_JOBS = 8 };

enum outcome { SUCCEEDED, SKIPPED, STOPPED, FAULTED, NO_MEMORY };

struct edge {
    struct job *to;
    struct edge *next;
};

// Of Rounds in devices/work.py. It is the host's, and may be gone once its batch has been cancelled.
struct rounds {
    uint64_t limit;
    const void *flag;
    uint64_t flag_bytes, mask, timed, count, ends[];
};

struct job {
    struct job *next, *next_note;
    struct job *root;  // what the host has a ticket for: the job itself, or the last of its batch
    struct edge *successors;
    struct work *work;
    struct rounds *rounds;  // of a batch's root, if it repeats
    struct run *run;  // while it runs, and while it waits for the host's verdict
    uint64_t started, ended, sampled_ns;
    uint32_t unfinished;  // predecessors
    uint32_t members;     // of a root's batch, which lie after it
    enum outcome outcome;
    bool finished, cancelled, noted;
};

struct jobs {
    struct job *first, **last;
};

// A share of a job's tasks. A thread starts on the same share in every launch, whose data its cache
// may still hold, and then helps with the others.
struct share {
    _Alignas(128) _Atomic uint64_t next;
    uint64_t end;
};

struct run {
    struct run *next;
    struct job *job;
    struct plan plan;
    char *printed;
    uint64_t started;
    uint32_t threads, most_threads, share_count;
    int opener_cpu;
    bool open;  // to further threads
    bool is_on_trial;  // its first group is to run alone; see sanitizer.h
    _Atomic uint64_t generation;  // of the kernel's variants, when they were last looked at
    _Atomic uint64_t sampled_ns;  // how long it had run when it was last thought of as a sample
    struct stalls stalls;
    _Atomic bool is_upgraded;
    _Atomic bool out_of_memory;
    struct upgrade upgrade;
    _Alignas(128) struct clq_report report;
    struct share shares[];
};

// When to wake the host's loop. Each wake-up costs more than a small kernel does.
enum alarm { ALARM_OFF, ALARM_WHEN_IDLE, ALARM_ALWAYS };

struct ring {
    struct mutex lock;
    struct condition wake, awaited_ended;
    struct jobs ready, done;
    struct job *notes, **last_note, *in_review, *collected;
    const struct job *awaited;  // by a thread that sleeps in `clq_block`
    struct run *runs, *spare_runs;
    struct worker *workers;
    uint32_t worker_count, spinning, sleeping;
    _Atomic uint32_t jobs_in_a_row;  // only the host changes it
    int alarm_handle;
    enum alarm alarm;
    bool host_sleeps, host_is_woken, watched, closing;
    // What spinning threads read without the lock, each on a cache line of its own.
    _Alignas(128) _Atomic uint32_t ready_count;
    _Alignas(128) _Atomic uint32_t wake_epoch;
    _Atomic int host_cpu, worker_cpu;  // where each last was
    _Alignas(128) _Atomic bool has_completions;
    _Atomic uint32_t open_runs;
};

void note_cpu(_Atomic int *cpu);
void spin_once(int others_cpu);
void lock(struct ring *);
void unlock(struct ring *);
// Of a launch that may wait, which has one share.
bool claim_one(struct run *, uint64_t *task);

// Adds the work that `head` and `tail` make up. Returns its ticket, or NULL without memory or threads.
struct job *submit(struct ring *, struct job *const *after, size_t count, const struct work *head, const char *tail,
                   size_t tail_bytes);

// These need the lock.
struct job *take_ready(struct ring *);
void finish(struct ring *, struct job *, enum outcome);
void post_note(struct ring *, struct job *);
void notify_host(struct ring *, enum alarm at_least);
void wake_worker(struct ring *);
void recycle_run(struct ring *, struct job *);

bool start_workers(struct ring *, uint32_t count);
void join_workers(struct ring *);
