"""What is public stays: its names and signatures are pinned, documented and typed."""

import builtins
import inspect
import re
import subprocess
import sys
from enum import Enum
from pathlib import Path

import pytest

import clq
from clq import blocking, dask, driver
from tests import typed_user
from tools import api_reference

ROOT = Path(__file__).parents[1]
PROTOCOLS = ("__aenter__", "__await__", "__enter__", "__getitem__", "__len__")


def signature(name, function):
    """Without the annotations, which may come to allow more. A wrapper has the signature of what it wraps."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{'async ' * inspect.iscoroutinefunction(function)}{name}{inspect.Signature(bare)}"


def describe(name, public):
    if not inspect.isclass(public):
        yield signature(name, public)
        return
    bases = [base.__name__ for base in public.__mro__[1:] if base.__name__ in (*clq.__all__, *dir(builtins))]
    yield f"class {name}({bases[0]})"
    if issubclass(public, Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in public)
        return
    if public in (clq.Local, clq.Param, clq.Reads, clq.Sampler, clq.Writes):
        yield signature(name, public)
    inherited = dir(public.__mro__[[base.__name__ for base in public.__mro__].index(bases[0])])
    for member in sorted({*dir(public), *inspect.get_annotations(public)}.difference(inherited)):
        if not member.startswith("_") or member in PROTOCOLS:
            value = inspect.getattr_static(public, member, None)
            yield signature(f"{name}.{member}", value) if inspect.isfunction(value) else f"{name}.{member}"


def surface():
    for module in (clq, blocking, dask, driver):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def test_the_names_and_signatures_are_those_that_were_promised():
    """The file only grows: a function that gains keywords with defaults gets a second line.

    So does a class that gains a base between itself and the one that it had.
    """
    promised, offered = set((ROOT / "tests/public_api.txt").read_text().splitlines()), set(surface())
    assert offered <= promised
    for line in promised - offered:
        if derived := re.fullmatch(r"class clq\.(\w+)\((\w+)\)", line):
            assert derived[2] in [base.__name__ for base in getattr(clq, derived[1]).__mro__]
            continue
        assert any(re.fullmatch(re.escape(line[:-1]) + r"(, \w+=[^,]+)+\)", each) for each in offered), line


def test_the_reference_is_current_and_complete():
    assert api_reference.PAGE.read_text() == api_reference.page(), "run python -m tools.api_reference"
    listed = " ".join(api_reference.SECTIONS.values()).split()
    others = [f"{each}.{name}" for each in ("dask", "driver") for name in getattr(clq, each).__all__]
    assert sorted(listed) == sorted([*clq.__all__, *others])


def test_the_table_of_codes_has_the_right_numbers():
    rows = re.findall(r"^\| (-\d+) \| `(\w+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(rows) > 30
    assert [clq.ErrorCode(int(number)).name for number, _ in rows] == [name for _, name in rows]


def test_importing_every_name_loads_no_llvm_and_no_driver():
    script = "import sys; from clq import *; sys.exit(bool({'llvmlite', 'pyopencl'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_typed_script_runs(tmp_path):
    typed_user.main(tmp_path)
    assert "graph" in (tmp_path / "trace.json").read_text()
