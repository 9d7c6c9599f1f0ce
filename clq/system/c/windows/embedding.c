#include "embedding.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <psapi.h>

enum { MAX_PATH_LENGTH = 4096, MAX_MODULES = 2048 };

BOOLEAN RtlDllShutdownInProgress(void);
int _crt_atexit(void (*)(void));

// It lasts as long as the caller's block.
#define WIDE(text) widen(text, (wchar_t[MAX_PATH_LENGTH]){0})

static const wchar_t *widen(const char *text, wchar_t *wide) {
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, MAX_PATH_LENGTH - 1);
    return wide;
}

static HMODULE own_module(DWORD flag) {
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flag, (const wchar_t *)own_module, &module);
    return module;
}

const char *own_path(void) {
    static char path[3 * MAX_PATH_LENGTH];
    static wchar_t wide[MAX_PATH_LENGTH];
    if (!*path && GetModuleFileNameW(own_module(GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT), wide, MAX_PATH_LENGTH))
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path, NULL, NULL);
    return *path ? path : NULL;
}

void stay_loaded(void) { own_module(GET_MODULE_HANDLE_EX_FLAG_PIN); }

const char *load_library(const char *path) {
    static char problem[256];
    // What it needs in turn is beside it.
    if (LoadLibraryExW(WIDE(path), NULL, LOAD_WITH_ALTERED_SEARCH_PATH)) return NULL;
    snprintf(problem, sizeof problem, "%s: Windows error %lu", path, GetLastError());
    return problem;
}

static void *search(const char *symbol, bool (*accept)(void *)) {
    HMODULE modules[MAX_MODULES];
    DWORD bytes = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    for (DWORD i = 0; i < bytes / sizeof *modules && i < MAX_MODULES; i++) {
        void *address = GetProcAddress(modules[i], symbol);
        if (address && (!accept || accept(address))) return address;
    }
    return NULL;
}

void *find_symbol(const char *name) { return search(name, NULL); }

bool any_library_has(const char *part, const char *symbol, bool (*accept)(void *)) { return search(symbol, accept); }

// A new thread waits for the loader's lock before it runs anything.
void use_dynamic_linker(void) {}

size_t read_file(const char *path, char *into, size_t room) {
    FILE *file = _wfopen(WIDE(path), L"rbN");
    if (!file) return 0;
    size_t size = fread(into, 1, room, file);
    fclose(file);
    return size;
}

bool can_read(const char *path) { return GetFileAttributesW(WIDE(path)) != INVALID_FILE_ATTRIBUTES; }

void write_error(const char *text) { WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, strlen(text), &(DWORD){0}, NULL); }

size_t own_stack_bytes(void) {
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    return high - low;
}

static void *run_errand(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

bool ends_within(int seconds, size_t stack_bytes, void (*function)(void)) {
    struct thread thread;
    if (!start_thread(&thread, stack_bytes, run_errand, function)) return true;
    bool has_ended = WaitForSingleObject(thread.native, seconds * 1000) != WAIT_TIMEOUT;
    CloseHandle(thread.native);
    return has_ended;
}

static DWORD kept;

void watch_thread_ends(void (*ended)(void *)) { kept = FlsAlloc(ended); }

void keep_for_thread_end(void *value) { FlsSetValue(kept, value); }

void watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}

// A program with a C library of its own does not call it before its threads are gone.
void watch_exit(void (*exiting)(void)) { _crt_atexit(exiting); }

bool has_lost_threads(void) { return RtlDllShutdownInProgress(); }

void preserving_ctrl_c(void (*function)(void)) {
    void (*before)(int) = signal(SIGINT, SIG_GET);
    function();
    signal(SIGINT, before);
}

// Python reads this, and removes it from the environment.
void name_python(const char *executable) { _wputenv_s(L"__PYVENV_LAUNCHER__", WIDE(executable)); }
