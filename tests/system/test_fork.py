from tests.scripts import run_script

FORK = """
    import os, signal, threading, time
    from clq.system import fork

    inside, forked, seen = threading.Event(), threading.Event(), []

    def fork_inside(work, check):
        thread = threading.Thread(target=work)
        thread.start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if check() else 1)
        forked.set()
        thread.join()
        assert os.wait()[1] == 0
"""


def test_a_fork_waits_for_the_end_of_a_block_or_for_a_wait_in_it():
    run_script(f"""{FORK}
    def work():
        with fork.postponed(), fork.postponed():
            inside.set()
            time.sleep(0.2)
            seen.append("before")
            with fork.allowed():
                assert forked.wait(30)
            seen.append("after")

    fork_inside(work, lambda: seen == ["before"])
    assert seen == ["before", "after"]
    """)


def test_a_child_makes_for_itself_what_was_being_made():
    run_script(f"""{FORK}
    parent = os.getpid()

    @fork.once
    def maker():
        if os.getpid() == parent:
            with fork.allowed():
                inside.set()
                forked.wait()
        seen.append(os.getpid())
        return os.getpid()

    fork_inside(maker, lambda: maker() == os.getpid())
    assert maker() == parent and seen == [parent]
    """)
