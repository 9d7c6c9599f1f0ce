// What needs Python's own objects. Every command calls `submit`, for which ctypes would take a tenth of a launch's time.
#include "ring.h"
#include "unset.h"

typedef struct python_object object;

// Functions of Python's stable ABI. library.py fills them in, so no Python is needed to link this.
struct {
    char *(*PyBytes_AsString)(object *);
    ptrdiff_t (*PyBytes_Size)(object *);
    void *(*PyLong_AsVoidPtr)(object *);
    object *(*PyLong_FromVoidPtr)(void *);
    object *(*PyCFunction_NewEx)(const void *method, object *self, object *module);
    object *(*PyCapsule_New)(void *, const char *name, void (*destructor)(object *));
    void *(*PyCapsule_GetPointer)(object *, const char *name);
} clq_python;

// Takes the two halves of the work, as bytes, and then the tickets that it waits for.
static object *call_submit(object *ring, object *const *args, ptrdiff_t count) {
    struct job *after[count];
    for (ptrdiff_t i = 2; i < count; i++) after[i - 2] = clq_python.PyLong_AsVoidPtr(args[i]);
    return clq_python.PyLong_FromVoidPtr(submit(
        clq_python.PyLong_AsVoidPtr(ring), after, count - 2, (const void *)clq_python.PyBytes_AsString(args[0]),
        clq_python.PyBytes_AsString(args[1]), clq_python.PyBytes_Size(args[1])));
}

static void untrack(object *capsule) { untrack_unset(clq_python.PyCapsule_GetPointer(capsule, NULL)); }

// Tracks a buffer for as long as the result lives, whose end no exception can cut short.
object *clq_track_unset(uintptr_t start, uint64_t bytes, bool is_set) {
    struct unset *buffer = track_unset(start, bytes, is_set);
    return buffer ? clq_python.PyCapsule_New(buffer, NULL, untrack) : clq_python.PyLong_FromVoidPtr(NULL);
}

object *clq_bind_submit(object *ring) {
    enum { METH_FASTCALL = 0x80 };
    static const struct {
        const char *name;
        object *(*function)(object *, object *const *, ptrdiff_t);
        int flags;
        const char *doc;
    } method = {"submit", call_submit, METH_FASTCALL};
    return clq_python.PyCFunction_NewEx(&method, ring, NULL);
}
