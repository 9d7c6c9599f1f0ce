// What hosts do around their OpenCL calls. The argument chooses one.
#define _GNU_SOURCE
#include "host.h"

#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

static void compute(void) {
    handle program = from_source("kernel void k(global float *x) { printf(\"%.1f\\n\", 1.5f); *x = 1e-40f + *x / 3; }");
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    result_of(program, "k");
}

static void listing(void) {
    char name[16];
    uint count;
    int status = clGetPlatformIDs(1, &platform, &count);
    if (status) exit(printf("%d %u\n", status, count) < 0);
    OK(clGetPlatformInfo(platform, 0x0902, sizeof name, name, NULL));
    printf("%s %d %d %s\n", name, clGetDeviceIDs(platform, CPU, 0, NULL, &count), clGetDeviceIDs(platform, GPU, 0, NULL, &count),
           dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? "with Python" : "without Python");
}

static void *on_small_stack(void *unused) {
    set_up();
    printf("before\n");
    compute();
    printf("after\n");
    return NULL;
}

// The colour is converted in the calling thread.
static void fill_a_pixel(void) {
    enum { RGBA = 0x10B5, UNORM_INT8 = 0x10D2, IMAGE_2D = 0x10F1 };
    const size_t origin[3] = {0}, region[] = {1, 1, 1};
    const float colour[] = {0.25f / 255, __builtin_nanf(""), 1e38f, 100.25f / 255};
    uint pixel;
    handle image = MADE(clCreateImage(context, 0, &(image_format){RGBA, UNORM_INT8}, &(image_description){IMAGE_2D, 1, 1}, NULL, &code));
    OK(clEnqueueFillImage(queue, image, colour, origin, region, NO_EVENTS));
    OK(clEnqueueReadImage(queue, image, 1, origin, region, 0, 0, &pixel, NO_EVENTS));
    EXPECT(100 << 24 | 255 << 16, pixel);
}

// The first calls come from a thread with a small stack, in a floating-point mode that traps.
static void settings(void) {
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    fesetround(FE_UPWARD);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    OK(pthread_attr_setstacksize(&attributes, 140 << 10));
    OK(pthread_create(&thread, &attributes, on_small_stack, NULL));
    pthread_join(thread, NULL);
    compute();
    fill_a_pixel();
    EXPECT(FE_UPWARD, fegetround());
    EXPECT(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW, fegetexcept());
    OK(strcmp(setlocale(LC_ALL, NULL), "C"));
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigset_t blocked;
        sigaction(number, NULL, &action), pthread_sigmask(SIG_BLOCK, NULL, &blocked);
        EXPECT(1, action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
        EXPECT(0, sigismember(&blocked, number));
    }
    // None of clq's threads takes a signal that the host waits for.
    sigset_t awaited;
    sigemptyset(&awaited), sigaddset(&awaited, SIGUSR1), pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    kill(getpid(), SIGUSR1);
    usleep(20000);
    EXPECT(SIGUSR1, sigwaitinfo(&awaited, NULL));
}

static void forking(void) {
    set_up();
    compute();
    if (!fork()) {
        EXPECT(-5, clFinish(queue));
        OK(clReleaseCommandQueue(queue));
        set_up();
        compute();
        exit(0);
    }
    int status;
    wait(&status);
    OK(status);
    compute();
}

static void wide_output(void) {
    set_up();
    wprintf(L"before\n");
    compute();
    wprintf(L"after\n");
}

static void wrong_listing(void) {
    char name[2];
    uint count;
    OK(clGetPlatformIDs(1, &platform, NULL));
    EXPECT(-30, clGetPlatformInfo(platform, 0x0902, 0, name, NULL));
    for (int i = 0; i < 2; i++) {
        EXPECT(-30, clGetPlatformInfo(platform, 0x0902, sizeof name, name, NULL));
        EXPECT(-30, clGetDeviceIDs(platform, CPU, 0, &device, &count));
    }
}

static handle timed;
static volatile sig_atomic_t is_signalled;

static void release_late(void) {
    // A signal may also land while the call runs, and not while it waits. Then clq can only refuse.
    if (is_signalled && clGetCommandQueueInfo(queue, 0x1091, 0, NULL, NULL) == -5) {
        puts("refused");
        return;
    }
    EXPECT(device, ASK(handle, clGetCommandQueueInfo, queue, 0x1091));
    EXPECT(1, ASK(uint64_t, clGetEventProfilingInfo, timed, 0x1283) > 0);
    OK(clFinish(queue));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
    puts("released");
}

static void leave(int number) { is_signalled = 1, exit(0); }

// With an endless kernel in flight, or still being built, and a destructor that runs after clq has stopped.
static void exiting(const char *how, int microseconds) {
    atexit(release_late);
    set_up();
    OK(clEnqueueMarkerWithWaitList(MADE(clCreateCommandQueue(context, device, PROFILING, &code)), 0, NULL, &timed));
    OK(clWaitForEvents(1, &timed));
    handle kernel = kernel_of("kernel void k(volatile global int *x) { while (!*x) {} }");
    handle flag = MADE(clCreateBuffer(context, COPY_HOST_PTR, 4, &(int){0}, &code));
    OK(clSetKernelArg(kernel, 0, sizeof flag, &flag));
    for (int i = 0; i < 10; i++) OK(launch(kernel, 64, NULL));
    if (!strcmp(how, "signal")) {
        signal(SIGALRM, leave), ualarm(microseconds + 1000, 0);
        clFinish(queue);
    }
    usleep(microseconds);
    if (!strcmp(how, "exit")) exit(0);
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "listing")) listing();
    else if (!strcmp(arguments[1], "settings")) settings();
    else if (!strcmp(arguments[1], "forking")) forking();
    else if (!strcmp(arguments[1], "wide")) wide_output();
    else if (!strcmp(arguments[1], "wrong")) wrong_listing();
    else exiting(arguments[1], atoi(arguments[2]));
}
