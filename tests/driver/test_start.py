"""The driver's start in a Python host."""

import pytest


@pytest.mark.slow
def test_an_interrupt_during_the_start_reaches_the_host_and_the_next_call_works(python_host):
    output, errors = python_host("""
        import os, signal, sys, pytest, pyopencl as cl
        [platform], once = cl.get_platforms(), [signal.SIGINT]
        def interrupt(event, details):
            if event == "import" and details[0] == "clq.driver.reports" and once:
                signal.raise_signal(once.pop())
        sys.addaudithook(interrupt)
        with pytest.raises(KeyboardInterrupt):
            try:
                platform.get_devices()
            finally:
                os.getpid()  # Python raises a pending exception only at a call or a loop.
        print(once, cl.Context(platform.get_devices()).num_devices)
    """)
    assert (output, errors) == ("[] 1\n", "")
