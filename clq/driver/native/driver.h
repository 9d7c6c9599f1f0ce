// The library that a host loads. It holds the handles and passes calls on to Python, which has the rules.
// types.h and entries.c are generated from ../entries.py.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "embedding.h"
#include "types.h"

#define EXPORT __attribute__((visibility("default")))

typedef uintptr_t word;
typedef struct python_object object;

enum status {
    SUCCESS = 0,
    DEVICE_NOT_FOUND = -1,
    OUT_OF_RESOURCES = -5,
    OUT_OF_HOST_MEMORY = -6,
    INVALID_VALUE = -30,
    INVALID_DEVICE_TYPE = -31,
    INVALID_PLATFORM = -32,
    PLATFORM_NOT_FOUND = -1001,
};

// One function of the API.
struct entry {
    const char *name;
    enum type parameters[16];
    object *function;
};

// What a host holds of an object. Its memory is never freed, so a stale handle can be told, and is safe in a
// loader too. An object owns its handle, except for an event, whose handle ends with its last reference.
// The handle keeps the object alive while the host has references.
struct handle {
    void *const *dispatch;
    _Atomic(enum type) type; // END while it is free
    atomic_uint references;  // goes from 0 and to 0 only under the GIL
    object *object;
    uint64_t serial; // tells it from the earlier handles at this address
    const struct handle *context;
    struct arguments *arguments; // of a kernel
    _Atomic(struct answer *) answers;
    struct handle *next_free;
};

extern void *const dispatch_table[];

// Each takes the calls that ../entries.py sends to it.
typedef word handler(struct entry *entry, const word *args);
handler forward, clean_up, succeed, make_event, allocate; // calls.c
handler retain, release, query;                  // handles.c
handler set_argument;                            // arguments.c
handler list_platforms, describe_platform, list_devices, find_function; // platform.c

// handles.c
struct handle *find_handle(word address, enum type type); // NULL unless it is a live one of this type
struct handle *clq_new_handle(object *owner, enum type type, const struct handle *context);
void retain_locked(struct handle *handle);
int clq_release(struct handle *handle);
void remember(struct entry *entry, const word *args, object *bytes);
bool give_answer(const void *data, size_t size, word room, word value, word size_out);

// arguments.c
void capture_arguments(struct handle *kernel, object **slots, object **objects);

// platform.c
bool is_platform(word address);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

// python.c
struct visit {
    int gil;
    object *raised[3]; // what the host's own Python was raising, if it calls from a destructor
    struct float_mode float_mode; // the host's
};
bool can_start(void); // without starting anything; says why not, once
bool start(void);
bool has_ended(void);
bool has_python_after_end(void);
bool has_small_stack(void);
void run_on_large_stack(void *(*function)(void *), void *argument);
struct visit enter_python(void);
void leave_python(struct visit visit);

// The functions of Python that are used. They are looked up, so no Python is needed to link this.
#define PYTHON_FUNCTIONS(F)                                                                                \
    F(const char *, Py_GetVersion, void)                                                                   \
    F(int, Py_IsInitialized, void)                                                                         \
    F(int, Py_AddPendingCall, int (*)(void *), void *)                                                     \
    F(void, Py_IncRef, object *)                                                                           \
    F(void, Py_DecRef, object *)                                                                           \
    F(object *, Py_BuildValue, const char *, ...)                                                          \
    F(int, PyGILState_Ensure, void)                                                                        \
    F(void, PyGILState_Release, int)                                                                       \
    F(int, PyGILState_Check, void)                                                                         \
    F(void *, PyGILState_GetThisThreadState, void)                                                         \
    F(void *, PyEval_SaveThread, void)                                                                     \
    F(void, PyEval_RestoreThread, void *)                                                                  \
    F(void, PyThreadState_Clear, void *)                                                                   \
    F(void, PyThreadState_DeleteCurrent, void)                                                             \
    F(void, PyErr_Clear, void)                                                                             \
    F(void, PyErr_Fetch, object **, object **, object **)                                                  \
    F(void, PyErr_Restore, object *, object *, object *)                                                   \
    F(void, PyErr_NormalizeException, object **, object **, object **)                                     \
    F(void, PyErr_SetObject, object *, object *)                                                           \
    F(object *, PyImport_ImportModule, const char *)                                                       \
    F(object *, PyRun_StringFlags, const char *, int, object *, object *, void *)                          \
    F(object *, PyObject_Type, object *)                                                                   \
    F(object *, PyObject_GetAttr, object *, object *)                                                      \
    F(int, PyObject_SetAttr, object *, object *, object *)                                                 \
    F(object *, PyObject_CallObject, object *, object *)                                                   \
    F(object *, PyObject_CallFunction, object *, const char *, ...)                                        \
    F(object *, PyObject_Vectorcall, object *, object *const *, size_t, object *)                          \
    F(object *, PyUnicode_InternFromString, const char *)                                                  \
    F(object *, PyLong_FromLong, long)                                                                     \
    F(object *, PyLong_FromSize_t, size_t)                                                                 \
    F(long, PyLong_AsLong, object *)                                                                       \
    F(size_t, PyLong_AsSize_t, object *)                                                                   \
    F(object *, PyBool_FromLong, long)                                                                     \
    F(object *, PyBytes_FromStringAndSize, const void *, ptrdiff_t)                                        \
    F(int, PyBytes_AsStringAndSize, object *, char **, ptrdiff_t *)                                        \
    F(object *, PyTuple_New, ptrdiff_t)                                                                    \
    F(int, PyTuple_SetItem, object *, ptrdiff_t, object *)                                                 \
    F(object *, PyTuple_GetItem, object *, ptrdiff_t)

extern struct python {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
    PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
    object *none;
    object *handle_name, *core_name, *slot_name; // of attributes
    object *failed, *refused; // see ../host.py
} py;

static inline object *new_reference(object *kept) {
    py.Py_IncRef(kept);
    return kept;
}
