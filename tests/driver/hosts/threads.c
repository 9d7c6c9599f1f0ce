// Eight threads at a time make and release events, and a tenth as many buffers. Prints the growth in bytes.
#include "host.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 10 };
static handle original;
static long buffers_each;

static void *work(void *unused) {
    handle own = MADE(clCreateCommandQueue(context, device, 0, &code)), kernel = MADE(clCloneKernel(original, &code));
    for (int i = 0; i < buffers_each; i++) {
        handle buffer = new_buffer(256), events[10];
        int result;
        OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        OK(clEnqueueFillBuffer(own, buffer, &i, 4, 0, 256, 0, NULL, events));
        for (int n = 1; n < 9; n++) OK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &(size_t){64}, NULL, 0, NULL, events + n));
        OK(clEnqueueReadBuffer(own, buffer, 1, 252, 4, &result, 0, NULL, events + 9));
        EXPECT(i + 8, result);
        for (int n = 0; n < 10; n++) OK(clReleaseEvent(events[n]));
        OK(clReleaseMemObject(buffer));
    }
    OK(clReleaseKernel(kernel));
    OK(clReleaseCommandQueue(own));
    return NULL;
}

static long resident_after(int rounds) {
    pthread_t threads[THREADS];
    while (rounds--) {
        for (int i = 0; i < THREADS; i++) OK(pthread_create(&threads[i], NULL, work, NULL));
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
    long pages;
    FILE *status = fopen("/proc/self/statm", "r");
    EXPECT(1, fscanf(status, "%*d %ld", &pages));
    return pages * getpagesize();
}

int main(int count, char **arguments) {
    buffers_each = atol(arguments[1]) / 10 / THREADS / ROUNDS;
    set_up();
    original = kernel_of("kernel void k(global int *x) { x[get_global_id(0)]++; }");
    long before = resident_after(1);
    printf("%ld\n", resident_after(ROUNDS) - before);
}
