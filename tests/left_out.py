"""The tests that cannot run on Windows, by what it lacks. A name may be a whole file or folder."""

from pathlib import Path

_LACKS = {
    "fork": """
        system/test_fork.py
        program/test_shortages.py::test_a_shortage_from_any_call_on_in_a_new_process
        driver/test_c_hosts.py::test_a_forked_child_cannot_use_its_parents_objects_but_can_make_its_own
        program/test_builds.py::test_sixteen_processes_build_into_one_cache
        program/test_hosts.py::test_a_fork_at_any_moment_of_a_first_build
        program/test_hosts.py::test_a_fork_while_another_library_is_inside_llvm
        test_processes.py::test_an_inherited_blocking_context_raises_and_the_parent_goes_on
        test_processes.py::test_a_child_of_asyncio_may_use_any_loop
    """,
    "setrlimit": """
        program/test_shortages.py::test_each_step_works_after_a_moment_without_descriptors
        program/test_shortages.py::test_a_compiler_that_could_not_start_leaks_no_descriptor
        program/test_shortages.py::test_a_helper_does_not_keep_a_limit_that_was_lifted
        program/test_shortages.py::test_a_graph_that_was_recorded_during_one_replays_afterwards
        test_processes.py::test_opening_with_no_file_descriptor_left_raises
    """,
    "signals that a process or thread can be sent, for which system/test_windows.py has Ctrl-C": """
        driver/test_commands.py::test_signals_reach_the_command_and_its_death_is_passed_on
        driver/test_commands.py::test_any_signal_that_can_be_caught_reaches_the_command
        driver/test_commands.py::test_a_job_that_is_stopped_for_a_while_goes_on
        driver/test_python_hosts.py::test_an_interrupt_stops_an_endless_kernel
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
    "/proc": """
        devices/cpu/test_device.py::test_an_idle_context_sleeps_and_a_closed_one_leaves_nothing
        devices/cpu/test_device.py::test_threads_that_find_no_other_cpu_join_a_launch_all_the_same
    """,
    "prctl": "program/test_hosts.py::test_where_memory_may_not_be_made_executable_the_error_says_so",
    "users with no home folder": "system/test_cache.py::test_with_no_home_folder_nothing_is_kept",
    "sched_getaffinity": """
        system/test_machine.py::test_the_default_threads_follow_affinity_and_quota
        system/test_machine.py::test_code_is_tuned_for_the_cpus_that_the_process_may_use
    """,
    "pseudo-terminals": """
        cli/test_commands.py::test_the_module_runs_and_a_terminal_gets_colour
        driver/test_commands.py::test_a_hang_up_reaches_the_command_where_clq_run_leads_the_session
    """,
    "the POSIX threads, signals and dlopen that hosts/{habits,plugin,threads}.c call": """
        driver/test_c_hosts.py::test_a_constructor_under_dlopen_gets_a_device_and_a_sentence_for_a_context
        driver/test_c_hosts.py::test_listing_platforms_and_counting_devices_start_no_python
        driver/test_c_hosts.py::test_a_wrong_call_on_the_platform_gets_its_sentence_once
        driver/test_c_hosts.py::test_printf_keeps_its_place_in_a_stream_of_wide_characters
        driver/test_c_hosts.py::test_where_clq_cannot_start_there_is_one_line_and_no_platform
        driver/test_c_hosts.py::test_the_host_keeps_its_locale_signals_floating_point_mode_and_order_of_output
        driver/test_c_hosts.py::test_an_exit_with_work_in_flight
        driver/test_c_hosts.py::test_threads_make_and_release_objects_without_growth
    """,
    "sh": """
        system/test_macos.py::test_signals_are_passed_on_without_sigwaitinfo
        program/test_shortages.py::test_clangs_own_shortage_is_told_from_a_source_that_speaks_of_one
        driver/test_commands.py::test_the_command_gets_its_words_streams_and_variables_and_gives_its_status
        driver/test_commands.py::test_a_script_without_an_interpreter_line_goes_to_the_shell
        driver/test_commands.py::test_a_failure_keeps_its_status_and_each_process_gets_a_trace
        driver/test_commands.py::test_a_machine_without_a_loader_or_a_cache_gets_both_for_the_run
    """,
    "folders of .icd files, for which system/test_windows.py has the registry": """
        driver/test_c_hosts.py::test_of_two_registered_copies_one_gives_the_platform
        driver/test_commands.py::test_installing_and_uninstalling_touch_only_its_own_files
    """,
    "Graphviz's dot": """
        events/test_pictures.py::test_the_blocking_api_hands_back_the_same_events
        events/test_pictures.py::test_a_live_graph_shows_statuses_and_what_a_failure_stopped
        events/test_pictures.py::test_a_recorded_graph_shows_the_edges_of_its_order
        events/test_pictures.py::test_labels_stay_text
    """,
    "under Wine, the file calls of zig's cache, which only a build for macOS uses": """
        system/test_macos.py::test_a_devices_library_builds
        system/test_macos.py::test_the_driver_builds
    """,
    "under Wine, the ioctl that trio needs, where `python -S` loads no sitecustomize to stand in": """
        driver/test_python_hosts.py::test_a_python_without_clq_borrows_the_installations_packages
    """,
    "LeakSanitizer": "driver/test_c_hosts.py::test_a_leak_check_finds_the_hosts_leaks_and_none_of_clqs",
    "/dev/full": "driver/test_c_hosts.py::test_a_trace_that_cannot_be_written_gets_a_sentence",
}
_BY_NAME = {name: lack for lack, names in _LACKS.items() for name in names.split()}
_TESTS = Path(__file__).parent


def lack_of(path, test=None):
    name = path.relative_to(_TESTS).as_posix() if path.is_relative_to(_TESTS) else ""
    return _BY_NAME.get(f"{name}::{test}" if test else name)
