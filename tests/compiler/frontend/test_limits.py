import sys
from itertools import count
from pathlib import Path
from uuid import uuid4

import pytest

from clq.compiler.frontend import clang, compile_source
from clq.compiler.frontend.source import MAX_SOURCE_BYTES
from clq.errors import BuildError
from clq.system import clock

DOUBLINGS = "#define A0\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
def test_a_macro_bomb():
    with pytest.raises(BuildError, match=r"out of memory.*\n.*macros"):
        compile_source("#define TWICE(x) x x\n" + "TWICE(" * 40 + "1" + ")" * 40)


@pytest.mark.parametrize("is_included", [False, True])
def test_a_long_function_with_many_variables_and_branches(tmp_path, is_included):
    """The warning of unset variables would need 450 MB for it."""
    size = 30_000
    variables = "".join(f"int v{n};\n" for n in range(size))
    source = f"kernel void k(global int *x) {{ {variables} if (0) {{ {'if (x) x++;' * size} }} }}"
    (tmp_path / "long.h").write_text(source)
    assert compile_source(f'#include "{tmp_path.as_posix()}/long.h"' if is_included else source).request("k")


def test_a_build_that_takes_too_long(monkeypatch):
    monkeypatch.setattr(clang, "MAX_SECONDS", 0.1)
    with pytest.raises(BuildError, match=r"limit of 0\.1 s"):
        compile_source(DOUBLINGS + "A40")


def test_a_build_outlasts_a_suspension(monkeypatch):
    readings, real = count(), clock.monotonic_ns
    monkeypatch.setattr(clock, "monotonic_ns", lambda: real() + 3600 * 10**9 * (next(readings) > 0))
    assert compile_source(f"kernel void k(global int *x) {{ *x = 1; }} // {uuid4()}").request("k")
    assert next(readings) > 1


def test_an_endless_include(tmp_path):
    path = tmp_path / "self.cl"
    path.write_text('#include "self.cl"\n' * 2)
    with pytest.raises(BuildError, match="a file includes itself") as caught:
        compile_source(path)
    assert len(caught.value.log.splitlines()) < 20


def test_includes_that_multiply(tmp_path, monkeypatch):
    monkeypatch.setattr(clang, "MAX_LOG_BYTES", 100_000)
    path = tmp_path / "self.cl"
    path.write_text("#if __INCLUDE_LEVEL__ < 40\n" + '#include "self.cl"\n' * 2 + "#endif")
    with pytest.raises(BuildError, match="#includes that multiply"):
        compile_source(path)


@pytest.mark.parametrize(
    "source", [b" " * (MAX_SOURCE_BYTES + 1), Path("/dev/zero")], ids=["bytes", "endless"]
)
def test_a_source_past_the_limit(source):
    with pytest.raises(BuildError, match="over the limit of 32 MiB"):
        compile_source(source)


def test_a_crash_of_clang():
    with pytest.raises(BuildError, match="the compiler crashed"):
        compile_source("#pragma clang __debug crash\n")


def test_a_flood_of_warnings_hides_no_error():
    with pytest.raises(BuildError, match="undeclared identifier 'missing'") as caught:
        compile_source("kernel void k() {\n" + "1 + 1;\n" * 2000 + "missing = 1;\n}")
    assert len(caught.value.log) < 100_000


@pytest.mark.parametrize(("members", "levels"), [("a", 400), ("a, b", 28)])
def test_a_parameter_whose_type_is_too_complex(members, levels):
    nest = "".join(f"struct s{n + 1} {{ struct s{n} {members}; }};\n" for n in range(levels))
    unit = compile_source(f"struct s0 {{ char c; }};\n{nest}kernel void k(global struct s{levels} *p) {{}}")
    with pytest.raises(BuildError, match="parameter is over the limit"):
        unit.request("k")
