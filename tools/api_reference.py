"""Writes docs/api.md from the public names' source and docstrings: `python -m tools.api_reference`."""

import ast
import inspect
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from textwrap import dedent
from typing import Any

import clq

PAGE = Path(__file__).parents[1] / "docs/api.md"
SECTIONS = {
    "Contexts and devices": "open_context Context get_devices Device",
    "Queues and graphs": "Queue Graph Node Param Local Reads Writes",
    "Events": "Event UserEvent EventStatus Profile wait_all wait_any",
    "Memory": "Buffer Image Sampler",
    "Programs": "Program Kernel Signature Parameter KernelInfo BuildStatus",
    "Errors": "Error ErrorCode BuildError KernelFault CommandCancelled HostError RaceError"
    " KernelWarning OutOfBoundsWarning RaceWarning UninitializedWarning",
    "The OpenCL driver": "driver.enable driver.wait",
    "Dask": "dask.map_blocks dask.context",
}
INTRODUCTION = """\
# API reference

The names on this page are all that is public, with `clq.__version__`. They stay in later releases. Any other
module or attribute may change: write `clq.KernelFault`, though a traceback says `clq.errors.KernelFault`.
You construct only `Local`, `Param`, `Reads`, `Writes` and `Sampler`; other objects come from calls.
`python -m tools.api_reference` writes the page from the docstrings.

| in a signature | stands for |
| --- | --- |
| `Size` | an integer, or a sequence of one to three |
| `Region` | a slice, or a tuple of up to three |
| `Memory` | a `Buffer` or an `Image` |
| `ImageKind` | `"1d"`, `"2d"`, `"3d"`, `"1d_array"` or `"2d_array"` |
| `SourceLike` | `str`, `bytes`, a `Path`, or a list of them |
| `Size3` | a tuple of three integers |
| `Lifetime` | what `async with` or `await` turns into a `Context` |
"""
BLOCKING = """\
## Without await

[`clq.blocking`](loops.md#without-await) has {names}.
They are those above, with `with` for `async with` and no `await`. Only these differ:
"""
_SHOWN_OPERATORS = ("__getitem__",)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def page() -> str:
    parts = [INTRODUCTION.strip()]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            module, _, last = name.rpartition(".")
            parts += [f"### `clq.{name}`", *_describe(getattr(getattr(clq, module) if module else clq, last))]
    names = ", ".join(f"`{name}`" for name in clq.blocking.__all__)
    parts += [BLOCKING.format(names=names).strip(), "\n".join(_blocking_differences())]
    return "\n\n".join(parts) + "\n"


def _blocking_differences() -> Iterator[str]:
    for function in (clq.blocking.Context.close, clq.blocking.Event.wait):
        node = _parsed(function)
        yield _item(f"{function.__qualname__.partition('.')[0]}.{_signature(node)}", node)


def _parsed(definition: Any) -> Any:
    return ast.parse(dedent(inspect.getsource(definition))).body[0]


def _item(signature: str, function: _Function) -> str:
    return f"- `{signature}`\\\n  {' '.join(_docstring(function).split())}"


def _describe(public: type) -> Iterator[str]:
    node = _parsed(public)
    if isinstance(node, _Function):
        yield from (f"`{_signature(node)}`", _docstring(node))
        return
    yield _docstring(node)
    if bases := [base.__name__ for base in public.__bases__ if base.__name__ in clq.__all__]:
        yield f"A subclass of `{bases[0]}`."
    if public is clq.ErrorCode:
        yield "[Errors](errors.md) lists them."
    elif issubclass(public, Enum):
        yield ", ".join(f"`{member.name}` {member.value}" for member in public) + "."
    elif members := [*_fields(node, inspect.getsource(public).splitlines()), *_methods(public)]:
        yield "\n".join(members)


def _fields(node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """A field's description is the comment beside it."""
    for field in node.body:
        if isinstance(field, ast.AnnAssign) and not ast.unparse(field.target).startswith("_"):
            default = f" = {ast.unparse(field.value)}" if isinstance(field.value, ast.Constant) else ""
            comment = lines[field.lineno - 1].partition("  # ")[2]
            declared = f"{ast.unparse(field.target)}: {ast.unparse(field.annotation)}{default}"
            yield f"- `{declared}`" + (f": {comment}" if comment else "")


def _methods(public: type) -> Iterator[str]:
    """Its own, and those of its private bases. A graph's would repeat the queue's."""
    bases = [base for base in public.__mro__[1:] if base.__module__.startswith("clq.")]
    private = [base for base in bases if base.__name__ not in clq.__all__ and public is not clq.Graph]
    methods: dict[str, _Function] = {}
    for owner in (*private, public):
        methods |= {each.name: each for each in _parsed(owner).body if isinstance(each, _Function)}
    for name, method in methods.items():
        if not name.startswith("_") or name in _SHOWN_OPERATORS:
            yield _item(_signature(method).replace("[H]", "[Event]").replace("-> H", "-> Event"), method)


def _signature(function: _Function) -> str:
    decorators = {ast.unparse(each) for each in function.decorator_list}
    assert function.returns is not None
    result = ast.unparse(function.returns).strip("'")
    if "property" in decorators:
        return f"{function.name}: {result}"
    prefix = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    if "asynccontextmanager" in decorators:
        prefix, result = "async with ", result.removeprefix("AsyncIterator[").removesuffix("]")
    parameters = ast.unparse(function.args).removeprefix("self").removeprefix(", ")
    return f"{prefix}{function.name}({parameters.replace('=', ' = ').replace('making.', '')}) -> {result}"


def _docstring(node: _Function | ast.ClassDef) -> str:
    text = ast.get_docstring(node)
    if text is None:
        raise ValueError(f"{node.name} is public, and has no docstring")
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
