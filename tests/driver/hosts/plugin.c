// Built as a library, whose constructor makes its first calls under `dlopen`, and as the program that opens it.
#include "host.h"

#ifdef LIBRARY
__attribute__((constructor)) static void look_around(void) {
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, ALL_TYPES, 1, &device, NULL));
    EXPECT(CPU, ASK(uint64_t, clGetDeviceInfo, device, 0x1000));
    REFUSED(-5, clCreateContext(NULL, 1, &device, NULL, NULL, &code));
}
#else
#include <dlfcn.h>
#include <signal.h>

int main(int count, char **arguments) {
    sigset_t blocked;
    EXPECT(1, dlopen(arguments[1], RTLD_NOW) != NULL);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    EXPECT(0, sigismember(&blocked, SIGINT));
    set_up();
    handle program = from_source(PI_SOURCE);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    printf("%f\n", result_of(program, "pi"));
}
#endif
