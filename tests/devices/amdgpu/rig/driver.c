// A mock of the amdgpu kernel driver, preloaded under the unmodified ROCm runtime. It hands out memory,
// events and queues; processor.py is the GPU. $MOCK_TOPOLOGY is the folder that stands in for sysfs.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"
enum { GPU_ID = 4242, MAX_ALLOCATIONS = 4096, MAX_EVENTS = 4096, MAX_QUEUES = 64, DOORBELL_BYTES = 8192 };
static const uint64_t VRAM_BYTES = 1ull << 30, FIRST_OFFSET = 1 << 20;

struct allocation { uint64_t address, size, host, mapped, offset, flags; };
struct queue { uint64_t ring, size, read_index, doorbell, serial; };
struct event { int used, type, auto_reset, set; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t event_set = PTHREAD_COND_INITIALIZER;
static int driver = -1, memory = -1;
static uint64_t next_offset = FIRST_OFFSET, vram_used, fault_address, queues_made, *doorbells;
static struct allocation allocations[MAX_ALLOCATIONS];
static struct event events[MAX_EVENTS];
struct queue mock_queues[MAX_QUEUES];
// The processor holds this while it works on a queue, so that the queue is not freed under it.
pthread_mutex_t mock_running = PTHREAD_MUTEX_INITIALIZER;

// Files.

static const char *redirect(const char *path, char *buffer) {
    if (strncmp(path, TOPOLOGY, strlen(TOPOLOGY))) return path;
    snprintf(buffer, 4096, "%s%s", getenv("MOCK_TOPOLOGY"), path + strlen(TOPOLOGY));
    return buffer;
}

FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(redirect(path, (char[4096]){0}), mode); }
DIR *opendir(const char *path) { return REAL(opendir)(redirect(path, (char[4096]){0})); }

// Both device files are one sparse file, in which each allocation has its own offset.
static int open_device(void) {
    if (memory < 0 && ftruncate(memory = memfd_create("gpu", MFD_CLOEXEC), 1ull << 44)) abort();
    return fcntl(memory, F_DUPFD_CLOEXEC, 0);
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strcmp(path, "/dev/kfd")) return driver = open_device();
    return strcmp(path, "/dev/dri/renderD128") ? REAL(open)(path, flags, mode) : open_device();
}

int drmOpenRender(int minor) { return open_device(); }
int drmClose(int file) { return close(file); }
int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **device) { return *device = &memory, 0; }
int amdgpu_device_deinitialize(void *device) { return 0; }
int amdgpu_device_get_fd(void *device) { return memory; }
int amdgpu_query_gpu_info(void *device, void *info) { return 0; }
const char *amdgpu_get_marketing_name(void *device) { return "Mock Radeon"; }

// Memory.

static int allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
    struct allocation *new = allocations + 1;
    while (new->size) if (++new == allocations + MAX_ALLOCATIONS) return ENOMEM;
    if (args->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) {
        if (vram_used + args->size > VRAM_BYTES) return ENOMEM;
        vram_used += args->size;
    }
    *new = (struct allocation){args->va_addr, args->size, args->mmap_offset, .flags = args->flags};
    if (!(args->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)) {
        // Doorbells are at offset 0. The GPU has a mapping of its own, so the host's may forbid access.
        if (!(args->flags & KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL)) new->offset = next_offset, next_offset += args->size;
        new->host = (uint64_t)mmap(NULL, args->size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, new->offset);
        args->mmap_offset = new->offset;
    }
    args->handle = new - allocations;
    return 0;
}

static int release(struct allocation *old) {
    if (old->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) vram_used -= old->size;
    if (old->offset) fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, old->offset, old->size);
    *old = (struct allocation){0};
    return 0;
}

// The GPU's page table.
int mock_translate(uint64_t address, struct allocation *found) {
    pthread_mutex_lock(&lock);
    struct allocation *each = allocations;
    while (each < allocations + MAX_ALLOCATIONS && !(each->mapped && address - each->address < each->size)) each++;
    int mapped = each < allocations + MAX_ALLOCATIONS;
    if (mapped) *found = *each;
    pthread_mutex_unlock(&lock);
    return mapped;
}

uint64_t mock_vram_used(void) { return vram_used; }

// Events.

static int create_event(struct kfd_ioctl_create_event_args *args) {
    int id = 1;
    while (events[id].used) if (++id == MAX_EVENTS) return ENOMEM;
    events[id] = (struct event){1, args->event_type, args->auto_reset};
    args->event_id = args->event_slot_index = args->event_trigger_data = id;
    args->event_page_offset = FIRST_OFFSET;  // without one, signals get no mailbox
    return 0;
}

static int set_event(uint32_t id) {
    events[id].set = 1;
    return pthread_cond_broadcast(&event_set);
}

void mock_interrupt(uint32_t id) {
    pthread_mutex_lock(&lock);
    set_event(id);
    pthread_mutex_unlock(&lock);
}

void mock_page_fault(uint64_t address) {
    fault_address = address;
    for (int id = 0; id < MAX_EVENTS; id++)
        if (events[id].used && events[id].type == KFD_IOC_EVENT_MEMORY) mock_interrupt(id);
}

static int take_events(struct kfd_ioctl_wait_events_args *args) {
    struct kfd_event_data *wanted = (struct kfd_event_data *)args->events_ptr;
    uint32_t ready = 0;
    for (uint32_t n = 0; n < args->num_events; n++) ready += events[wanted[n].event_id].set;
    if (!ready || (args->wait_for_all && ready < args->num_events)) return 0;
    for (uint32_t n = 0; n < args->num_events; n++) {
        struct event *event = events + wanted[n].event_id;
        if (event->set && event->type == KFD_IOC_EVENT_MEMORY)
            wanted[n].memory_exception_data = (struct kfd_hsa_memory_exception_data){
                .failure.NotPresent = 1, .va = fault_address, .gpu_id = GPU_ID};
        event->set &= !event->auto_reset;
    }
    return 1;
}

static int wait_for_events(struct kfd_ioctl_wait_events_args *args) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    uint64_t nanoseconds = deadline.tv_nsec + args->timeout * 1000000ull;
    deadline = (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    args->wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
    while (!take_events(args))
        if (pthread_cond_timedwait(&event_set, &lock, &deadline))
            return args->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT, 0;
    return 0;
}

// Queues.

static int create_queue(struct kfd_ioctl_create_queue_args *args) {
    int id = 0;
    while (mock_queues[id].serial) if (++id == MAX_QUEUES) return ENOMEM;
    if (args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) return EINVAL;
    if (!doorbells) doorbells = mmap(NULL, DOORBELL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    doorbells[id] = -1;
    mock_queues[id] = (struct queue){args->ring_base_address, args->ring_size, args->read_pointer_address,
                                     (uint64_t)(doorbells + id)};
    __atomic_store_n(&mock_queues[id].serial, ++queues_made, __ATOMIC_RELEASE);
    args->queue_id = id;
    args->doorbell_offset = 8 * id;
    return 0;
}

static int destroy_queue(uint32_t id) {
    mock_queues[id].serial = 0;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&mock_running);
    pthread_mutex_unlock(&mock_running);
    return pthread_mutex_lock(&lock);
}

// Requests.

static int apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
    *(struct kfd_process_device_apertures *)args->kfd_process_device_apertures_ptr =
        (struct kfd_process_device_apertures){
            .lds_base = 1ull << 60, .lds_limit = (1ull << 60) + 0xffffffff,
            .scratch_base = 2ull << 60, .scratch_limit = (2ull << 60) + 0xffffffff,
            .gpuvm_base = 1 << 24, .gpuvm_limit = (1ull << 47) - 1, .gpu_id = GPU_ID};
    args->num_of_nodes = 1;
    return 0;
}

#define ARGS(name) ((struct kfd_ioctl_##name##_args *)args)
#define IS(name) _IOC_NR(AMDKFD_IOC_##name)

static int serve(int request, void *args) {
    switch (request) {
    case IS(GET_VERSION): return *ARGS(get_version) = (struct kfd_ioctl_get_version_args){1, 11}, 0;
    case IS(GET_PROCESS_APERTURES_NEW): return apertures(args);
    case IS(GET_CLOCK_COUNTERS): return ARGS(get_clock_counters)->system_clock_freq = 1000000000, 0;
    case IS(AVAILABLE_MEMORY): return ARGS(get_available_memory)->available = VRAM_BYTES - vram_used, 0;
    case IS(SET_XNACK_MODE): return ARGS(set_xnack_mode)->xnack_enabled = 0;
    case IS(ALLOC_MEMORY_OF_GPU): return allocate(args);
    case IS(FREE_MEMORY_OF_GPU): return release(allocations + ARGS(free_memory_of_gpu)->handle);
    case IS(MAP_MEMORY_TO_GPU):
    case IS(UNMAP_MEMORY_FROM_GPU):
        allocations[ARGS(map_memory_to_gpu)->handle].mapped = request == IS(MAP_MEMORY_TO_GPU);
        return ARGS(map_memory_to_gpu)->n_success = ARGS(map_memory_to_gpu)->n_devices, 0;
    case IS(CREATE_EVENT): return create_event(args);
    case IS(SET_EVENT): return set_event(ARGS(set_event)->event_id);
    case IS(RESET_EVENT): return events[ARGS(reset_event)->event_id].set = 0;
    case IS(DESTROY_EVENT): return events[ARGS(destroy_event)->event_id].used = 0;
    case IS(WAIT_EVENTS): return wait_for_events(args);
    case IS(CREATE_QUEUE): return create_queue(args);
    case IS(DESTROY_QUEUE): return destroy_queue(ARGS(destroy_queue)->queue_id);
    case IS(UPDATE_QUEUE):
    case IS(ACQUIRE_VM):
    case IS(SET_MEMORY_POLICY):
    case IS(SET_SCRATCH_BACKING_VA):
    case IS(SET_TRAP_HANDLER): return 0;
    default: return EINVAL;
    }
}

int ioctl(int file, unsigned long request, void *args) {
    if (file != driver) return REAL(ioctl)(file, request, args);
    pthread_mutex_lock(&lock);
    int error = serve(_IOC_NR(request), args);
    pthread_mutex_unlock(&lock);
    return error ? (errno = error, -1) : 0;
}
