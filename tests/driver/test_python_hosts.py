"""PyOpenCL and ctypes programs, in whose own Python the driver runs."""

import re
import sys
from textwrap import dedent

import pytest

from clq.system.opencl_loader import LOADERS

START = """
import numpy as np, pyopencl as cl
[platform] = cl.get_platforms()
context = cl.Context(platform.get_devices())
queue = cl.CommandQueue(context)
def kernel(source): return cl.Program(context, source).build().k
def buffer(array): return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)
def read(memory, like, **where): cl.enqueue_copy(queue, like, memory, **where); return like
"""
ENDLESS = """
spin, flag = kernel("kernel void k(volatile global int *x) { while (!*x) {} }"), buffer(np.zeros(1, "i4"))
"""


@pytest.fixture
def pyopencl_host(python_host):
    return lambda *scripts, **options: python_host(START + "".join(map(dedent, scripts)), **options)


@pytest.mark.parametrize("options", ["", pytest.param("-clq-eager", marks=pytest.mark.slow)])
def test_a_read_before_a_sub_buffer_is_reported_and_finds_its_parent(pyopencl_host, options):
    output, errors = pyopencl_host(
        '''
        import pytest
        k = kernel("""kernel void k(global int *o, global int *x, int to) {
            int i = get_global_id(0);
            o[i] = x[-1] + x[i - 33] + x[-1 - i * i] + vload2(0, x - 1).y; x[to] = x[to];
        }""")
        whole, o = buffer(np.arange(1, 65, dtype="i4")), buffer(np.zeros(9, "i4"))
        k(queue, (9,), None, o, whole.get_sub_region(128, 64), np.int32(0))
        print(*read(o, np.empty(9, "i4")))
        with pytest.raises(cl.RuntimeError):
            k(queue, (1,), None, o, whole.get_sub_region(128, 64), np.int32(-1)).wait()
    ''',
        CLQ_OPTIONS=options,
    )
    assert list(map(int, output.split())) == [32 + i + max(32 - i * i, 0) + 33 for i in range(9)]
    assert re.search(r"warning: .*read out of bounds: index -1 ", errors)


def test_mistakes_get_their_sentences_and_the_program_goes_on(pyopencl_host):
    output, errors = pyopencl_host("""
        import pyopencl.array, pytest
        k = kernel("kernel void k(global int *x, int at) {\\n  x[at] = x[-1];\\n}")
        x = buffer(np.ones(4, "i4"))
        with pytest.raises(cl.LogicError, match="INVALID_WORK_GROUP_SIZE"):
            k(queue, (10,), (4,), x, np.int32(0))
        with pytest.raises(cl.RuntimeError, match="EXEC_STATUS_ERROR"):
            k(queue, (1,), None, x, np.int32(4)).wait()
        k(queue, (1,), None, x, np.int32(1))
        print(platform.name, read(x, np.empty(4, "i4")), (cl.array.arange(queue, 3, dtype="f4") * 2).get())
    """)
    assert output == "clq [1 0 1 1] [0. 2. 4.]\n"
    sentences = errors.splitlines()
    assert all(each.startswith("clq: ") for each in sentences), errors
    assert "local_size (4,) does not divide global_size (10,)" in sentences[0]
    assert re.search(r"warning: .*<source>:2:.*read", sentences[1])
    assert re.search(r"CL_OUT_OF_RESOURCES .*<source>:2:.*writ|wrote", sentences[2])


def test_a_timeout_stops_an_endless_kernel(pyopencl_host):
    output, errors = pyopencl_host(
        ENDLESS,
        """
        import asyncio, pytest, trio, clq

        async def under_trio():
            with trio.move_on_after(0.2):
                await clq.driver.wait(event := spin(queue, (1,), None, flag))
            print(event.command_execution_status)
            stray = kernel("kernel void k(global int *x) { x[1] = 0; }")
            with pytest.raises(clq.KernelFault):
                await clq.driver.wait(stray(queue, (1,), None, flag))

        async def under_asyncio():
            event = spin(queue, (1,), None, flag)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(clq.driver.wait(event.int_ptr), 0.05)
            await clq.driver.wait(cl.enqueue_marker(queue))

        trio.run(under_trio)
        asyncio.run(under_asyncio())
        spin(queue, (1,), None, flag)  # which must not hold up the exit
        """,
        CLQ_QUIET="1",
    )
    assert (output, errors) == ("-5\n", "")


def test_an_interrupt_stops_an_endless_kernel(pyopencl_host):
    output, errors = pyopencl_host(
        ENDLESS,
        """
        import signal, threading, pytest

        def ring(*_): raise LookupError
        signal.signal(signal.SIGUSR1, ring)
        for number, raised in (signal.SIGINT, KeyboardInterrupt), (signal.SIGUSR1, LookupError):
            spin(queue, (1,), None, flag)
            threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, number)).start()
            with pytest.raises(raised):
                queue.finish()
        print(read(flag, np.ones(1, "i4")))
        """,
        CLQ_QUIET="1",
    )
    assert (output, errors) == ("[0]\n", "")


@pytest.mark.parametrize("spec", ["cpu", pytest.param("amdgpu:sim", marks=pytest.mark.slow)])
def test_images_of_one_channel_with_padded_rows(pyopencl_host, spec):
    pyopencl_host(
        """
        flags, orders = cl.mem_flags, cl.channel_order
        copy = kernel('''kernel void k(image2d_t in, write_only image2d_t out, global float4 *seen) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            seen[at.y * 3 + at.x] = read_imagef(in, at);
            write_imagef(out, at, (float4)(0.2f, 0.4f, 0.6f, 0.8f));
        }''')
        def image(order, type, flags=0, **more):
            return cl.create_image(context, flags, cl.ImageFormat(order, type), (3, 2), **more)
        for type, dtype, scale in (cl.channel_type.UNORM_INT8, "u1", 255), (cl.channel_type.FLOAT, "f4", 1):
            padded = np.arange(10).astype(dtype).reshape(2, 5)
            v, zero, one = padded[:, :3] / scale, np.zeros((2, 3)), np.ones((2, 3))
            for order, colour, kept in [
                (orders.A, (zero, zero, zero, v), 0.8),
                (orders.INTENSITY, (v, v, v, v), 0.2),
                (orders.LUMINANCE, (v, v, v, one), 0.2),
            ]:
                source = image(order, type, flags.USE_HOST_PTR, pitches=padded.strides[:1], hostbuf=padded)
                out, seen = image(order, type), buffer(np.zeros(24, "f4"))
                copy(queue, (3, 2), None, source, out, seen)
                np.testing.assert_allclose(read(seen, np.empty((2, 3, 4), "f4")), np.dstack(colour), 1e-6)
                cl.enqueue_fill_image(queue, out, np.ones(4, "f4"), (1, 0), (1, 2))
                written = read(out, np.empty((2, 3), dtype), origin=(0, 0), region=(3, 2))
                np.testing.assert_allclose(written / scale, [[kept, 1, kept]] * 2, 1e-6)
        """,
        CLQ_DEVICE=spec,
    )


def test_enable_needs_no_variable_and_clq_is_not_among_its_own_drivers(python_host):
    output, _ = python_host(
        """
        import clq, pyopencl as cl
        clq.driver.enable()
        print([each.name for each in cl.get_platforms()], [each.spec for each in clq.get_devices()])
        """,
        OCL_ICD_VENDORS="/nowhere",
        LD_LIBRARY_PATH="",
    )
    assert output == "['clq'] ['cpu']\n"


@pytest.mark.slow
def test_a_python_without_clq_borrows_the_installations_packages(on_driver, folder):
    script = f"""if True:
        from ctypes import *
        api, status = CDLL({str(folder / LOADERS[0])!r}), c_int(1)
        api.clCreateContextFromType(None, c_uint64(2), None, None, byref(status))
        print(status.value)
    """
    assert on_driver(sys.executable, "-I", "-S", "-c", script) == ("0\n", "")


@pytest.mark.slow
def test_finalizers_keep_off_the_threads_that_they_would_wait_for(pyopencl_host):
    output, errors = pyopencl_host("""
        import gc, threading
        threads = set()
        class Garbage:
            def __init__(self): self.cycle = self
            def __del__(self): threads.add(threading.current_thread().name)
        x = buffer(np.zeros(1, "i4"))
        for number in range(8):
            k = kernel(f"kernel void k(global int *x) {{ *x = {id(x) % 2**30 + number}; }}")
            gc.disable()
            event = k(queue, (1,), None, x)
            [Garbage() for _ in range(1000)]
            gc.enable()
            event.wait()
        gc.collect()
        print(len(threads) > 0, threads - {"clq callbacks", "MainThread"})
    """)
    assert (output, errors) == ("True set()\n", "")


@pytest.mark.slow
def test_a_finalizer_may_wait_at_the_edge_of_another_call(pyopencl_host):
    output, _ = pyopencl_host("""
        import faulthandler
        from clq.events.loop import on_threads
        faulthandler.dump_traceback_later(100, exit=True)
        x = buffer(np.zeros(1, "i4"))
        k = kernel(f"kernel void k(global int *x) {{ *x = {id(x) % 2**30}; }}")
        with on_threads._lock:  # as in the moment before a call pauses the collector
            k(queue, (1,), None, x).wait()
        print("done")
    """)
    assert output == "done\n"


@pytest.mark.slow
def test_finalizers_may_call_the_driver_at_any_collection(pyopencl_host):
    _, errors = pyopencl_host("""
        import gc
        x = buffer(np.zeros(1 << 16, "i4"))
        gc.set_threshold(5)
        for _ in range(1000):
            cycle = [cl.enqueue_copy(queue, np.empty(1 << 16, "i4"), x, is_blocking=False)]
            cycle += [cycle, cl.enqueue_map_buffer(queue, x, 1, 0, 4, "i4", is_blocking=False)]
    """)
    assert not errors


def test_the_device_names_the_cpp_that_it_builds(pyopencl_host):
    output, _ = pyopencl_host("""
        import ctypes
        from clq.system.opencl_loader import loader_of
        [device], version = context.devices, ctypes.c_uint()
        ask = loader_of(cl._cl.__file__).clGetDeviceInfo
        ask(ctypes.c_void_p(device.int_ptr), 0x4230, ctypes.c_size_t(4), ctypes.byref(version), None)
        source = "kernel void k(global int *x) { *x = __OPENCL_CPP_VERSION__; }"
        k = cl.Program(context, source).build("-cl-std=CLC++").k
        k(queue, (1,), None, x := buffer(np.zeros(1, "i4")))
        print("cl_ext_cxx_for_opencl" in device.extensions, hex(version.value), read(x, np.empty(1, "i4")))
    """)
    assert output == "True 0x400000 [100]\n"


def test_the_only_kernel_of_a_program_is_generated_before_its_launch(pyopencl_host):
    script = """
        from clq.driver.state.program import Program
        for names in "k", "kl":
            program = cl.Program(context, "".join(f"kernel void {name}() {{}}" for name in names)).build()
            program.k
            print(len(Program.at(program.int_ptr).core._on(None)._kernels))
        """
    assert pyopencl_host(script) == ("1\n0\n", "")
