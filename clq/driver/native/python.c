// Finds a Python for the host: the one that it runs, else this installation's, which is then embedded.
// Also keeps a state for each of the host's threads, and sees to forks and the exit.
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALL_STACK_BYTES = 256 << 10,
    LARGE_STACK_BYTES = 8 << 20,
    MAX_SETTINGS_BYTES = 64 << 10,
    MAX_PATH_BYTES = 16 << 10,
    EXIT_PATIENCE_SECONDS = 10,
    LINKER_PATIENCE_SECONDS = 2,
    FILE_INPUT = 257, // Python's name for a whole module's grammar
};

struct python py;

struct once {
    struct mutex mutex;
    atomic_bool is_done;
};

static void do_once(struct once *once, void (*function)(void)) {
    if (once->is_done) return;
    lock_mutex(&once->mutex);
    if (!once->is_done) function();
    once->is_done = true;
    unlock_mutex(&once->mutex);
}

// From the file beside the library, which ../library.py writes.
static struct {
    const char *version, *executable, *library, *script;
} settings;

static _Atomic enum { UNUSABLE, USABLE, STARTED, ENDED } state;
static bool is_embedded; // Python is ours to initialize, and is never finalized
static bool is_foreign;  // The host runs another version of Python than the settings name.
static object *stop;
static _Thread_local enum { UNSEEN, ROOMY, CRAMPED } stack;
static _Thread_local bool has_state;
static _Thread_local object *interruption;

static bool read_settings(void) {
    static char text[MAX_SETTINGS_BYTES], path[MAX_PATH_BYTES];
    if (!own_path()) return false;
    snprintf(path, sizeof path, "%s.settings", own_path());
    size_t size = read_file(path, text, sizeof text - 1);
    const char *at = text, **fields[] = {&settings.version, &settings.executable, &settings.library, &settings.script};
    for (int i = 0; i < 4; at += strlen(at) + 1, i++) {
        if (at >= text + size) return false;
        *fields[i] = at;
    }
    return true;
}

static bool bind_python(void) {
#define BIND(result, name, ...) (py.name = find_symbol(#name)) &&
    return PYTHON_FUNCTIONS(BIND)(py.none = find_symbol("_Py_NoneStruct"));
}

static void locate(void) {
    const char *(*get_version)(void) = find_symbol("Py_GetVersion");
    if (!read_settings()) return complain("no platform: the file beside its library is missing; install clq's driver again");
    if (get_version) {
        const char *version = get_version();
        is_foreign = strncmp(version, settings.version, strlen(settings.version));
        if (!bind_python() || ((is_embedded = !py.Py_IsInitialized()) && is_foreign))
            return complain("no platform: the program has Python %.*s in it, and this clq is for %sx",
                            (int)strcspn(version, " "), version, settings.version);
    } else if (!*settings.library) {
        return complain("no platform: a program without Python needs libpython, and %s has none;"
                        " on Debian, install libpython%.*s", settings.executable,
                        (int)strlen(settings.version) - 1, settings.version);
    } else if (!can_read(settings.library) || !can_read(settings.executable)) {
        return complain("no platform: its Python, %s, is gone; install clq's driver again", settings.executable);
    } else {
        is_embedded = true;
    }
    stay_loaded(); // It starts threads.
    state = USABLE;
}

// A Python of another version cannot load this installation's packages, but may have a clq of its own.
static void check_foreign(void) {
    int gil = py.PyGILState_Ensure();
    object *found = py.PyImport_ImportModule("clq.driver");
    if (!found && state == USABLE) {
        const char *version = py.Py_GetVersion();
        complain("no platform: the program runs Python %.*s, which lacks clq; `pip install clq` there",
                 (int)strcspn(version, " "), version);
        state = UNUSABLE;
    }
    py.PyErr_Clear();
    py.Py_DecRef(found);
    py.PyGILState_Release(gil);
}

bool can_start(void) {
    static struct once once = {MUTEX_INITIALIZER};
    do_once(&once, locate);
    if (state == USABLE && is_foreign) check_foreign();
    return state != UNUSABLE;
}

bool has_ended(void) { return state == ENDED || has_lost_threads(); }

// Threads inherit this: the host's signals go to its own threads, and its floating-point mode stays there.
EXPORT void clq_isolate_thread(void) {
    block_signals();
    reset_float_mode();
}

void run_on_large_stack(void *(*function)(void *), void *argument) {
    struct thread thread;
    if (start_thread(&thread, LARGE_STACK_BYTES, function, argument)) join_thread(thread);
}

// In a constructor that `dlopen` runs, this thread has the dynamic linker's lock. Any other thread that loads a
// library or looks up a symbol then waits, and only that tells.
EXPORT int clq_holds_linker(void) {
    for (int waited = 0; waited < LINKER_PATIENCE_SECONDS; waited++) {
        if (ends_within(1, LARGE_STACK_BYTES, use_dynamic_linker)) return false;
        use_dynamic_linker(); // which waits if the lock is a third thread's
    }
    return true;
}

// A thread that holds the GIL runs Python already, and could not hand the call to another.
bool has_small_stack(void) {
    if (stack == UNSEEN) {
        size_t size = own_stack_bytes();
        stack = size && size < SMALL_STACK_BYTES ? CRAMPED : ROOMY;
    }
    return stack == CRAMPED && can_start() && !has_ended() && (is_embedded || !py.PyGILState_Check());
}

static void drop_state(void *thread_state) {
    has_state = false;
    if (has_ended()) return;
    py.PyEval_RestoreThread(thread_state);
    py.PyThreadState_Clear(thread_state);
    py.PyThreadState_DeleteCurrent();
}

// Python would make and delete a state for each call of a thread that is not its own, which takes 10 us.
static void keep_state(void) {
    has_state = true;
    if (py.PyGILState_GetThisThreadState()) return;
    py.PyGILState_Ensure();
    keep_for_thread_end(py.PyEval_SaveThread());
}

struct visit enter_python(void) {
    if (!has_state && state == STARTED) keep_state();
    struct visit visit = {.float_mode = reset_float_mode()};
    visit.gil = py.PyGILState_Ensure();
    py.PyErr_Fetch(&visit.raised[0], &visit.raised[1], &visit.raised[2]);
    return visit;
}

static int raise_now(void *exception) {
    object *type = py.PyObject_Type(exception);
    py.PyErr_SetObject(type, exception);
    py.Py_DecRef(type), py.Py_DecRef(exception);
    return -1;
}

// For what one of the host's signal handlers has raised during a call. It is raised again once that returns.
EXPORT void clq_raise_in_host(object *exception) {
    py.Py_DecRef(interruption);
    interruption = new_reference(exception);
}

void leave_python(struct visit visit) {
    if (interruption) py.Py_AddPendingCall(raise_now, interruption), interruption = NULL;
    py.PyErr_Restore(visit.raised[0], visit.raised[1], visit.raised[2]);
    py.PyGILState_Release(visit.gil);
    restore_float_mode(visit.float_mode);
}

// What it raised, or NULL.
static object *run_text(const char *text) {
    object *names = py.Py_BuildValue("{sysi}", "library", own_path(), "is_embedded", is_embedded);
    if (names) py.Py_DecRef(py.PyRun_StringFlags(text, FILE_INPUT, names, names, NULL));
    py.Py_DecRef(names);
    object *raised[3];
    py.PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    py.PyErr_NormalizeException(&raised[0], &raised[1], &raised[2]);
    py.Py_DecRef(raised[0]), py.Py_DecRef(raised[2]);
    return raised[1];
}

// The script says why it fails, if it does. It calls `clq_started` otherwise.
static void run_script(void) {
    struct visit visit = enter_python();
    object *raised = run_text(settings.script);
    if (raised && !is_embedded) clq_raise_in_host(raised); // Ctrl-C, say. The next call tries again.
    else if (state == USABLE) state = UNUSABLE;
    py.Py_DecRef(raised);
    leave_python(visit);
}

EXPORT void clq_started(object *failed, object *refused, object *stop_all) {
    if (state != USABLE) return; // Two threads of a Python host may both run the script.
    py.handle_name = py.PyUnicode_InternFromString("handle");
    py.core_name = py.PyUnicode_InternFromString("core");
    py.slot_name = py.PyUnicode_InternFromString("slot");
    py.failed = new_reference(failed), py.refused = new_reference(refused), stop = new_reference(stop_all);
    watch_thread_ends(drop_state);
    state = STARTED;
}

static atomic_bool has_stopped; // in good order, so no thread is stuck with the GIL

EXPORT void clq_ended(void) { has_stopped = true, state = ENDED; }

bool has_python_after_end(void) { return is_embedded && has_stopped && !has_lost_threads(); }

// Python sees to a fork that its own code makes, which it does with the GIL.
static _Thread_local bool is_forking;
static _Thread_local int gil_before_fork;
static void (*python_before_fork)(void), (*python_in_parent)(void), (*python_in_child)(void);

static void before_fork(void) {
    if (!(is_forking = state == STARTED && !py.PyGILState_Check())) return;
    if (!has_state) keep_state();
    gil_before_fork = py.PyGILState_Ensure();
    python_before_fork();
}

static void after_fork_in_parent(void) {
    if (is_forking) python_in_parent(), py.PyGILState_Release(gil_before_fork);
}

static void after_fork_in_child(void) {
    if (is_forking) python_in_child(), py.PyGILState_Release(gil_before_fork);
}

// Python has these functions only where there are forks.
static void follow_forks(void) {
    python_before_fork = find_symbol("PyOS_BeforeFork");
    python_in_parent = find_symbol("PyOS_AfterFork_Parent");
    python_in_child = find_symbol("PyOS_AfterFork_Child");
    watch_forks(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void call_stop(void) {
    clq_isolate_thread();
    struct visit visit = enter_python();
    py.Py_DecRef(py.PyObject_CallObject(stop, NULL));
    leave_python(visit);
}

// On a thread of its own, since `exit` may come from a signal's handler in the middle of one of our calls.
static void stop_at_exit(void) {
    if (state == STARTED && !has_ended()) ends_within(EXIT_PATIENCE_SECONDS, LARGE_STACK_BYTES, call_stop);
    state = ENDED;
}

// Commands then stop before the destructors of the libraries that have been loaded so far.
EXPORT void clq_watch_exit(void) { watch_exit(stop_at_exit); }

static void *allocate_arena(void *unused, size_t size) { return calloc(1, size); }

static void free_arena(void *unused, void *arena, size_t size) { free(arena); }

// For a host that was built with LeakSanitizer, which would otherwise fail it for all that Python holds.
static void spare_the_leak_check(void) {
    void (*ignore_this_thread)(void) = find_symbol("__lsan_disable");
    void (*set_arena_allocator)(const void *) = find_symbol("PyObject_SetArenaAllocator");
    if (!ignore_this_thread) return;
    ignore_this_thread(); // What imports allocate is meant to stay.
    set_arena_allocator((void *[]){NULL, allocate_arena, free_arena}); // It does not look into mapped memory.
}

// Isolated: the host's locale, signals, streams and PYTHON variables are left as they are, and are not read.
static bool initialize(void) {
    typedef struct {
        int kind;
        const char *function, *message;
        int exit_code;
    } outcome;
    // The start of PyPreConfig. PyConfig differs between versions, so only its functions touch it.
    struct {
        int before[7], utf8_mode, after[24];
    } early;
    static word config[512];
    void (*clear_early)(void *) = find_symbol("PyPreConfig_InitIsolatedConfig");
    void (*clear_config)(void *) = find_symbol("PyConfig_InitIsolatedConfig");
    outcome (*preinitialize)(void *) = find_symbol("Py_PreInitialize");
    outcome (*set_argv)(void *, ptrdiff_t, const char **) = find_symbol("PyConfig_SetBytesArgv");
    outcome (*finish)(void *) = find_symbol("Py_InitializeFromConfig");
    spare_the_leak_check();
    name_python(settings.executable);
    clear_early(&early), clear_config(config);
    early.utf8_mode = 1;
    outcome result = preinitialize(&early);
    if (!result.kind) result = set_argv(config, 1, &settings.executable); // which leads to its environment
    if (!result.kind) result = finish(config);
    if (result.kind) complain("cannot start %s: %s", settings.executable, result.message);
    return !result.kind;
}

// Importing Python's module of signals takes SIGINT if nobody has.
static void import_signals(void) { py.Py_DecRef(run_text("import _signal; _signal.signal(_signal.SIGINT, _signal.SIG_DFL)")); }

static void load_python(void) {
    const char *problem = py.none ? NULL : load_library(settings.library);
    if (problem) {
        complain("cannot load Python: %s", problem);
    } else if (!bind_python()) {
        complain("%s is not a Python that clq can use", settings.library);
    } else if (initialize()) {
        preserving_ctrl_c(import_signals);
        py.PyEval_SaveThread();
        run_script();
        follow_forks();
    }
}

static struct {
    struct mutex mutex;
    struct condition changed;
    bool is_over;
} loading = {MUTEX_INITIALIZER, CONDITION_INITIALIZER};

// It becomes Python's main thread, and so must stay.
static void *be_main_thread(void *unused) {
    clq_isolate_thread();
    load_python();
    lock_mutex(&loading.mutex);
    loading.is_over = true;
    wake_all(&loading.changed);
    for (;;) wait_condition(&loading.changed, &loading.mutex);
}

static void load_python_apart(void) {
    struct thread thread;
    if (!start_thread(&thread, LARGE_STACK_BYTES, be_main_thread, NULL)) return;
    lock_mutex(&loading.mutex);
    while (!loading.is_over) wait_condition(&loading.changed, &loading.mutex);
    unlock_mutex(&loading.mutex);
}

static void load_python_here(void) {
    struct signal_mask mask = block_signals();
    struct float_mode float_mode = reset_float_mode();
    load_python();
    restore_float_mode(float_mode);
    restore_signals(mask);
}

static void embed(void) {
    if (!py.none || !py.Py_IsInitialized()) {
        if (clq_holds_linker()) load_python_here();
        else load_python_apart();
        if (state == USABLE) state = UNUSABLE;
    } else {
        is_embedded = false; // The host has started its own Python since it listed the platforms.
    }
}

bool start(void) {
    if (state == STARTED && !has_lost_threads()) return true;
    static struct once once = {MUTEX_INITIALIZER};
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (has_ended() && !atomic_flag_test_and_set(&said)) complain("a call came after clq had stopped for the program's exit");
    if (!can_start() || has_ended()) return false;
    if (is_embedded) do_once(&once, embed);
    if (state == USABLE) run_script();
    return state == STARTED;
}
