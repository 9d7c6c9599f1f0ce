import os
import sys

import pytest

from clq.compiler.frontend import clang, compile_source
from clq.errors import BuildError

CLEAN = "#define TYPE \\\n  float\n// Größe\nkernel void k(global TYPE *x) { x[0] = 1; }\n"
QUOTED = "'b'" if sys.platform == "win32" else '"b"'  # Windows allows no double quote in a file's name.


def declaration(source, options=""):
    return compile_source(source, options).signatures["k"].parameters[0].declaration


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        CLEAN.replace("Größe", "大きさ").encode("shift_jis"),
        CLEAN.encode() + b"\0",
        CLEAN.encode() + b"\x1a",
        CLEAN.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it(tmp_path, data):
    path = tmp_path / "mes données" / f"a {QUOTED}; c.cl"
    path.parent.mkdir()
    path.write_bytes(data)
    assert declaration(path, "-Werror") == "__global float *x"


def test_pieces_are_joined_as_they_are():
    assert declaration(["\ufeffker", b"nel void k(global fl\0", "\ufeffoat *x) {}"]) == "__global float *x"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_named(encoding):
    with pytest.raises(BuildError, match="UTF-16"):
        compile_source(CLEAN.encode(encoding))


def test_a_legacy_character_that_ends_like_a_backslash():
    source = "kernel void k(global int *x) {\n  // 表\n  x[0] = 1;\n}"
    with pytest.raises(BuildError, match=r":2:3: error: this comment swallows the next line"):
        compile_source(source.encode("shift_jis"))


def test_diagnostics_name_each_file(tmp_path):
    first, second = tmp_path / "a.cl", tmp_path / f"é {QUOTED}.cl"
    first.write_text("int f() { return one; }\n")
    second.write_text("\nint g() { return two; }\n")
    with pytest.raises(BuildError) as caught:
        compile_source([first, second, "int h() { return three; }"])
    for place in (f"{first}:1:18", f"{second}:2:18", "<source>:1:18"):
        assert f"{place}: error: use of undeclared identifier" in caught.value.log


def test_a_files_own_folder_comes_before_the_current_one(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "k.cl").write_text('#include "t.h"\nkernel void k(T x) {}')
    (tmp_path / "kernels" / "t.h").write_bytes("#define T int\r\n".encode("utf-8-sig"))
    (tmp_path / "t.h").write_text("#define T char")
    monkeypatch.chdir(tmp_path)
    assert declaration((tmp_path / "kernels" / "k.cl").relative_to(tmp_path)) == "int x"
    assert declaration((tmp_path / "kernels" / "k.cl").read_text()) == "char x"


def test_headers_are_never_stale(tmp_path, monkeypatch):
    early, late = tmp_path / "early", tmp_path / "late"
    early.mkdir()
    late.mkdir()
    (late / "outer.h").write_text("#include <t.h>")
    (late / "t.h").write_text("#define T char")
    job = '#include "outer.h"\nkernel void k(T x) {}', f"-I {early} -I {late}"
    assert declaration(*job) == "char x"
    with monkeypatch.context() as patch:
        patch.delattr(clang, "run")
        assert declaration(*job) == "char x"

    before = (late / "t.h").stat()
    (late / "t.h").write_text("#define T long")
    os.utime(late / "t.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert declaration(*job) == "long x"
    (early / "t.h").write_text("#define T short")
    assert declaration(*job) == "short x"
    (late / "outer.h").unlink()
    with pytest.raises(BuildError, match=r"'outer\.h' file not found"):
        declaration(*job)


def test_a_header_that_was_only_asked_for_is_not_stale(tmp_path):
    job = '#if __has_include("t.h")\nkernel void k(int x) {}\n#else\nkernel void k(char x) {}\n#endif'
    assert declaration(job, f"-I {tmp_path}") == "char x"
    (tmp_path / "t.h").touch()
    assert declaration(job, f"-I {tmp_path}") == "int x"


def test_what_is_no_source():
    with pytest.raises(TypeError, match="not int"):
        compile_source([3])


@pytest.mark.parametrize(
    "helper",
    [
        "inline __attribute__((noinline)) int f(int n) { return n; }",
        "#define f sqrt\n__attribute__((overloadable)) int sqrt(int n) { return sqrt((float)n); }",
    ],
)
def test_what_builds_in_the_source_builds_in_a_header(tmp_path, helper):
    (tmp_path / "f.h").write_text(helper)
    (tmp_path / "k.cl").write_text('#include "f.h"\nkernel void k(global int *x) { *x = f(*x); }')
    assert list(compile_source(tmp_path / "k.cl").signatures) == ["k"]


@pytest.mark.parametrize(("name", "attribute"), [("sinf", ""), ("cos", ", overloadable")])
def test_a_headers_noinline_function_is_not_taken_for_a_built_in(tmp_path, name, attribute):
    helper = f"inline __attribute__((noinline{attribute})) float {name}(float x) {{ return x + 40; }}"
    (tmp_path / "f.h").write_text(helper)
    (tmp_path / "k.cl").write_text(f'#include "f.h"\nkernel void k(global float *x) {{ *x = {name}(*x); }}')
    assert not compile_source(tmp_path / "k.cl").module.prototypes


@pytest.mark.parametrize(
    "head",
    [
        "kernel __attribute__((noinline)) inline void",
        "__kernel void __inline__",
        "inline __attribute__((reqd_work_group_size(1, 1, 1))) kernel void",
    ],
)
def test_an_inline_kernel_in_a_header(tmp_path, head):
    (tmp_path / "f.h").write_text(f"{head} k() {{}}")
    (tmp_path / "k.cl").write_text('#include "f.h"')
    assert list(compile_source(tmp_path / "k.cl").signatures) == ["k"]
