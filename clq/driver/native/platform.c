// The platform. Every OpenCL program on the machine lists it, so nothing here starts Python.
#include "driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VERSION(major, minor) ((major) << 22 | (minor) << 12)

enum { DEFAULT = 1, CPU = 2, GPU = 4, KNOWN_TYPES = 31 };
static const uint64_t ALL_TYPES = 0xFFFFFFFF;

EXPORT const struct handle clq_platform = {dispatch_table, PLATFORM};

// NULL stands for the only platform that this library knows.
bool is_platform(word address) { return !address || address == (word)&clq_platform; }

// The rule of ../settings.py.
static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0");
}

void complain(const char *format, ...) {
    if (is_set("CLQ_QUIET")) return;
    char problem[1024], line[sizeof problem + 8];
    va_list rest;
    va_start(rest, format);
    vsnprintf(problem, sizeof problem, format, rest);
    va_end(rest);
    snprintf(line, sizeof line, "clq: %s\n", problem);
    write_error(line);
}

// Returns the status. Each place says its sentence once.
#define REFUSE(function, status, problem)                                                                  \
    ({                                                                                                     \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                                        \
        if (!atomic_flag_test_and_set(&said)) complain("%s: CL_%s (%d): %s", function, #status, status, problem); \
        status;                                                                                            \
    })
static const char NOT_OURS[] = "the platform is not clq's";
static const char NO_ROOM[] = "it needs a list with num_entries above 0, or no list and a place for the count";

static bool has_device_kind(const char *kind) {
    const char *spec = getenv("CLQ_DEVICE");
    return spec && !strncmp(spec + strspn(spec, " \t"), kind, strlen(kind));
}

EXPORT uint64_t clq_device_type(void) { return is_set("CLQ_AS_GPU") || has_device_kind("amdgpu") ? GPU : CPU; }

// 0 if the device is of one of these types.
EXPORT enum status clq_match_device(uint64_t types) {
    if (types != ALL_TYPES && (!types || types & ~(uint64_t)KNOWN_TYPES)) return INVALID_DEVICE_TYPE;
    return types & (DEFAULT | clq_device_type()) ? SUCCESS : DEVICE_NOT_FOUND;
}

EXPORT atomic_bool clq_is_offered;

static bool is_another_offered(void *theirs) { return theirs != &clq_is_offered && *(atomic_bool *)theirs; }

// A loader finds two copies of this library if clq is registered twice, or once and runs under `clq run`.
static bool is_second_copy(void) {
    return any_library_has("clq.", "clq_is_offered", is_another_offered) ||
           any_library_has("OpenCL.", "clq_is_offered", is_another_offered);
}

static bool is_offered(void) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!clq_is_offered && is_second_copy()) return false;
    if (!has_device_kind("opencl")) return clq_is_offered = can_start();
    if (!atomic_flag_test_and_set(&said))
        complain("no platform: CLQ_DEVICE names another driver's device; the driver serves cpu and amdgpu");
    return false;
}

static word list_for_loader(uint32_t room, const struct handle **platforms, uint32_t *count) {
    if (platforms ? !room : !count) return REFUSE("clGetPlatformIDs", INVALID_VALUE, NO_ROOM);
    bool found = is_offered();
    if (count) *count = found;
    if (platforms && found) *platforms = &clq_platform;
    return found ? SUCCESS : PLATFORM_NOT_FOUND;
}

EXPORT word clIcdGetPlatformIDsKHR(uint32_t room, const struct handle **platforms, uint32_t *count) {
    return list_for_loader(room, platforms, count);
}

word list_platforms(struct entry *entry, const word *args) {
    return list_for_loader(args[0], (const struct handle **)args[1], (uint32_t *)args[2]);
}

word describe_platform(struct entry *entry, const word *args) {
    static const uint64_t timer_nanoseconds = 1;
    static const uint32_t version = VERSION(3, 0);
    static const struct {
        uint32_t version;
        char name[64];
    } extensions[] = {{VERSION(1, 0), "cl_khr_icd"}};
#define ANSWER(name, value) {name, &value, sizeof value}
    static const struct {
        word name;
        const void *data;
        size_t size;
    } answers[] = {
        ANSWER(0x0900, "FULL_PROFILE"),
        ANSWER(0x0901, "OpenCL 3.0 clq " CLQ_VERSION),
        ANSWER(0x0902, "clq"), // the name
        ANSWER(0x0903, "clq"), // the vendor
        ANSWER(0x0904, "cl_khr_icd"),
        ANSWER(0x0905, timer_nanoseconds),
        ANSWER(0x0906, version),
        ANSWER(0x0907, extensions),
        ANSWER(0x0920, "CLQ"), // the suffix of its extensions' functions
    };
    if (!is_platform(args[0])) return REFUSE(entry->name, INVALID_PLATFORM, NOT_OURS);
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        if (answers[i].name != args[1]) continue;
        if (give_answer(answers[i].data, answers[i].size, args[2], args[3], args[4])) return SUCCESS;
        if (args[2]) return REFUSE(entry->name, INVALID_VALUE, "the answer has more bytes than param_value_size");
    }
    return INVALID_VALUE;
}

// A loader counts each platform's devices to sort them, so only the device itself starts Python.
word list_devices(struct entry *entry, const word *args) {
    word room = args[2], devices = args[3];
    uint32_t *count = (uint32_t *)args[4];
    if (!is_platform(args[0])) return REFUSE(entry->name, INVALID_PLATFORM, NOT_OURS);
    enum status status = clq_match_device(args[1]);
    if (status != INVALID_DEVICE_TYPE && (devices ? !room : !count)) return REFUSE(entry->name, INVALID_VALUE, NO_ROOM);
    if (status == SUCCESS && devices && forward(entry, args) != SUCCESS) status = DEVICE_NOT_FOUND;
    if (count) *count = status == SUCCESS;
    return status;
}

word find_function(struct entry *entry, const word *args) {
    extern word clGetPlatformInfo(word, uint32_t, word, word, word);
    extern word clGetKernelSubGroupInfoKHR(word, word, uint32_t, word, word, word, word, word);
    bool has_platform = entry->parameters[0] == PLATFORM;
    const char *name = (const char *)args[has_platform];
    if (!name || (has_platform && args[0] != (word)&clq_platform)) return 0;
    if (!strcmp(name, "clGetKernelSubGroupInfoKHR")) return (word)clGetKernelSubGroupInfoKHR;
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return (word)clIcdGetPlatformIDsKHR;
    return strcmp(name, "clGetPlatformInfo") ? 0 : (word)clGetPlatformInfo; // Loaders ask for it so.
}
