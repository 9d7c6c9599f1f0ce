// The calls into a driver that every launch needs, many at a time and without the GIL. See stream.py.
#include <stddef.h>
#include <stdint.h>

enum { EXECUTION_STATUS = 0x11D3, QUEUED = 0x1280, START = 0x1282, END = 0x1283 };

struct {
    int (*clSetKernelArg)(void *kernel, unsigned index, size_t size, const void *value);
    int (*clEnqueueNDRangeKernel)(void *queue, void *kernel, unsigned dimensions, const size_t *offset,
                                  const size_t *size, const size_t *local_size, unsigned, const void *, void **event);
    int (*clFlush)(void *queue);
    int (*clWaitForEvents)(unsigned count, void *const *events);
    int (*clGetEventInfo)(void *event, unsigned what, size_t size, void *answer, size_t *);
    int (*clGetEventProfilingInfo)(void *event, unsigned what, size_t size, void *answer, size_t *);
    int (*clReleaseEvent)(void *event);
} clq_driver;

struct argument {
    uint64_t size, words;  // with no words, the value is NULL
    uint64_t value[];
};

// Its arguments follow.
struct launch {
    void *kernel;
    uint64_t argument_count;
    size_t size[3], local_size[3], offset[3], dimensions;  // a local size of zeros leaves it to the driver
};

// A command in the driver's queue. With no event, it only keeps a place in the order.
struct step {
    void *event;
    int64_t handed;  // by the host's clock; the same for all that were handed over together
};

struct outcome {
    int64_t status, started, ended;
};

struct clock {
    int64_t offset, handed, ended;
};

static int set_arguments(const struct launch *launch, const struct launch **next) {
    const struct argument *argument = (const void *)(launch + 1);
    for (unsigned i = 0; i < launch->argument_count; i++) {
        int status = clq_driver.clSetKernelArg(launch->kernel, i, argument->size, argument->words ? argument->value : NULL);
        if (status) return status;
        argument = (const void *)(argument->value + argument->words);
    }
    *next = (const void *)argument;
    return 0;
}

// Fills in a step for each launch, up to the first that the driver refuses. Returns that one's status.
int clq_launch(void *queue, const struct launch *launch, size_t count, int64_t now, struct step *steps, size_t *done) {
    for (const struct launch *next; *done < count; ++*done, launch = next) {
        steps[*done].handed = now;
        int status = set_arguments(launch, &next);
        if (!status)
            status = clq_driver.clEnqueueNDRangeKernel(queue, launch->kernel, launch->dimensions, launch->offset,
                                                       launch->size, *launch->local_size ? launch->local_size : NULL,
                                                       0, NULL, &steps[*done].event);
        if (status) return status;
    }
    return 0;
}

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t time_of(void *event, unsigned what) {
    int64_t time;
    return clq_driver.clGetEventProfilingInfo(event, what, sizeof time, &time, NULL) ? 0 : time;
}

static int status_of(void *event) {
    int status, problem = clq_driver.clGetEventInfo(event, EXECUTION_STATUS, sizeof status, &status, NULL);
    return problem ? problem : status;
}

// The device's times become the host's by when the first of those handed over together was queued on each.
static void take_times(struct clock *clock, const struct step *step, struct outcome *outcome) {
    if (step->handed != clock->handed) clock->offset = step->handed - time_of(step->event, QUEUED);
    clock->handed = step->handed;
    outcome->started = later(time_of(step->event, START) + clock->offset, later(step->handed, clock->ended));
    outcome->ended = clock->ended = later(time_of(step->event, END) + clock->offset, outcome->started);
}

// Waits for the first step. Lets go of it and of the next ones that are over, and returns their number.
int clq_collect(void *queue, const struct step *steps, size_t count, struct clock *clock, struct outcome *outcomes) {
    clq_driver.clFlush(queue);
    int problem = steps->event ? clq_driver.clWaitForEvents(1, &steps->event) : 0;
    for (size_t i = 0; i < count; i++) {
        void *event = steps[i].event;
        int status = event ? status_of(event) : 0;
        // A driver that has lost its device may leave the events as they were.
        if (status > 0 && (i || !(status = problem))) return i;
        outcomes[i] = (struct outcome){status};
        if (event && !status) take_times(clock, &steps[i], &outcomes[i]);
        if (event) clq_driver.clReleaseEvent(event);
    }
    return count;
}
