#define _GNU_SOURCE
#include "embedding.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#else
#include <link.h>
#endif

enum { MAX_MATCHES = 16 };

const char *own_path(void) {
    static const char *path;
    Dl_info self;
    if (!path && dladdr(own_path, &self)) path = realpath(self.dli_fname, NULL);
    return path;
}

// On Linux the library is linked with `-z nodelete`, since `dlopen` could wait for the dynamic linker's lock here.
void stay_loaded(void) {
#ifdef __APPLE__
    if (own_path()) dlopen(own_path(), RTLD_LAZY | RTLD_NOLOAD);  // which takes no such lock, and is never closed
#endif
}

const char *load_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_GLOBAL) ? NULL : dlerror(); }

void *find_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }

struct matches {
    const char *part, *paths[MAX_MATCHES];
    int count;
};

static void match(struct matches *found, const char *path) {
    const char *name = strrchr(path, '/');
    if (found->count < MAX_MATCHES && strstr(name ? name : path, found->part)) found->paths[found->count++] = path;
}

#ifdef __APPLE__
static void match_libraries(struct matches *found) {
    const char *path;
    for (uint32_t i = 0; (path = _dyld_get_image_name(i)); i++) match(found, path);
}
#else
static int match_library(struct dl_phdr_info *library, size_t size, void *found) {
    match(found, library->dlpi_name);
    return 0;
}

static void match_libraries(struct matches *found) { dl_iterate_phdr(match_library, found); }
#endif

bool any_library_has(const char *part, const char *symbol, bool (*accept)(void *)) {
    struct matches found = {part};
    bool is_accepted = false;
    match_libraries(&found);
    for (int i = 0; i < found.count && !is_accepted; i++) {
        void *library = dlopen(found.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        void *address = dlsym(library, symbol);
        is_accepted = address && accept(address);
        dlclose(library);
    }
    return is_accepted;
}

void use_dynamic_linker(void) {
#ifdef __APPLE__
    dlclose(dlopen(NULL, RTLD_LAZY));  // `dladdr` does not wait for constructors there.
#else
    Dl_info self;
    dladdr(use_dynamic_linker, &self);
#endif
}

size_t read_file(const char *path, char *into, size_t room) {
    FILE *file = fopen(path, "rbe");
    if (!file) return 0;
    size_t size = fread(into, 1, room, file);
    fclose(file);
    return size;
}

bool can_read(const char *path) { return !access(path, R_OK); }

void write_error(const char *text) { dprintf(STDERR_FILENO, "%s", text); }

size_t own_stack_bytes(void) {
#ifdef __APPLE__
    return pthread_get_stacksize_np(pthread_self());
#else
    pthread_attr_t attributes;
    size_t size = 0;
    if (!pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    return size;
#endif
}

// Only Linux can join a thread with a timeout.
struct errand {
    void (*function)(void);
    struct mutex mutex;
    struct condition ended;
    bool has_ended;
};

static void *run_errand(void *pointer) {
    struct errand *errand = pointer;
    errand->function();
    lock_mutex(&errand->mutex);
    errand->has_ended = true;
    wake_one(&errand->ended);
    unlock_mutex(&errand->mutex);
    return NULL;
}

static bool await_errand(struct errand *errand, int seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    lock_mutex(&errand->mutex);
    while (!errand->has_ended && !pthread_cond_timedwait(&errand->ended.native, &errand->mutex.native, &deadline)) {}
    bool has_ended = errand->has_ended;
    unlock_mutex(&errand->mutex);
    return has_ended;
}

bool ends_within(int seconds, size_t stack_bytes, void (*function)(void)) {
    // Not from malloc, in which a signal's handler may have interrupted this thread.
    struct errand *errand = map_pages(sizeof *errand);
    struct thread thread;
    if (!errand) return true;
    *errand = (struct errand){function, MUTEX_INITIALIZER, CONDITION_INITIALIZER};
    if (start_thread(&thread, stack_bytes, run_errand, errand)) {
        if (!await_errand(errand, seconds)) return pthread_detach(thread.native), false;
        join_thread(thread);
    }
    destroy_condition(&errand->ended);
    unmap_pages(errand, sizeof *errand);
    return true;
}

static pthread_key_t kept;

void watch_thread_ends(void (*ended)(void *)) { pthread_key_create(&kept, ended); }

void keep_for_thread_end(void *value) { pthread_setspecific(kept, value); }

#ifdef __GLIBC__
// What `atexit` and `pthread_atfork` call. Those two are not in the shared C library.
int __cxa_atexit(void (*)(void), void *argument, void *library);
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void), void *library);
#define atexit(function) __cxa_atexit(function, NULL, NULL)
#define pthread_atfork(...) __register_atfork(__VA_ARGS__, NULL)
#endif

void watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

void watch_exit(void (*exiting)(void)) { atexit(exiting); }

bool has_lost_threads(void) { return false; }

void preserving_ctrl_c(void (*function)(void)) {
    struct sigaction before;
    sigaction(SIGINT, NULL, &before);
    function();
    sigaction(SIGINT, &before, NULL);
}

// Python reads this, and removes it from the environment.
void name_python(const char *executable) {
#ifdef __APPLE__
    setenv("__PYVENV_LAUNCHER__", executable, true);
#endif
}
