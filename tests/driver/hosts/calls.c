// The rules of the API, a function for each topic. The test reads the sentences that the mistakes get.
#include "host.h"

#include <semaphore.h>

static sem_t called;
static void on_destroyed(handle object, void *data) { *(handle *)data = object, sem_post(&called); }
static void on_event(handle event, int status, void *data) { *(int *)data = status, sem_post(&called); }
static int status_of(handle event) { return ASK(int, clGetEventInfo, event, STATUS); }

static void probes(void) {
    char text[4];
    EXPECT(-1, clGetDeviceIDs(platform, 8, 1, &(handle){0}, NULL));
    REFUSED(-1, clCreateContextFromType(NULL, 8, NULL, NULL, &code));
    EXPECT(-30, clGetDeviceInfo(device, 0x4000, sizeof text, text, NULL));
    EXPECT(-30, clGetDeviceInfo(device, 0x102B, 0, text, NULL));
}

static void bad_handles(void) {
    handle buffer = new_buffer(4), event = NULL, foreign = &event;
    int word;
    EXPECT(-36, clFinish(NULL));
    EXPECT(-36, clFinish(buffer));
    EXPECT(-38, clEnqueueReadBuffer(queue, (handle)0x1234, 1, 0, 4, &word, 0, NULL, &event));
    EXPECT(-38, clEnqueueReadBuffer(queue, (char *)buffer + 8, 1, 0, 4, &word, 0, NULL, &event));
    EXPECT(-57, clEnqueueReadBuffer(queue, buffer, 1, 0, 4, &word, 1, &foreign, &event));
    EXPECT(-57, clEnqueueReadBuffer(queue, buffer, 1, 0, 4, &word, 1, NULL, &event));
    EXPECT(-30, clEnqueueReadBuffer(queue, buffer, 1, 0, 4, NULL, 0, NULL, &event));
    EXPECT(-30, clEnqueueReadBuffer(queue, buffer, 1, -1, 2, &word, 0, NULL, &event));
    EXPECT(NULL, event);
    OK(clReleaseMemObject(buffer));
    for (int i = 0; i < 3; i++) EXPECT(-38, clReleaseMemObject(buffer));
}

static void lifetimes(void) {
    handle gone = NULL, own = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &code));
    handle its_queue = MADE(clCreateCommandQueue(own, device, 0, &code));
    OK(clSetContextDestructorCallback(own, on_destroyed, &gone));
    EXPECT(-34, clEnqueueFillBuffer(its_queue, new_buffer(4), "x", 1, 0, 4, NO_EVENTS));
    handle of_another = MADE(clCreateUserEvent(context, &code));
    EXPECT(-34, clEnqueueMarkerWithWaitList(its_queue, 1, &of_another, NULL));
    OK(clReleaseEvent(of_another));
    EXPECT(-58, clReleaseEvent(of_another));
    OK(clReleaseContext(own));
    OK(clRetainContext(ASK(handle, clGetCommandQueueInfo, its_queue, 0x1090)));
    OK(clReleaseCommandQueue(its_queue));
    EXPECT(NULL, gone);
    OK(clReleaseContext(own));
    sem_wait(&called);
    EXPECT(own, gone);

    // A buffer outlasts its commands, and only they.
    int host[2] = {};
    handle buffer = MADE(clCreateBuffer(context, USE_HOST_PTR, sizeof host, host, &code));
    handle gate = MADE(clCreateUserEvent(context, &code));
    OK(clSetMemObjectDestructorCallback(buffer, on_destroyed, &gone));
    OK(clEnqueueFillBuffer(queue, buffer, &(int){7}, 4, 0, sizeof host, 1, &gate, NULL));
    OK(clReleaseMemObject(buffer));
    EXPECT(own, gone);
    OK(clSetUserEventStatus(gate, 0));
    sem_wait(&called);
    EXPECT(buffer, gone);
    OK(clFinish(queue));
}

static void arguments(void) {
    handle kernel = kernel_of("kernel void k(global int *out, local int *t, int3 v) {\n"
                              "  local int own[5]; own[v.x] = v.y; t[1] = v.z; *out = own[0] + t[1]; }");
    handle out = new_buffer(4);
    int v[4] = {0, 20, 3}, sum;
    EXPECT(-49, clSetKernelArg(kernel, 3, 4, v));
    EXPECT(-50, clSetKernelArg(kernel, 1, 8, v));
    EXPECT(-51, clSetKernelArg(kernel, 2, 12, v));
    EXPECT(-38, clSetKernelArg(kernel, 0, sizeof queue, &queue));
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, 1ull << 40, NULL));
    EXPECT(-52, launch(kernel, 1, NULL));
    OK(clSetKernelArg(kernel, 2, 16, v));
    EXPECT(-5, launch(kernel, 1, NULL));
    OK(clSetKernelArg(kernel, 1, 8, NULL));
    EXPECT(28, ASK(uint64_t, clGetKernelWorkGroupInfo, kernel, NULL, 0x11B2));
    EXPECT(-53, clEnqueueNDRangeKernel(queue, kernel, 4, NULL, (size_t[]){1, 1, 1, 1}, NULL, NO_EVENTS));
    EXPECT(-54, clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){10}, &(size_t){4}, NO_EVENTS));
    handle clone = MADE(clCloneKernel(kernel, &code));
    OK(clSetKernelArg(kernel, 2, 16, (int[4]){}));
    OK(launch(clone, 1, NULL));
    OK(clEnqueueReadBuffer(queue, out, 1, 0, 4, &sum, NO_EVENTS));
    EXPECT(23, sum);
    handle brief = new_buffer(4);
    OK(clSetKernelArg(kernel, 0, sizeof brief, &brief));
    OK(clReleaseMemObject(brief));
    EXPECT(-52, launch(kernel, 1, NULL));
}

static void memory(void) {
    unsigned char host[512];
    for (int i = 0; i < 512; i++) host[i] = i / 2;
    handle whole = MADE(clCreateBuffer(context, USE_HOST_PTR, sizeof host, host, &code));
    REFUSED(-13, clCreateSubBuffer(whole, 0, 0x1220, (size_t[]){4, 4}, &code));
    REFUSED(-37, clCreateBuffer(context, 0, 4, host, &code));
    handle part = MADE(clCreateSubBuffer(whole, 0, 0x1220, (size_t[]){128, 256}, &code));
    EXPECT(-8, clEnqueueCopyBuffer(queue, whole, part, 100, 0, 29, NO_EVENTS));
    OK(clEnqueueCopyBuffer(queue, whole, part, 100, 0, 28, NO_EVENTS));
    // Rectangles side by side share their range of bytes, but no byte.
    size_t left[3] = {}, right[3] = {4};
    EXPECT(-8, clEnqueueCopyBufferRect(queue, whole, whole, left, right, (size_t[]){5, 3, 1}, 16, 0, 16, 0, NO_EVENTS));
    OK(clEnqueueCopyBufferRect(queue, whole, whole, left, right, (size_t[]){4, 3, 1}, 16, 0, 16, 0, NO_EVENTS));
    unsigned char *mapped = MADE(clEnqueueMapBuffer(queue, whole, 1, 3, 2, 200, NO_EVENTS, &code));
    EXPECT(host + 2, mapped);
    EXPECT(50, host[128]);
    EXPECT(16, host[36]);
    host[129] = 255;
    EXPECT(-30, clEnqueueUnmapMemObject(queue, whole, host, NO_EVENTS));
    OK(clEnqueueUnmapMemObject(queue, whole, mapped, NO_EVENTS));
    unsigned char byte;
    OK(clEnqueueReadBuffer(queue, part, 1, 1, 1, &byte, NO_EVENTS));
    EXPECT(255, byte);
    // A write from the buffer's own memory brings in what the host has put there, even after a read of another part.
    OK(clEnqueueCopyBuffer(queue, whole, whole, 128, 256, 2, NO_EVENTS));
    OK(clFinish(queue));
    host[3] = 77;
    OK(clEnqueueReadBuffer(queue, whole, 1, 257, 1, host + 257, NO_EVENTS));
    OK(clEnqueueWriteBuffer(queue, whole, 1, 3, 1, host + 3, NO_EVENTS));
    OK(clEnqueueReadBuffer(queue, whole, 1, 3, 1, &byte, NO_EVENTS));
    EXPECT(77, byte);
    EXPECT(255, host[257]);
    // Once the commands are done and the buffer is released, its memory is the host's to reuse.
    OK(clEnqueueCopyBuffer(queue, whole, whole, 0, 256, 256, NO_EVENTS));
    OK(clEnqueueReadBuffer(queue, part, 1, 1, 1, &byte, NO_EVENTS));
    OK(clReleaseMemObject(part));
    OK(clReleaseMemObject(whole));
    memset(host, 9, sizeof host);
    OK(clFinish(queue));
    EXPECT(9, host[300]);
    handle hidden = MADE(clCreateBuffer(context, HOST_NO_ACCESS, 4, NULL, &code));
    EXPECT(-59, clEnqueueReadBuffer(queue, hidden, 1, 0, 1, &byte, NO_EVENTS));
}

static void headers(void) {
    handle included[] = {from_source("#define ONE 1"), from_source("#include \"../one.h\"\nfloat two();")};
    const char *names[] = {"one.h", "sub folder/two.h"};
    handle parts[] = {from_source("#include \"sub folder/two.h\"\nkernel void k(global float *x) { *x = ONE + two(); }"),
                      from_source("float two() { return 2; }")};
    EXPECT(-66, clCompileProgram(parts[0], 0, NULL, "-bad", 0, NULL, NULL, NULL, NULL));
    EXPECT(-15, clCompileProgram(parts[0], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    for (int i = 0; i < 2; i++) OK(clCompileProgram(parts[i], 0, NULL, NULL, 2, included, names, NULL, NULL));
    int status;
    handle failed = clLinkProgram(context, 0, NULL, NULL, 1, parts, NULL, NULL, &status);
    EXPECT(-17, status);
    EXPECT(1, strstr(log_of(failed), "two") != NULL);
    EXPECT(3, result_of(MADE(clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, &code)), "k"));
}

static void ask_status(handle event, int status, void *data) { on_event(event, status_of(event), data); }

static void a_callback_keeps_its_released_event(void) {
    handle gate = MADE(clCreateUserEvent(context, &code)), marker;
    int heard = 1;
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &marker));
    OK(clSetEventCallback(marker, 0, ask_status, &heard));
    OK(clReleaseEvent(marker));
    OK(clSetUserEventStatus(gate, 0));
    sem_wait(&called);
    EXPECT(0, heard);
}

static void events(void) {
    handle timed = MADE(clCreateCommandQueue(context, device, OUT_OF_ORDER | PROFILING, &code));
    handle gate = MADE(clCreateUserEvent(context, &code)), buffer = new_buffer(4), held, free;
    OK(clEnqueueFillBuffer(timed, buffer, "a", 1, 0, 2, 1, &gate, &held));
    OK(clEnqueueFillBuffer(timed, buffer, "b", 1, 2, 2, 0, NULL, &free));
    OK(clWaitForEvents(1, &free));
    EXPECT(1, status_of(held) > 0);
    for (uint stage = 0x1280; stage < 0x1284; stage++)
        EXPECT(1, ASK(uint64_t, clGetEventProfilingInfo, free, stage) <= ASK(uint64_t, clGetEventProfilingInfo, free, stage + 1));
    int heard = 0;
    OK(clSetEventCallback(held, 0, on_event, &heard));
    OK(clSetUserEventStatus(gate, -1234));
    EXPECT(-59, clSetUserEventStatus(gate, 0));
    sem_wait(&called);
    EXPECT(-14, heard);
    EXPECT(-1234, status_of(gate));
    EXPECT(-14, clWaitForEvents(1, &held));
    OK(clFinish(timed));

    // A queue that is behind a user event takes any number of commands.
    gate = MADE(clCreateUserEvent(context, &code));
    for (int i = 0; i < 3000; i++) OK(clEnqueueFillBuffer(queue, buffer, &i, 4, 0, 4, !i, i ? NULL : &gate, NULL));
    OK(clSetUserEventStatus(gate, 0));
    OK(clEnqueueReadBuffer(queue, buffer, 1, 0, 4, &heard, NO_EVENTS));
    EXPECT(2999, heard);
}

int main(void) {
    sem_init(&called, 0, 0);
    set_up();
    probes();
    fputs("probed\n", stderr);
    bad_handles(), lifetimes(), arguments(), memory(), headers(), events(), a_callback_keeps_its_released_event();
}
