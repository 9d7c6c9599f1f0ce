// What a library needs in order to live in another's program. Paths are UTF-8 on Windows.
#pragma once
#include "system.h"

#pragma GCC visibility push(hidden)

const char *own_path(void);  // of this library, or NULL; for one thread at a time
void stay_loaded(void);      // even if the program unloads this library

// Makes the library's symbols available to `find_symbol`. Returns NULL, or why it failed.
const char *load_library(const char *path);
void *find_symbol(const char *name);  // in any of the program's libraries, or NULL
// Whether `accept` holds for the symbol of that name in any library, even a privately loaded one. Those whose
// file names lack `part` may be left out.
bool any_library_has(const char *part, const char *symbol, bool (*accept)(void *));
void use_dynamic_linker(void);  // which waits for as long as another thread has its lock

size_t read_file(const char *path, char *into, size_t room);  // 0 if it cannot be read
bool can_read(const char *path);
void write_error(const char *text);  // to the standard error stream, unbuffered

size_t own_stack_bytes(void);  // 0 if it is not known
// Runs a function on a new thread. False only if that still runs after so many seconds; it is then left to itself.
bool ends_within(int seconds, size_t stack_bytes, void (*function)(void));

// One function is called when a thread ends, with the value that the thread has kept.
void watch_thread_ends(void (*ended)(void *));
void keep_for_thread_end(void *value);

void watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
void watch_exit(void (*exiting)(void));
bool has_lost_threads(void);  // Windows ends a process's other threads before the destructors of its libraries.

// Whatever `function` does to the handling of Ctrl-C is undone.
void preserving_ctrl_c(void (*function)(void));
// Tells a Python that is about to be initialized which executable it stands for, where `argv[0]` does not.
void name_python(const char *executable);

#pragma GCC visibility pop
