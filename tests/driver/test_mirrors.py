"""What Python and the driver's C must agree on."""

import shutil
from inspect import Parameter, signature
from pathlib import Path

from clq.driver import entries, host
from clq.driver.api.launches import SIZES
from clq.driver.entries import ENTRIES, Type
from clq.driver.state.arguments import ARGUMENT, HEAD, State
from tests.devices.layouts import assert_in_c, constant_checks, struct_checks


def test_the_structs_have_one_layout(tmp_path):
    native = shutil.copytree(Path(entries.__file__).with_name("native"), tmp_path / "native")
    (native / "types.h").write_text(entries.generated_files()["types.h"])
    arguments = struct_checks("arguments", HEAD, "count object_count slot_bytes")
    arguments += struct_checks("argument", ARGUMENT, "kind state size offset handle serial")
    assert_in_c(native / "arguments.c", arguments + constant_checks(**State.__members__))
    sizes = struct_checks("sizes", SIZES, "dimensions is_given[3] each[0][3] each[1][3] each[2][3]")
    assert_in_c(native / "calls.c", sizes)


def test_the_dispatch_table_has_the_loaders_order():
    slots = {entry.name: entry.slot for entry in ENTRIES}
    firsts = (
        "clGetPlatformIDs",
        "clSetEventCallback",
        "clCreateSubDevices",
        "clCreateCommandQueueWithProperties",
    )
    assert [slots[name] for name in firsts] == [0, 81, 93, 123]
    assert slots["clSetContextDestructorCallback"] == 148


def test_each_function_takes_what_c_passes_on():
    counts = {Type.PLATFORM: 0, Type.ERROR_OUT: 0, Type.LAUNCHED: 3, Type.INFO: 4}
    functions = host.api_functions()
    for entry in ENTRIES:
        if entry.handler in (
            "make_event",
            "forward",
            "query",
            "clean_up",
            "allocate",
            "set_argument",
            "list_devices",
        ):
            parameters = signature(functions.pop(entry.name)).parameters.values()
            if all(each.kind is not Parameter.VAR_POSITIONAL for each in parameters):
                assert len(parameters) == sum(counts.get(each, 1) for each in entry.parameters), entry.name
    assert not functions
