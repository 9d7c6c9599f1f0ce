// `submit` as a Python function. Every command calls it, and ctypes would take a tenth of a launch's time.
#include "ring.h"

typedef struct python_object object;

// Functions of Python's stable ABI. library.py fills them in, so no Python is needed to link this.
struct {
    char *(*PyBytes_AsString)(object *);
    ptrdiff_t (*PyBytes_Size)(object *);
    void *(*PyLong_AsVoidPtr)(object *);
    object *(*PyLong_FromVoidPtr)(void *);
    object *(*PyCFunction_NewEx)(const void *method, object *self, object *module);
} clq_python;

// Takes the two halves of the work, as bytes, and then the tickets that it waits for.
static object *call_submit(object *ring, object *const *args, ptrdiff_t count) {
    struct job *after[count];
    for (ptrdiff_t i = 2; i < count; i++) after[i - 2] = clq_python.PyLong_AsVoidPtr(args[i]);
    return clq_python.PyLong_FromVoidPtr(submit(
        clq_python.PyLong_AsVoidPtr(ring), after, count - 2, (const void *)clq_python.PyBytes_AsString(args[0]),
        clq_python.PyBytes_AsString(args[1]), clq_python.PyBytes_Size(args[1])));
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
