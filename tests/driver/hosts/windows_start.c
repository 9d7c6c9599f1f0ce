// The little of a C runtime that the programs here need on Windows. `zig cc` would take a minute to build a whole one.
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments), _configure_narrow_argv(int mode), *__p___argc(void);
char ***__p___argv(void);

int fprintf(FILE *stream, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    return __stdio_common_vfprintf(0, stream, format, NULL, rest);
}

int printf(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    return __stdio_common_vfprintf(0, stdout, format, NULL, rest);
}

int sprintf(char *into, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    return __stdio_common_vsprintf(0, into, -1, format, NULL, rest);
}

int usleep(unsigned microseconds) { return _sleep(microseconds / 1000), 0; }

int sem_init(sem_t *semaphore, int is_shared, unsigned count) { return *(_Atomic int *)semaphore = count, 0; }

int sem_post(sem_t *semaphore) { return ++*(_Atomic int *)semaphore, 0; }

// For one waiting thread.
int sem_wait(sem_t *semaphore) {
    while (!*(_Atomic int *)semaphore) _sleep(1);
    return --*(_Atomic int *)semaphore, 0;
}

void __main(void) {}

void mainCRTStartup(void) {
    _configure_narrow_argv(1);
    exit(main(*__p___argc(), *__p___argv()));
}
