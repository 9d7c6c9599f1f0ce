// A build with no list of devices is for the program's, also where the program is a binary.
#include "host.h"

int main(void) {
    set_up();
    handle source = from_source(PI_SOURCE);
    OK(clBuildProgram(source, 0, NULL, NULL, NULL, NULL));
    handle loaded = from_binary_of(source);
    EXPECT(-1, ASK(int, clGetProgramBuildInfo, loaded, device, BUILD_STATUS));
    OK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    OK(ASK(int, clGetProgramBuildInfo, loaded, device, BUILD_STATUS));
    EXPECT(0, strlen(log_of(loaded)));
    printf("%.6f\n", result_of(loaded, "pi"));
}
