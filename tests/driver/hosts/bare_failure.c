// A first program, which prints only the number. Its strings have no line ends, so a comment swallows code.
#include "host.h"

int main(void) {
    const char *pieces[] = {
        "__kernel void add(__global int *sum, __global int *a, __global int *b) {",
        "int i = get_global_id(0); // \xcdndice",
        "sum[i] = a + b;",
        "}",
    };
    set_up();
    handle program = MADE(clCreateProgramWithSource(context, 4, pieces, NULL, &code));
    printf("%d\n", clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}
