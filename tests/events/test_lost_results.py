"""A signal's handler can raise inside trio, just as it hands a worker thread's result to its task."""

import pytest

from tests.scripts import run_script

USES = {
    "a host function": "await (await ctx.queue().enqueue_host(int))",
    "loading a kernel": 'await ctx.program("kernel void k() {}").build()',
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_process_still_ends(use):
    script = f"""
        import faulthandler, sys, trio, clq

        def raise_in_the_hand_over(frame, event, _):
            if frame.f_code.co_name == "report_back_in_trio_thread_fn":
                task = frame.f_locals["task_register"][0]
                names = [each.f_code.co_name for each, _ in task.iter_await_frames()]
                if "_stoppable" not in names:
                    sys.settrace(None)
                    raise SystemExit

        async def main():
            async with clq.open_context() as ctx:
                sys.settrace(raise_in_the_hand_over)
                {use}

        faulthandler.dump_traceback_later(60, exit=True)
        try:
            trio.run(main)
        except BaseException:
            print("ended")
    """
    assert run_script(script)[0] == "ended\n"
