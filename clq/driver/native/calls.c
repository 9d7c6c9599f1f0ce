// Passes a call on to its Python function, and turns what that returns or raises into C's results.
#include "driver.h"

#include <string.h>

enum { MAX_ARGUMENTS = 20 };

struct call {
    struct entry *entry;
    const word *args;
    word result;
    object *converted[MAX_ARGUMENTS];
    int count;
    enum status status;
    struct handle **event_out;
    int32_t *status_out;
    bool returns_pointer, returns_address, returns_event, is_query;
};

// Read by ../api/launches.py.
struct sizes {
    uint32_t dimensions;
    bool is_given[4];
    size_t each[3][3]; // the offset, the global size and the local size
};

static int word_count(enum type type) { return type == WAITS ? 2 : type == SIZES || type == INFO ? 4 : 1; }

// First, since even a call with a bad handle must write its status.
static void find_outputs(struct call *call) {
    const word *arg = call->args;
    for (const enum type *type = call->entry->parameters; *type; arg += word_count(*type++)) {
        call->is_query |= *type == INFO;
        if (*type == EVENT_OUT) call->event_out = (struct handle **)*arg;
        if (*type == ERROR_OUT || *type == STATUS_OUT)
            call->returns_pointer = true, call->status_out = (int32_t *)*arg;
    }
}

static void add(struct call *call, object *argument) { call->converted[call->count++] = argument; }

// The first argument, or the first event that is waited for, tells whose context hears of an error.
static object *subject(const struct call *call) {
    if (!strcmp(call->entry->name, "clWaitForEvents")) {
        const word *events = (const word *)call->args[1];
        struct handle *first = call->args[0] && events ? find_handle(*events, EVENT) : NULL;
        return first ? first->context->object : py.none;
    }
    return call->count && call->converted[0] ? call->converted[0] : py.none;
}

static bool refuse(enum type type, word address) {
    py.Py_DecRef(py.PyObject_CallFunction(py.refused, "iK", type, (unsigned long long)address));
    return false;
}

static bool add_handle(struct call *call, word address, enum type type) {
    struct handle *handle = find_handle(address, type);
    if (!handle) return refuse(type, address);
    add(call, new_reference(handle->object));
    return true;
}

// Of a call that takes or makes events. Its first argument is a queue, or else the context itself.
static const struct handle *context_of(const struct call *call) {
    const struct handle *first = (const struct handle *)call->args[0];
    return first->type == CONTEXT ? first : first->context;
}

static bool add_waits(struct call *call, size_t count, const word *list) {
    if (!count != !list) return refuse(WAITS, 0);
    object *events = py.PyTuple_New(count);
    add(call, events);
    for (size_t i = 0; events && i < count; i++) {
        struct handle *event = find_handle(list[i], EVENT);
        if (!event || event->context != context_of(call)) return refuse(WAITS, list[i]);
        py.PyTuple_SetItem(events, i, py.PyObject_GetAttr(event->object, py.core_name));
    }
    return true;
}

static object *capture_sizes(const word *args) {
    struct sizes sizes = {args[0]};
    for (int i = 0; i < 3 && sizes.dimensions <= 3; i++)
        if ((sizes.is_given[i] = args[1 + i]))
            memcpy(sizes.each[i], (const void *)args[1 + i], sizes.dimensions * sizeof(size_t));
    return py.PyBytes_FromStringAndSize(&sizes, sizeof sizes);
}

// False if an exception has been raised.
static bool convert(struct call *call, enum type type, const word *arg) {
    switch (type) {
    case PLATFORM: return is_platform(*arg) || refuse(type, *arg);
    case DEVICE_OR_NULL:
        if (*arg) return add_handle(call, *arg, DEVICE);
        add(call, new_reference(py.none));
        return true;
    case LAUNCHED:
        if (!add_handle(call, *arg, KERNEL)) return false;
        capture_arguments((struct handle *)*arg, &call->converted[call->count], &call->converted[call->count + 1]);
        call->count += 2;
        return true;
    case UINT:
    case WORD:
    case STATUS_OUT:
    case INFO:
        for (int i = 0; i < word_count(type); i++) add(call, py.PyLong_FromSize_t(arg[i]));
        return true;
    case INT: add(call, py.PyLong_FromLong((int32_t)*arg)); return true;
    case WAITS: return add_waits(call, arg[0], (const word *)arg[1]);
    case SIZES: add(call, capture_sizes(arg)); return true;
    case EVENT_OUT: add(call, py.PyBool_FromLong(*arg != 0)); return true;
    case ERROR_OUT: return true;
    default: return add_handle(call, *arg, type);
    }
}

static object *invoke(struct call *call) {
    const word *arg = call->args;
    for (const enum type *type = call->entry->parameters; *type; arg += word_count(*type++))
        if (!convert(call, *type, arg)) return NULL;
    for (int i = 0; i < call->count; i++)
        if (!call->converted[i]) return NULL;
    return py.PyObject_Vectorcall(call->entry->function, call->converted, call->count, NULL);
}

// Gives the host its reference.
static struct handle *hand_over(object *made) {
    object *address = py.PyObject_GetAttr(made, py.handle_name);
    struct handle *handle = (struct handle *)py.PyLong_AsSize_t(address);
    py.Py_DecRef(address);
    retain_locked(handle);
    return handle;
}

static struct handle *hand_over_event(struct call *call, object *made) {
    struct handle *handle = clq_new_handle(made, EVENT, context_of(call));
    object *address = handle ? py.PyLong_FromSize_t((word)handle) : NULL;
    if (!address) {
        py.PyErr_Clear();
        if (handle) retain_locked(handle), clq_release(handle);
        call->status = OUT_OF_HOST_MEMORY;
        return NULL;
    }
    py.PyObject_SetAttr(made, py.handle_name, address);
    py.Py_DecRef(address);
    retain_locked(handle);
    return handle;
}

static bool has_events(const struct entry *entry) {
    const enum type *type = entry->parameters;
    while (*type && *type != EVENT_OUT) type++;
    return *type;
}

static void take_result(struct call *call, object *result) {
    if (call->returns_pointer && has_events(call->entry)) { // a map, which returns its address and its event
        call->result = py.PyLong_AsSize_t(py.PyTuple_GetItem(result, 0));
        result = py.PyTuple_GetItem(result, 1);
    } else if (call->returns_event) {
        call->result = (word)hand_over_event(call, result);
    } else if (call->returns_pointer) {
        call->result = call->returns_address ? py.PyLong_AsSize_t(result) : (word)hand_over(result);
    }
    if (call->event_out) *call->event_out = hand_over_event(call, result);
    if (call->is_query && result != py.none) remember(call->entry, call->args, result);
}

static void take_exception(struct call *call) {
    object *raised[3];
    py.PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    py.PyErr_NormalizeException(&raised[0], &raised[1], &raised[2]);
    object *verdict = py.PyObject_CallFunction(py.failed, "sOOO", call->entry->name, subject(call), raised[1],
                                               raised[2] ? raised[2] : py.none);
    call->status = verdict ? py.PyLong_AsLong(verdict) : OUT_OF_HOST_MEMORY;
    py.PyErr_Clear();
    py.Py_DecRef(verdict);
    for (int i = 0; i < 3; i++) py.Py_DecRef(raised[i]);
}

// Destructors ask what they hold, and for the times of events. Code may need LLVM, whose destructors have run.
static bool is_late_query(const struct call *call) {
    enum type asked = call->entry->parameters[0];
    return call->is_query && asked != PROGRAM && asked != KERNEL && has_python_after_end();
}

static void *perform(void *pointer) {
    struct call *call = pointer;
    if (!is_late_query(call) && !start()) {
        call->status = OUT_OF_RESOURCES;
        return NULL;
    }
    struct visit visit = enter_python();
    object *result = invoke(call);
    call->status = SUCCESS;
    if (result) take_result(call, result);
    else take_exception(call);
    py.Py_DecRef(result);
    for (int i = 0; i < call->count; i++) py.Py_DecRef(call->converted[i]);
    leave_python(visit);
    return NULL;
}

static word complete(struct call *call) {
    call->status = OUT_OF_HOST_MEMORY;
    find_outputs(call);
    if (call->status_out) *call->status_out = SUCCESS;
    if (has_small_stack()) run_on_large_stack(perform, call);
    else perform(call);
    if (call->status_out && call->status) *call->status_out = call->status;
    return call->returns_pointer ? call->result : (word)call->status;
}

word forward(struct entry *entry, const word *args) { return complete(&(struct call){entry, args}); }

// For the calls that destructors make. Once clq has ended, nothing is left to wait for or to unmap.
word clean_up(struct entry *entry, const word *args) {
    if (!has_ended()) return forward(entry, args);
    static struct handle spent = {dispatch_table};
    struct call call = {entry, args};
    find_outputs(&call);
    if (call.event_out) *call.event_out = &spent;
    return SUCCESS;
}

// For the calls that have nothing to do but check their handle.
word succeed(struct entry *entry, const word *args) {
    enum type type = entry->parameters[0];
    if (type == PLATFORM) return is_platform(args[0]) ? SUCCESS : INVALID_PLATFORM;
    return type == END || has_ended() || find_handle(args[0], type) ? SUCCESS : forward(entry, args);
}

// For the call that returns an event.
word make_event(struct entry *entry, const word *args) { return complete(&(struct call){entry, args, .returns_event = true}); }

// For the call that returns an address, and has no status.
word allocate(struct entry *entry, const word *args) {
    return complete(&(struct call){entry, args, .returns_pointer = true, .returns_address = true});
}

EXPORT void clq_connect(size_t number, object *function) {
    extern struct entry clq_entries[];
    clq_entries[number].function = new_reference(function);
}
