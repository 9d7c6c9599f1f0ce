import pytest

from tests.scripts import run_script

COMPUTE = """
    import asyncio, multiprocessing, os, sys
    import numpy as np, trio, clq

    async def compute():
        async with clq.open_context() as ctx:
            queue, x = ctx.queue(), ctx.zeros(1, np.int32)
            await queue.enqueue_nd_range(ctx.program(KERNELS).kernel("add"), 1, args=(x, 7))
            return (await queue.read(x))[0]

    def compute_blocking(by):
        with clq.blocking.open_context() as ctx:
            queue, x = ctx.queue(), ctx.zeros(1, np.int32)
            queue.enqueue_nd_range(ctx.program(KERNELS).kernel("add"), 1, args=(x, by)).wait()
            return queue.read(x)[0]
"""


def test_an_inherited_blocking_context_raises_and_the_parent_goes_on():
    _, errors = run_script(f"""{COMPUTE}
    with clq.blocking.open_context() as ctx, ctx.queue() as queue:
        gate, x, add = ctx.user_event(), ctx.zeros(1, np.int32), ctx.program(KERNELS).kernel("add")
        launch = lambda **edges: queue.enqueue_nd_range(add, 1, args=(x, 1), **edges)
        launch().wait()
        pending = launch(wait_for=[gate])
        if os.fork() == 0:
            for use in (launch, pending.wait, pending.cancel, gate.complete, queue.finish, ctx.queue):
                try:
                    use()
                except RuntimeError as error:
                    assert "forked" in str(error)
                else:
                    sys.exit(f"{{use}} did not raise")
            sys.exit(int(compute_blocking(5) != 5))
        assert os.wait()[1] == 0
        gate.complete()
        assert queue.read(x)[0] == 2
    """)
    assert "Traceback" not in errors


def test_a_child_of_asyncio_may_use_any_loop():
    run_script(f"""{COMPUTE}
    def child(inherited):
        assert inherited.closed
        assert asyncio.run(compute()) == trio.run(compute) == compute_blocking(7) == 7

    async def main():
        async with clq.open_context() as ctx:
            process = multiprocessing.get_context("fork").Process(target=child, args=[ctx])
            process.start()
            await asyncio.to_thread(process.join)
            assert process.exitcode == 0 and await compute() == 7

    asyncio.run(main())
    """)


def test_pools_work_with_every_start_method():
    run_script(f"""{COMPUTE}
    if __name__ == "__main__":
        with clq.blocking.open_context():
            compute_blocking(1)
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.map(compute_blocking, [2, 3]) == [2, 3]
                    try:
                        pool.apply(compute_blocking, [0.5])
                    except clq.Error as error:
                        assert error.code == -50
                    else:
                        sys.exit("the error was lost")
    """)


def test_opening_with_no_file_descriptor_left_raises():
    output, errors = run_script(f"""{COMPUTE}
    import resource

    async def main():
        assert await compute() == compute_blocking(7)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        for opening in (clq.open_context, clq.blocking.open_context):
            try:
                await opening()
            except OSError as error:
                print(error.strerror)

    asyncio.run(main())
    """)
    assert (output, errors) == ("Too many open files\n" * 2, "")


def test_extras_are_imported_only_when_used_and_say_what_to_install():
    output, _ = run_script(f"""{COMPUTE}
    assert compute_blocking(1) == 1 and not {{"dask", "pyopencl"}} & set(sys.modules)
    sys.modules["dask"] = sys.modules["pyopencl"] = None
    assert clq.get_devices()
    for use in (lambda: clq.dask, lambda: clq.blocking.open_context("opencl:any")):
        try:
            use()
        except (ImportError, clq.Error) as error:
            print(error)
    """)
    assert "pip install 'dask[array,distributed]'" in output and "pip install pyopencl" in output


@pytest.mark.slow
def test_kernels_load_in_a_process_that_has_mapped_many_gibibytes():
    # Arrays between the loads would push code and constants that are mapped apart out of each other's reach.
    run_script("""
    import mmap
    import numpy as np, clq

    source = "kernel void k(global float *x) { size_t i = get_global_id(0); x[i] = exp(x[i] * -1.5f); }"
    held = [mmap.mmap(-1, 100 << 20) for _ in range(30)]
    with clq.blocking.open_context() as ctx:
        for _ in range(60):
            x, kernel = ctx.zeros(64, np.float32), ctx.program(source).kernel("k")
            with ctx.queue() as queue:
                queue.enqueue_nd_range(kernel, 64, args=[x])
                assert (queue.read(x) == 1).all()
            held += kernel, mmap.mmap(-1, 100 << 20)
    """)
