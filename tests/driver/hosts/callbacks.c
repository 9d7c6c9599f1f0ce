// Each callback enqueues a command, and sets the next callback when that is complete already.
#include "host.h"

#include <semaphore.h>
#include <unistd.h>

static sem_t ended;
static _Atomic int heard;

static void step(handle done, int status, intptr_t left) {
    if (done) OK(clReleaseEvent(done));
    if (!left) return (void)sem_post(&ended);
    handle event = MADE(clCreateUserEvent(context, &code));
    OK(clEnqueueMarkerWithWaitList(queue, 1, &event, NULL));
    OK(clSetUserEventStatus(event, 0));
    OK(clSetEventCallback(event, 0, step, (void *)(left - 1)));
}

static void hear_slowly(const char *sentence, const void *more, size_t size, void *data) { usleep(20000), heard++; }

int main(void) {
    set_up();
    sem_init(&ended, 0, 0);
    step(NULL, 0, 1000);
    OK(sem_wait(&ended));

    // A wait that fails returns after the fault's sentence and its own.
    context = MADE(clCreateContext(NULL, 1, &device, hear_slowly, NULL, &code));
    queue = MADE(clCreateCommandQueue(context, device, 0, &code));
    handle kernel = kernel_of("kernel void k(global int *x) { x[1] = 0; }"), x = new_buffer(4), event;
    OK(clSetKernelArg(kernel, 0, sizeof x, &x));
    OK(launch(kernel, 1, &event));
    EXPECT(-14, clWaitForEvents(1, &event));
    EXPECT(2, heard);
}
