// What the tests' programs need of the OpenCL API, and a few helpers. All handles have one type here.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *handle;
typedef uint32_t uint;
typedef struct { uint order, type; } image_format;
typedef struct {
    uint type;
    size_t width, height, depth, layers, row_pitch, slice_pitch;
    uint mip_levels, samples;
    handle buffer;
} image_description;

#define INFO uint name, size_t size, void *value, size_t *size_out
#define WAITS uint wait_count, const handle *wait_list, handle *event
#define NO_EVENTS 0, NULL, NULL

int clGetPlatformIDs(uint, handle *, uint *), clGetPlatformInfo(handle, INFO);
int clGetDeviceIDs(handle, uint64_t, uint, handle *, uint *), clGetDeviceInfo(handle, INFO);
handle clCreateContext(const intptr_t *, uint, const handle *, void *, void *, int *);
handle clCreateContextFromType(const intptr_t *, uint64_t, void *, void *, int *);
int clRetainContext(handle), clReleaseContext(handle), clGetContextInfo(handle, INFO);
int clSetContextDestructorCallback(handle, void *, void *);
handle clCreateCommandQueue(handle, handle, uint64_t, int *);
int clReleaseCommandQueue(handle), clGetCommandQueueInfo(handle, INFO), clFinish(handle);
handle clCreateBuffer(handle, uint64_t, size_t, void *, int *);
handle clCreateSubBuffer(handle, uint64_t, uint, const void *, int *);
handle clCreateImage(handle, uint64_t, const image_format *, const image_description *, void *, int *);
int clReleaseMemObject(handle), clGetMemObjectInfo(handle, INFO);
int clSetMemObjectDestructorCallback(handle, void *, void *);
handle clCreateProgramWithSource(handle, uint, const char **, const size_t *, int *);
handle clCreateProgramWithBinary(handle, uint, const handle *, const size_t *, void *, int *, int *);
int clBuildProgram(handle, uint, const handle *, const char *, void *, void *), clReleaseProgram(handle);
int clCompileProgram(handle, uint, const handle *, const char *, uint, const handle *, const char **, void *, void *);
handle clLinkProgram(handle, uint, const handle *, const char *, uint, const handle *, void *, void *, int *);
int clGetProgramInfo(handle, INFO), clGetProgramBuildInfo(handle, handle, INFO);
handle clCreateKernel(handle, const char *, int *), clCloneKernel(handle, int *);
int clCreateKernelsInProgram(handle, uint, handle *, uint *), clReleaseKernel(handle);
int clSetKernelArg(handle, uint, size_t, const void *), clGetKernelArgInfo(handle, uint, INFO);
int clGetKernelWorkGroupInfo(handle, handle, INFO);
handle clCreateUserEvent(handle, int *);
int clSetUserEventStatus(handle, int), clSetEventCallback(handle, int, void *, void *);
int clWaitForEvents(uint, const handle *), clReleaseEvent(handle);
int clGetEventInfo(handle, INFO), clGetEventProfilingInfo(handle, INFO);
int clEnqueueNDRangeKernel(handle, handle, uint, const size_t *, const size_t *, const size_t *, WAITS);
int clEnqueueReadBuffer(handle, handle, uint, size_t, size_t, void *, WAITS);
int clEnqueueWriteBuffer(handle, handle, uint, size_t, size_t, const void *, WAITS);
int clEnqueueCopyBuffer(handle, handle, handle, size_t, size_t, size_t, WAITS);
int clEnqueueFillBuffer(handle, handle, const void *, size_t, size_t, size_t, WAITS);
int clEnqueueCopyBufferRect(handle, handle, handle, const size_t *, const size_t *, const size_t *, size_t, size_t,
                            size_t, size_t, WAITS);
int clEnqueueFillImage(handle, handle, const void *, const size_t *, const size_t *, WAITS);
int clEnqueueReadImage(handle, handle, uint, const size_t *, const size_t *, size_t, size_t, void *, WAITS);
void *clEnqueueMapBuffer(handle, handle, uint, uint64_t, size_t, size_t, WAITS, int *);
int clEnqueueUnmapMemObject(handle, handle, void *, WAITS), clEnqueueMarkerWithWaitList(handle, WAITS);

enum { CPU = 2, GPU = 4, OUT_OF_ORDER = 1, PROFILING = 2 };
enum { READ_ONLY = 4, USE_HOST_PTR = 8, COPY_HOST_PTR = 32, HOST_NO_ACCESS = 512 };
enum { BINARY_SIZES = 0x1165, BINARIES = 0x1166, BUILD_STATUS = 0x1181, BUILD_LOG = 0x1183, STATUS = 0x11D3 };
static const uint64_t ALL_TYPES = 0xFFFFFFFF;

static void expect(long wanted, long found, const char *what, int line) {
    if (found == wanted) return;
    fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, what, found, wanted);
    exit(1);
}

#define EXPECT(wanted, value) expect((long)(wanted), (long)(value), #value, __LINE__)
#define OK(call) EXPECT(0, call)
// For a call whose last argument is `&code`.
#define MADE(call) ({ int code = 1; handle made = call; expect(0, code, #call, __LINE__); made; })
#define REFUSED(wanted, call) ({ int code = 1; EXPECT(NULL, call); expect(wanted, code, #call, __LINE__); })
#define ASK(type, query, ...) ({ type answer; OK(query(__VA_ARGS__, sizeof answer, &answer, NULL)); answer; })

static handle platform, device, context, queue;

static void set_up(void) {
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, ALL_TYPES, 1, &device, NULL));
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &code));
    queue = MADE(clCreateCommandQueue(context, device, 0, &code));
}

static handle from_source(const char *source) { return MADE(clCreateProgramWithSource(context, 1, &source, NULL, &code)); }

static handle kernel_of(const char *source) {
    handle program = from_source(source);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    handle kernel = MADE(clCreateKernel(program, "k", &code));
    OK(clReleaseProgram(program));
    return kernel;
}

static handle new_buffer(size_t size) { return MADE(clCreateBuffer(context, 0, size, NULL, &code)); }

static int launch(handle kernel, size_t size, handle *event) {
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, event);
}

// Of a kernel whose only parameter is where it writes one float.
static float result_of(handle program, const char *name) {
    handle kernel = MADE(clCreateKernel(program, name, &code)), out = new_buffer(4);
    float result;
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(launch(kernel, 1, NULL));
    OK(clEnqueueReadBuffer(queue, out, 1, 0, 4, &result, NO_EVENTS));
    return result;
}

static const char *log_of(handle program) {
    static char log[1 << 16];
    OK(clGetProgramBuildInfo(program, device, BUILD_LOG, sizeof log, log, NULL));
    return log;
}

static handle from_binary_of(handle program) {
    size_t size = ASK(size_t, clGetProgramInfo, program, BINARY_SIZES);
    char *binary = malloc(size);
    OK(clGetProgramInfo(program, BINARIES, sizeof binary, &binary, NULL));
    return MADE(clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &code));
}

#define PI_SOURCE "kernel void pi(global float *out) { *out = M_PI_F; }"
