// A kernel writes out of bounds. The host hears of it once, and goes on.
#include "host.h"

static void on_error(const char *sentence, const void *more, size_t size, void *data) { printf("heard: %s\n", sentence); }

int main(int count, char **arguments) {
    set_up();
    context = MADE(clCreateContext(NULL, 1, &device, on_error, NULL, &code));
    queue = MADE(clCreateCommandQueue(context, device, 0, &code));
    handle kernel = kernel_of("kernel void k(global int *out, int at) {\n  out[at] = 7;\n}"), out = new_buffer(16), event;
    int values[4];
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, 4, &(int){4}));
    OK(launch(kernel, 1, &event));
    EXPECT(-14, clEnqueueReadBuffer(queue, out, 1, 0, 16, values, NO_EVENTS));
    puts("read");
    EXPECT(-5, ASK(int, clGetEventInfo, event, STATUS));
    OK(clFinish(queue));

    OK(launch(kernel, 1, NULL));
    EXPECT(-5, clFinish(queue));
    OK(clSetKernelArg(kernel, 1, 4, &(int){3}));
    OK(launch(kernel, 1, NULL));
    OK(clEnqueueReadBuffer(queue, out, 1, 0, 16, values, NO_EVENTS));
    EXPECT(7, values[3]);
    return count > 1 ? atoi(arguments[1]) : 0;
}
