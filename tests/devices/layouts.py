"""Has clang check that Python and C agree on a struct's layout or a constant's value.

Each check is a C condition. `assert_in_c` compiles them after a source file, so they see its private names.
"""

import ctypes
import re
import struct

from clq.system import native


def struct_checks(name, mirror, fields="", *, start="0", is_whole=True):
    """`mirror` is a ctypes.Structure with C's field names, or a struct.Struct whose values `fields` names.

    In `fields`, "size[3]" stands for three values. A mirror of only a part of the struct begins at the
    offset `start`, and is not whole.
    """
    if isinstance(mirror, struct.Struct):
        size, members = mirror.size, zip(_expanded(fields), _values(mirror.format), strict=True)
    else:
        descriptors = {field: getattr(mirror, field) for field, *_ in mirror._fields_}
        size = ctypes.sizeof(mirror)
        members = [(field, (each.offset, each.size)) for field, each in descriptors.items()]
    checks = [f"sizeof(struct {name}) == {size}"] if is_whole else []
    for field, (offset, nbytes) in members:
        checks.append(f"offsetof(struct {name}, {field}) == {start} + {offset}")
        checks.append(f"sizeof(((struct {name} *)0)->{field}) == {nbytes}")
    return checks


def constant_checks(**values):
    return [f"{name} == {int(value)}" for name, value in values.items()]


def assert_in_c(source, checks):
    """Raises an error that quotes each check that fails, with the value that C has."""
    lines = ["#include <stddef.h>", *(f'_Static_assert({check}, "Python differs");' for check in checks)]
    native.compile_c("\n".join(lines).encode(), ["-include", str(source), "-O0", "-ferror-limit=0"])


def _expanded(fields):
    for field in fields.split():
        array = re.fullmatch(r"(.*)\[(\d+)\]", field)
        yield from [f"{array[1]}[{index}]" for index in range(int(array[2]))] if array else [field]


def _values(format):
    """The offset and size of each value."""
    order = so_far = re.match(r"[@=<>!]?", format)[0]
    for count, code in re.findall(r"(\d*)([a-zA-Z?])", format):
        for piece in [count + code] if code in "sx" else [code] * int(count or 1):
            so_far += piece
            size = struct.calcsize(order + piece)
            if code != "x":
                yield struct.calcsize(so_far) - size, size
