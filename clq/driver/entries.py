"""Every function of the C API, in the order of the ICD dispatch table, and the C that declares them.

A line is the version that exports it, its name, its parameters, and after `via` the function of native/ that
takes the call, if that is not `forward`. `forward` calls the function of the same name under api/.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

import clq


class Type(IntEnum):
    """What a parameter is, and what the function under api/ gets for it."""

    END = 0
    # Handles, which become their objects. A bad one fails the call before Python sees it.
    PLATFORM = auto()  # which is checked, and not passed on
    DEVICE = auto()
    CONTEXT = auto()
    QUEUE = auto()
    BUFFER = auto()
    IMAGE = auto()
    SAMPLER = auto()
    PROGRAM = auto()
    KERNEL = auto()
    EVENT = auto()
    MEMORY = auto()  # a buffer or an image
    DEVICE_OR_NULL = auto()
    LAUNCHED = auto()  # a kernel, the slots of its launch, and the objects among its arguments
    # The rest.
    UINT = auto()
    INT = auto()
    WORD = auto()  # a size, a 64-bit number or a pointer
    WAITS = auto()  # a count and a list, as a tuple of the graph's events; all are of the queue's context
    SIZES = auto()  # a launch's dimensions, offset, global and local size, as the bytes of `struct sizes`
    INFO = auto()  # a query's name, size, value and size_ret; the bytes that it returns are remembered
    EVENT_OUT = auto()  # whether an event is wanted, which the function then returns
    ERROR_OUT = auto()  # not passed on; the function returns an object or an address
    STATUS_OUT = auto()  # likewise, but passed on, for a call that gives an object although it fails


_TABLE = """
1.0 clGetPlatformIDs uint word word via list_platforms
1.0 clGetPlatformInfo platform info via describe_platform
1.0 clGetDeviceIDs platform word uint word word via list_devices
1.0 clGetDeviceInfo device info via query
1.0 clCreateContext word uint word word word error_out
1.0 clCreateContextFromType word word word word error_out
1.0 clRetainContext context via retain
1.0 clReleaseContext context via release
1.0 clGetContextInfo context info via query
1.0 clCreateCommandQueue context device word error_out
1.0 clRetainCommandQueue queue via retain
1.0 clReleaseCommandQueue queue via release
1.0 clGetCommandQueueInfo queue info via query
1.0 clSetCommandQueueProperty queue word uint word
1.0 clCreateBuffer context word word word error_out
1.0 clCreateImage2D context word word word word word word error_out
1.0 clCreateImage3D context word word word word word word word word error_out
1.0 clRetainMemObject memory via retain
1.0 clReleaseMemObject memory via release
1.0 clGetSupportedImageFormats context word uint uint word word
1.0 clGetMemObjectInfo memory info via query
1.0 clGetImageInfo image info via query
1.0 clCreateSampler context uint uint uint error_out
1.0 clRetainSampler sampler via retain
1.0 clReleaseSampler sampler via release
1.0 clGetSamplerInfo sampler info via query
1.0 clCreateProgramWithSource context uint word word error_out
1.0 clCreateProgramWithBinary context uint word word word word error_out
1.0 clRetainProgram program via retain
1.0 clReleaseProgram program via release
1.0 clBuildProgram program uint word word word word
1.0 clUnloadCompiler via succeed
1.0 clGetProgramInfo program info via query
1.0 clGetProgramBuildInfo program device info via query
1.0 clCreateKernel program word error_out
1.0 clCreateKernelsInProgram program uint word word
1.0 clRetainKernel kernel via retain
1.0 clReleaseKernel kernel via release
1.0 clSetKernelArg kernel uint word word via set_argument
1.0 clGetKernelInfo kernel info via query
1.0 clGetKernelWorkGroupInfo kernel device_or_null info via query
1.0 clWaitForEvents uint word via clean_up
1.0 clGetEventInfo event info via query
1.0 clRetainEvent event via retain
1.0 clReleaseEvent event via release
1.0 clGetEventProfilingInfo event info via query
1.0 clFlush queue via succeed
1.0 clFinish queue via clean_up
1.0 clEnqueueReadBuffer queue buffer uint word word word waits event_out
1.0 clEnqueueWriteBuffer queue buffer uint word word word waits event_out
1.0 clEnqueueCopyBuffer queue buffer buffer word word word waits event_out
1.0 clEnqueueReadImage queue image uint word word word word word waits event_out
1.0 clEnqueueWriteImage queue image uint word word word word word waits event_out
1.0 clEnqueueCopyImage queue image image word word word waits event_out
1.0 clEnqueueCopyImageToBuffer queue image buffer word word word waits event_out
1.0 clEnqueueCopyBufferToImage queue buffer image word word word waits event_out
1.0 clEnqueueMapBuffer queue buffer uint word word word waits event_out error_out
1.0 clEnqueueMapImage queue image uint word word word word word waits event_out error_out
1.0 clEnqueueUnmapMemObject queue memory word waits event_out via clean_up
1.0 clEnqueueNDRangeKernel queue launched sizes waits event_out
1.0 clEnqueueTask queue launched waits event_out
1.0 clEnqueueNativeKernel queue word word word uint word word waits event_out
1.0 clEnqueueMarker queue event_out
1.0 clEnqueueWaitForEvents queue uint word
1.0 clEnqueueBarrier queue
1.0 clGetExtensionFunctionAddress word via find_function
1.0 clCreateFromGLBuffer context word uint error_out
1.0 clCreateFromGLTexture2D context word uint int uint error_out
1.0 clCreateFromGLTexture3D context word uint int uint error_out
1.0 clCreateFromGLRenderbuffer context word uint error_out
1.0 clGetGLObjectInfo memory word word
1.0 clGetGLTextureInfo memory info
1.0 clEnqueueAcquireGLObjects queue uint word waits event_out
1.0 clEnqueueReleaseGLObjects queue uint word waits event_out
1.0 clGetGLContextInfoKHR word info
6 for Direct3D 10
1.1 clSetEventCallback event int word word
1.1 clCreateSubBuffer buffer word uint word error_out
1.1 clSetMemObjectDestructorCallback memory word word
1.1 clCreateUserEvent context error_out via make_event
1.1 clSetUserEventStatus event int
1.1 clEnqueueReadBufferRect queue buffer uint word word word word word word word word waits event_out
1.1 clEnqueueWriteBufferRect queue buffer uint word word word word word word word word waits event_out
1.1 clEnqueueCopyBufferRect queue buffer buffer word word word word word word word waits event_out
1.1 clCreateSubDevicesEXT device word uint word word
1.1 clRetainDeviceEXT device via succeed
1.1 clReleaseDeviceEXT device via succeed
1.1 clCreateEventFromGLsyncKHR context word error_out
1.2 clCreateSubDevices device word uint word word
1.2 clRetainDevice device via succeed
1.2 clReleaseDevice device via succeed
1.2 clCreateImage context word word word word error_out
1.2 clCreateProgramWithBuiltInKernels context uint word word error_out
1.2 clCompileProgram program uint word word uint word word word word
1.2 clLinkProgram context uint word word uint word word word status_out
1.2 clUnloadPlatformCompiler platform via succeed
1.2 clGetKernelArgInfo kernel uint info via query
1.2 clEnqueueFillBuffer queue buffer word word word word waits event_out
1.2 clEnqueueFillImage queue image word word word waits event_out
1.2 clEnqueueMigrateMemObjects queue uint word word waits event_out
1.2 clEnqueueMarkerWithWaitList queue waits event_out
1.2 clEnqueueBarrierWithWaitList queue waits event_out
1.2 clGetExtensionFunctionAddressForPlatform platform word via find_function
1.2 clCreateFromGLTexture context word uint int uint error_out
10 for Direct3D 11 and 9
1.0 clCreateFromEGLImageKHR context word word word word error_out
1.0 clEnqueueAcquireEGLObjectsKHR queue uint word waits event_out
1.0 clEnqueueReleaseEGLObjectsKHR queue uint word waits event_out
1.0 clCreateEventFromEGLSyncKHR context word word error_out
2.0 clCreateCommandQueueWithProperties context device word error_out
2.0 clCreatePipe context word uint uint word error_out
2.0 clGetPipeInfo memory info
2.0 clSVMAlloc context word word uint via allocate
2.0 clSVMFree context word via clean_up
2.0 clEnqueueSVMFree queue uint word word word waits event_out via clean_up
2.0 clEnqueueSVMMemcpy queue uint word word word waits event_out
2.0 clEnqueueSVMMemFill queue word word word word waits event_out
2.0 clEnqueueSVMMap queue uint word word word waits event_out
2.0 clEnqueueSVMUnmap queue word waits event_out via clean_up
2.0 clCreateSamplerWithProperties context word error_out
2.0 clSetKernelArgSVMPointer kernel uint word
2.0 clSetKernelExecInfo kernel uint word word
2.0 clGetKernelSubGroupInfoKHR kernel device_or_null uint word word word word word
2.1 clCloneKernel kernel error_out
2.1 clCreateProgramWithIL context word word error_out
2.1 clEnqueueSVMMigrateMem queue uint word word word waits event_out
2.1 clGetDeviceAndHostTimer device word word
2.1 clGetHostTimer device word
2.1 clGetKernelSubGroupInfo kernel device_or_null uint word word word word word
2.1 clSetDefaultDeviceCommandQueue context device word
2.2 clSetProgramReleaseCallback program word word
2.2 clSetProgramSpecializationConstant program uint word word
3.0 clCreateBufferWithProperties context word word word word error_out
3.0 clCreateImageWithProperties context word word word word word error_out
3.0 clSetContextDestructorCallback context word word
"""
_C_TYPES = {
    Type.UINT: ["uint32_t"],
    Type.INT: ["int32_t"],
    Type.WAITS: ["uint32_t", "word"],
    Type.SIZES: ["uint32_t", "word", "word", "word"],
    Type.INFO: ["uint32_t", "word", "word", "word"],
}
# Room for the functions of later versions, which a newer loader looks for.
_SPARE_SLOTS = 64


class Entry(NamedTuple):
    name: str
    version: str
    parameters: tuple[Type, ...]
    handler: str
    slot: int  # in the dispatch table


def _read() -> Iterator[Entry]:
    slot = 0
    for line in _TABLE.strip().splitlines():
        declared, _, handler = line.partition(" via ")
        version, name, *parameters = declared.split()
        if name == "for":  # the slots of another system's functions
            slot += int(version)
        else:
            yield Entry(
                name, version, tuple(Type[each.upper()] for each in parameters), handler or "forward", slot
            )
            slot += 1


ENTRIES = tuple(_read())


def generated_files() -> dict[str, str]:
    """What native/ is built with, by name."""
    types = ", ".join(f"{each.name} = {each.value}" for each in Type)
    return {
        "types.h": f'#define CLQ_VERSION "{clq.__version__}"\nenum type {{ {types} }};\n',
        "entries.c": "\n".join(_definitions()),
        "versions.map": "".join(_version_script()),
    }


def _definitions() -> Iterator[str]:
    yield '#include "driver.h"'
    yield "EXPORT struct entry clq_entries[] = {"
    for entry in ENTRIES:
        yield f'    {{"{entry.name}", {{{", ".join(each.name for each in (*entry.parameters, Type.END))}}}}},'
    yield "};"
    for number, entry in enumerate(ENTRIES):
        types = [c_type for each in entry.parameters for c_type in _C_TYPES.get(each, ["word"])]
        parameters = ", ".join(f"{c_type} a{n}" for n, c_type in enumerate(types)) or "void"
        words = "".join(f"a{n}, " for n in range(len(types)))
        # A status is the low half of the word, in the same register.
        yield f"EXPORT word {entry.name}({parameters}) {{"
        yield f"    return {entry.handler}(&clq_entries[{number}], (word[]){{{words}0}});"
        yield "}"
    slots = ", ".join(f"[{entry.slot}] = {entry.name}" for entry in ENTRIES)
    yield f"void *const dispatch_table[{ENTRIES[-1].slot + _SPARE_SLOTS}] = {{{slots}}};\n"


def _version_script() -> Iterator[str]:
    """A program that was linked with a loader asks for each function by its version."""
    for version in sorted({entry.version for entry in ENTRIES}):
        names = "".join(f"{entry.name}; " for entry in ENTRIES if entry.version == version)
        yield f"OPENCL_{version} {{ {names}}};\n"
