// A kernel's arguments, which clSetKernelArg stores without entering Python.
#include "driver.h"

#include <string.h>

// Laid out by ../state/arguments.py, which owns the memory.
struct arguments {
    uint32_t count, object_count;
    uint64_t slot_bytes;
    struct argument {
        enum { VALUE, LOCAL, POINTER, OTHER_OBJECT } kind;
        enum { UNSET, SET, RELEASED } state;
        uint32_t size, offset; // of a value, or of a __local argument's size, among the slots
        struct handle *handle; // An argument does not keep its object alive.
        uint64_t serial;
    } each[];
    // The slots of a launch block follow.
};

static char *slots_of(struct arguments *arguments) { return (char *)&arguments->each[arguments->count]; }

EXPORT void clq_give_arguments(struct handle *kernel, struct arguments *arguments) {
    kernel->arguments = arguments;
}

// Whether it is surely right. Python judges all else.
static bool is_plain(const struct handle *kernel, const struct argument *argument, size_t size, const void *value) {
    if (argument->kind == VALUE) return value && size == argument->size;
    if (argument->kind == LOCAL) return !value && size;
    if (argument->kind != POINTER || !value || size != sizeof(word)) return false;
    word address;
    memcpy(&address, value, sizeof address);
    struct handle *buffer = find_handle(address, BUFFER);
    return !address || (buffer && buffer->context == kernel->context);
}

word set_argument(struct entry *entry, const word *args) {
    struct handle *kernel = find_handle(args[0], KERNEL);
    size_t index = args[1], size = args[2];
    const void *value = (const void *)args[3];
    if (has_ended() || !kernel || index >= kernel->arguments->count ||
        !is_plain(kernel, &kernel->arguments->each[index], size, value)) {
        word status = forward(entry, args);
        if (status != SUCCESS) return status;
    }
    struct argument *argument = &kernel->arguments->each[index];
    char *slot = slots_of(kernel->arguments) + argument->offset;
    if (argument->kind == VALUE) {
        memcpy(slot, value, size);
    } else if (argument->kind == LOCAL) {
        memcpy(slot, &size, sizeof size);
    } else {
        if (argument->kind == POINTER) memset(slot, 0, sizeof(word));
        argument->handle = NULL;
        if (value) memcpy(&argument->handle, value, sizeof argument->handle);
        argument->serial = argument->handle ? argument->handle->serial : 0;
    }
    argument->state = SET;
    return SUCCESS;
}

// Shared virtual memory, which Python has judged. The stored slot holds how far into it the pointer is.
EXPORT void clq_set_shared_argument(struct handle *kernel, size_t index, struct handle *memory, size_t displacement) {
    struct argument *argument = &kernel->arguments->each[index];
    memcpy(slots_of(kernel->arguments) + argument->offset, &displacement, sizeof displacement);
    argument->handle = memory;
    argument->serial = memory ? memory->serial : 0;
    argument->state = SET;
}

static void copy_slot(char *slots, const struct argument *argument) {
    object *slot = py.PyObject_GetAttr(argument->handle->object, py.slot_name);
    char *data;
    ptrdiff_t size;
    py.PyBytes_AsStringAndSize(slot, &data, &size);
    memcpy(slots + argument->offset, data, size);
    py.Py_DecRef(slot);
}

// For a launch. `slots` is None if an argument is missing. Python has yet to place the __local ones.
void capture_arguments(struct handle *kernel, object **slots, object **objects) {
    struct arguments *arguments = kernel->arguments;
    *objects = py.PyTuple_New(arguments->object_count);
    *slots = py.PyBytes_FromStringAndSize(NULL, arguments->slot_bytes);
    if (!*objects || !*slots) return;
    char *filled;
    ptrdiff_t size;
    py.PyBytes_AsStringAndSize(*slots, &filled, &size);
    memcpy(filled, slots_of(arguments), size);
    bool is_whole = true;
    for (uint32_t i = 0, taken = 0; i < arguments->count; i++) {
        struct argument *argument = &arguments->each[i];
        struct handle *handle = argument->handle;
        if (handle && (handle->type == END || handle->serial != argument->serial))
            argument->state = RELEASED, argument->handle = handle = NULL;
        is_whole &= argument->state == SET;
        if (handle) copy_slot(filled, argument);
        if (argument->kind >= POINTER)
            py.PyTuple_SetItem(*objects, taken++, new_reference(handle ? handle->object : py.none));
    }
    if (!is_whole) py.Py_DecRef(*slots), *slots = new_reference(py.none);
}
