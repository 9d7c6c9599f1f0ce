"""The tests that cannot run on Windows, by what it lacks. A name may be a whole file or folder."""

from pathlib import Path

_LACKS = {
    "fork": """
        system/test_fork.py
        program/test_builds.py::test_sixteen_processes_build_into_one_cache
        program/test_hosts.py::test_a_fork_at_any_moment_of_a_first_build
        program/test_hosts.py::test_a_fork_while_another_library_is_inside_llvm
        test_processes.py::test_an_inherited_blocking_context_raises_and_the_parent_goes_on
        test_processes.py::test_a_child_of_asyncio_may_use_any_loop
    """,
    "setrlimit": """
        program/test_shortages.py
        test_processes.py::test_opening_with_no_file_descriptor_left_raises
    """,
    "signals that a process or thread can be sent, for which system/test_windows.py has Ctrl-C": """
        events/test_lifetime.py::test_ctrl_c_ends_a_program_that_is_stuck_in_a_kernel
        test_blocking.py::test_a_map_that_is_interrupted_or_fails_raises_that
        test_blocking.py::test_a_signal_handler_may_make_calls_while_another_waits
        test_blocking.py::test_ctrl_c_stops_a_kernel_and_never_breaks_the_graph
    """,
    "SIGCHLD": """
        program/test_hosts.py::test_no_home_no_folder_no_streams_and_no_statuses
        program/test_hosts.py::test_a_compiler_that_dies_with_no_status_is_not_taken_for_a_verdict
    """,
    "mount namespaces": "program/test_hosts.py::test_a_read_only_container",
    "/proc": "devices/cpu/test_device.py::test_an_idle_context_sleeps_and_a_closed_one_leaves_nothing",
    "prctl": "program/test_hosts.py::test_where_memory_may_not_be_made_executable_the_error_says_so",
    "users with no home folder": "system/test_cache.py::test_with_no_home_folder_nothing_is_kept",
    "cgroups and sched_getaffinity": """
        system/test_machine.py::test_the_default_threads_follow_affinity_and_quota
        system/test_machine.py::test_code_is_tuned_for_the_cpus_that_the_process_may_use
    """,
    "pseudo-terminals": "cli/test_commands.py::test_the_module_runs_and_a_terminal_gets_colour",
    "what these hosts are written for: POSIX threads, signals and dlopen": "driver",
}
_BY_NAME = {name: lack for lack, names in _LACKS.items() for name in names.split()}
_TESTS = Path(__file__).parent


def lack_of(path, test=None):
    name = path.relative_to(_TESTS).as_posix() if path.is_relative_to(_TESTS) else ""
    return _BY_NAME.get(f"{name}::{test}" if test else name)
