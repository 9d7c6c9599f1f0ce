// Handles, their reference counts, and the answers to queries that cannot change.
// They are made and freed under the GIL, and looked up without it.
#include "driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CHUNK = 1024, // handles; each later chunk has twice as many as the one before
    MAX_CHUNKS = 20,
    QUARANTINE = 512, // a freed handle stays stale until this many others have been freed
};

struct answer {
    struct answer *next;
    const struct entry *entry;
    word subject, name; // the subject is the device or argument that some queries name
    size_t size;
    char data[];
};

static struct handle *chunks[MAX_CHUNKS];
static atomic_int chunk_count;
static struct handle *oldest_free, *newest_free;
static size_t free_count;
static uint64_t serials;

struct handle *find_handle(word address, enum type type) {
    for (int i = 0, count = chunk_count; i < count; i++) {
        word offset = address - (word)chunks[i];
        if (offset >= (sizeof(struct handle) * FIRST_CHUNK << i)) continue;
        if (offset % sizeof(struct handle)) return NULL;
        enum type found = ((struct handle *)address)->type;
        bool suits = found == type || (type == MEMORY && (found == BUFFER || found == IMAGE));
        return suits ? (struct handle *)address : NULL;
    }
    return NULL;
}

static void add_free(struct handle *handle) {
    handle->next_free = NULL;
    *(free_count++ ? &newest_free->next_free : &oldest_free) = handle;
    newest_free = handle;
}

static bool grow(void) {
    size_t count = (size_t)FIRST_CHUNK << chunk_count;
    struct handle *chunk = chunk_count < MAX_CHUNKS ? calloc(count, sizeof *chunk) : NULL;
    if (!chunk) return false;
    for (size_t i = 0; i < count; i++) chunk[i].dispatch = dispatch_table, add_free(&chunk[i]);
    chunks[chunk_count] = chunk;
    chunk_count++;
    return true;
}

// NULL if there is no memory. It has no references yet.
EXPORT struct handle *clq_new_handle(object *owner, enum type type, const struct handle *context) {
    if (free_count <= QUARANTINE && !grow()) return NULL;
    struct handle *handle = oldest_free;
    oldest_free = handle->next_free, free_count--;
    handle->object = owner, handle->context = context, handle->arguments = NULL, handle->serial = ++serials;
    handle->type = type;
    return handle;
}

EXPORT void clq_free_handle(struct handle *handle) {
    handle->type = END;
    for (struct answer *next, *answer = atomic_exchange(&handle->answers, NULL); answer; answer = next)
        next = answer->next, free(answer);
    add_free(handle);
}

// The object, or None.
EXPORT object *clq_find_object(word address, enum type type) {
    struct handle *handle = find_handle(address, type);
    return new_reference(handle ? handle->object : py.none);
}

EXPORT unsigned clq_references(const struct handle *handle) { return handle->references; }

void retain_locked(struct handle *handle) {
    if (!handle->references++) py.Py_IncRef(handle->object);
}

EXPORT void clq_retain(struct handle *handle) { retain_locked(handle); }

// Adds `change`, unless the count is or would be 0.
static bool count_unlocked(struct handle *handle, int change) {
    unsigned count = handle->references;
    while (count && count + change)
        if (atomic_compare_exchange_weak(&handle->references, &count, count + change)) return true;
    return false;
}

// With no references a handle is still good while another object needs it, as a queue does its context.
word retain(struct entry *entry, const word *args) {
    struct handle *handle = find_handle(args[0], entry->parameters[0]);
    if (has_ended() || (handle && count_unlocked(handle, 1))) return SUCCESS;
    if (handle) {
        struct visit visit = enter_python();
        if ((handle = find_handle(args[0], entry->parameters[0]))) retain_locked(handle);
        leave_python(visit);
    }
    return handle ? SUCCESS : forward(entry, args);
}

// False if it had no references.
EXPORT int clq_release(struct handle *handle) {
    if (!handle->references) return false;
    if (--handle->references) return true;
    object *owner = handle->object;
    if (handle->type == EVENT) clq_free_handle(handle);
    py.Py_DecRef(owner);
    return true;
}

word release(struct entry *entry, const word *args) {
    struct handle *handle = find_handle(args[0], entry->parameters[0]);
    if (has_ended() || (handle && count_unlocked(handle, -1))) return SUCCESS;
    bool is_held = false;
    if (handle) {
        struct visit visit = enter_python();
        is_held = clq_release(handle);
        leave_python(visit);
    }
    return is_held ? SUCCESS : forward(entry, args);
}

// False if the host gave too little room.
bool give_answer(const void *data, size_t size, word room, word value, word size_out) {
    if (value && room < size) return false;
    if (value) memcpy((void *)value, data, size);
    if (size_out) *(size_t *)size_out = size;
    return true;
}

static bool has_subject(const struct entry *entry) { return entry->parameters[1] != INFO; }

void remember(struct entry *entry, const word *args, object *bytes) {
    struct handle *handle = (struct handle *)args[0];
    char *data;
    ptrdiff_t size;
    py.PyBytes_AsStringAndSize(bytes, &data, &size);
    struct answer *answer = malloc(sizeof *answer + size);
    if (!answer) return;
    word subject = has_subject(entry) ? args[1] : 0, name = args[1 + has_subject(entry)];
    *answer = (struct answer){handle->answers, entry, subject, name, size};
    memcpy(answer->data, data, size);
    handle->answers = answer;
}

// Libraries ask the same before each launch.
word query(struct entry *entry, const word *args) {
    struct handle *handle = find_handle(args[0], entry->parameters[0]);
    word subject = has_subject(entry) ? args[1] : 0;
    const word *info = args + 1 + has_subject(entry);
    for (struct answer *answer = handle ? handle->answers : NULL; answer; answer = answer->next)
        if (answer->name == info[0] && answer->subject == subject && answer->entry == entry) {
            if (give_answer(answer->data, answer->size, info[1], info[2], info[3])) return SUCCESS;
            break;
        }
    return forward(entry, args);
}
