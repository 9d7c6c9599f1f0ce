// `save FILE`, and in another process `load FILE`: the binary runs, and still knows its parameters.
#include "host.h"

int main(int count, char **arguments) {
    static char bytes[1 << 20];
    char *binary = bytes;
    set_up();
    if (!strcmp(arguments[1], "save")) {
        handle program = from_source(PI_SOURCE);
        OK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
        OK(clGetProgramInfo(program, BINARIES, sizeof binary, &binary, NULL));
        fwrite(binary, 1, ASK(size_t, clGetProgramInfo, program, BINARY_SIZES), fopen(arguments[2], "wb"));
        return 0;
    }
    size_t size = fread(binary, 1, sizeof bytes, fopen(arguments[2], "rb")), too_few = size - 1;
    int status = 0;
    REFUSED(-42, clCreateProgramWithBinary(context, 1, &device, &too_few, &binary, &status, &code));
    EXPECT(-42, status);
    handle program = MADE(clCreateProgramWithBinary(context, 1, &device, &size, &binary, &status, &code));
    OK(status);
    REFUSED(-45, clCreateKernel(program, "pi", &code));
    OK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    printf("%.6f\n", result_of(program, "pi"));
    handle kernel = MADE(clCreateKernel(program, "pi", &code));
    EXPECT(-52, launch(kernel, 1, NULL));
    EXPECT(-51, clSetKernelArg(kernel, 0, sizeof status, &status));
}
