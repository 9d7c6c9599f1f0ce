// Runs a kernel, and loses as many bytes as its argument says.
#include "host.h"

int main(int count, char **arguments) {
    set_up();
    handle program = from_source(PI_SOURCE);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    EXPECT(3, result_of(program, "pi"));
    for (int lost = atoi(arguments[1]); lost; lost--) EXPECT(1, !!malloc(1));
}
