// 300 empty kernels and a double constant. Only the kernel that is launched gets code.
#include "host.h"

int main(void) {
    static char source[1 << 16];
    char *end = source;
    for (int i = 0; i < 300; i++) end += sprintf(end, "kernel void empty%d(global float *x) {}\n", i);
    strcpy(end, "float permittivity() { return (float)8.854188e-12; }\n"
                "kernel void field(global float *x) { *x = permittivity(); }");
    set_up();
    handle program = from_source(source), kernels[301];
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    uint count;
    OK(clCreateKernelsInProgram(program, 301, kernels, &count));
    for (uint i = 0; i < count; i++)
        for (uint name = 0x11B0; name <= 0x11B4; name++)
            OK(clGetKernelWorkGroupInfo(kernels[i], device, name, 24, (size_t[3]){}, NULL));
    printf("%u %g\n", count, result_of(program, "field"));
}
