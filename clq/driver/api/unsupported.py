"""The optional features that clq lacks. Each call gets the code that the specification gives for that."""

from collections.abc import Callable
from typing import NoReturn

from clq.driver.reports import Probe
from clq.errors import Error, ErrorCode


def _lacks(feature: str, code: ErrorCode = ErrorCode.INVALID_OPERATION) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Error(code, f"clq does not support {feature}")

    return refuse


def _has_no_answer(code: ErrorCode) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Probe(code, "clq does not support this")

    return refuse


clEnqueueNativeKernel = _lacks("native kernels")
clSetDefaultDeviceCommandQueue = _lacks("queues on the device")
clSetProgramReleaseCallback = _lacks("destructors of program-scope variables")
clCreateProgramWithIL = clSetProgramSpecializationConstant = _lacks("SPIR-V; give it OpenCL C source")

clCreatePipe = _lacks("pipes")
clGetPipeInfo = _has_no_answer(ErrorCode.INVALID_MEM_OBJECT)

clCreateFromGLBuffer = clCreateFromGLRenderbuffer = _lacks("sharing with OpenGL", ErrorCode.INVALID_CONTEXT)
clCreateFromGLTexture = clCreateFromGLTexture2D = clCreateFromGLTexture3D = clCreateFromGLBuffer
clEnqueueAcquireGLObjects = clEnqueueReleaseGLObjects = clCreateEventFromGLsyncKHR = clCreateFromGLBuffer
clGetGLObjectInfo = clGetGLTextureInfo = clGetGLContextInfoKHR = _has_no_answer(ErrorCode.INVALID_OPERATION)

clCreateFromEGLImageKHR = clCreateEventFromEGLSyncKHR = _lacks("sharing with EGL")
clEnqueueAcquireEGLObjectsKHR = clEnqueueReleaseEGLObjectsKHR = clCreateFromEGLImageKHR
