// The binary of an object or a library does not build, says what to do, and links.
#include "host.h"

int main(void) {
    set_up();
    handle parts[2] = {from_source(PI_SOURCE)};
    OK(clCompileProgram(parts[0], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    parts[1] = MADE(clLinkProgram(context, 0, NULL, "-create-library", 1, parts, NULL, NULL, &code));
    for (int i = 0; i < 2; i++) {
        handle loaded = from_binary_of(parts[i]);
        EXPECT(-42, clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
        EXPECT(-2, ASK(int, clGetProgramBuildInfo, loaded, device, BUILD_STATUS));
        printf("%s", log_of(loaded));
        REFUSED(-45, clCreateKernel(loaded, "pi", &code));
        handle linked = MADE(clLinkProgram(context, 0, NULL, NULL, 1, &loaded, NULL, NULL, &code));
        printf("%.6f\n", result_of(linked, "pi"));
    }
}
