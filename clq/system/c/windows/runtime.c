// What a compiler's static libraries would bring. clq's libraries are linked with the system's DLLs alone.
#include <stdarg.h>
#include <stdio.h>
#include <windows.h>

// The loader gives each thread a copy of what the linker has sorted between these two.
__attribute__((section(".tls"))) static char first_thread_local;
__attribute__((section(".tls$ZZZ"))) static char last_thread_local;
__attribute__((visibility("hidden"))) ULONG _tls_index;
__attribute__((visibility("hidden"), used)) const IMAGE_TLS_DIRECTORY _tls_used = {
    (ULONG_PTR)&first_thread_local, (ULONG_PTR)&last_thread_local, (ULONG_PTR)&_tls_index};

int vsnprintf(char *into, size_t room, const char *format, va_list rest) {
    return __stdio_common_vsprintf(_CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR, into, room, format, NULL, rest);
}

int snprintf(char *into, size_t room, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    int length = vsnprintf(into, room, format, rest);
    va_end(rest);
    return length;
}
