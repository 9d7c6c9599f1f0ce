"""Finds what clang lets through and no device can run."""

import re
from collections.abc import Iterator

from clq.compiler.frontend.signatures import required_sub_group_size
from clq.compiler.library import is_builtin, substitutes
from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.signature import SUB_GROUP_SIZES

_ASSEMBLY = re.compile(r' asm (?:\w+ )*"')
_IMAGE_OF_EXTENSION = re.compile(r'!"(image2d_\w*(?:depth|msaa)_t)"')
_TYPE_NAMES = re.compile(r"!kernel_arg_base_type (!\d+)")
_MAX_NAMES_IN_CYCLE = 8
# What every back end implements itself, and so is not in the library.
_PRIMITIVE = re.compile(
    r"llvm\.(?!amdgcn\.).*|__clq_\w+|printf|__translate_sampler_initializer|_Z7barrierj|_Z12get_work_dimv"
    r"|_Z\d+get_(global_(size|id|offset)|(enqueued_)?local_size|local_id|num_groups|group_id)j"
)


def forbidden(module: Module) -> list[str]:
    """The errors that no linking can mend."""
    return [
        *_assembly(module),
        *_recursion(module),
        *_without_signature(module),
        *_other_images(module),
        *_other_sub_group_sizes(module),
        *_initialized_at_run_time(module),
    ]


def undefined(module: Module) -> list[str]:
    missing = {name: "function" for name in module.prototypes if not _is_provided(module, name)}
    missing |= {name: "variable" for name, variable in module.variables.items() if variable.is_external}
    errors = []
    for function in module.functions.values() if missing else ():
        for name, offset in module.references(function):
            if what := missing.pop(name, None):
                errors.append(error_at(module, offset, _undefined(what, name)))
    # What is left is named only by another variable's initializer.
    return errors + [
        f"error: {_undefined(what, name)}" for name, what in missing.items() if what == "variable"
    ]


def error_at(module: Module, offset: int, message: str) -> str:
    place = module.place_at(offset)
    return (f"{place.file}:{place.line}:{place.column}: " if place else "") + f"error: {message}"


def _is_provided(module: Module, name: str) -> bool:
    return (
        _PRIMITIVE.fullmatch(name) is not None
        or is_builtin(name)
        or bool(substitutes(name, module.prototypes[name]))
    )


def _undefined(what: str, symbol: str) -> str:
    return f"undefined {what} '{function_name(symbol)}': neither the program nor clq defines it"


def _assembly(module: Module) -> Iterator[str]:
    if "\nmodule asm " in module.text:
        yield "error: inline assembly at file scope is not supported"
    for function in module.functions.values():
        for match in _ASSEMBLY.finditer(module.text, function.start, function.end):
            yield error_at(module, match.start(), "inline assembly is not supported")


def _without_signature(module: Module) -> Iterator[str]:
    for name, kernel in module.kernels.items():
        if " !dbg " not in kernel.header and kernel.is_exported:
            yield f"error: the attribute nodebug hides the parameters of the kernel '{name}'; remove it"


def _initialized_at_run_time(module: Module) -> Iterator[str]:
    """C++ for OpenCL leaves these to the implementation, and clq runs no code when it loads a program."""
    if "@llvm.global_ctors = " not in module.text and "__cxa_guard_acquire" not in module.prototypes:
        return
    for function in module.functions.values():
        named = [(name, offset) for name, offset in module.references(function) if name in module.variables]
        if not function.name.startswith("__cxx_global_var_init"):
            named = [(name, offset) for name, offset in named if name.startswith("_ZGV")]
        for _, offset in named[:1]:
            yield error_at(
                module,
                offset,
                "a global or static variable needs a constant initial value; make its constructor constexpr",
            )


def _other_images(module: Module) -> Iterator[str]:
    for kernel in module.kernels.values() if '!"image2d_' in module.text else ():
        types = "".join(map(module.metadata.line, _TYPE_NAMES.findall(kernel.header)))
        for name in _IMAGE_OF_EXTENSION.findall(types):
            yield error_at(
                module, kernel.start + 1, f"{name}: depth and multisample images are not supported"
            )


def _other_sub_group_sizes(module: Module) -> Iterator[str]:
    for kernel in (each for each in module.kernels.values() if "sub_group_size" in each.header):
        if (size := required_sub_group_size(module, kernel)) not in (None, *SUB_GROUP_SIZES):
            problem = f"intel_reqd_sub_group_size takes one of {SUB_GROUP_SIZES}, not {size}"
            yield error_at(module, kernel.start + 1, problem)


def _recursion(module: Module) -> Iterator[str]:
    finished: set[str] = set()
    for root in module.functions.values():
        # The calls in progress, each with those that it has still to make.
        stack = {} if root.name in finished else {root.name: module.references(root)}
        while stack:
            for callee, offset in stack[next(reversed(stack))]:
                if callee in stack:
                    yield error_at(module, offset, _cycle(list(stack), callee))
                elif callee in module.functions and callee not in finished:
                    stack[callee] = module.references(module.functions[callee])
                    break
            else:
                finished.add(stack.popitem()[0])


def _cycle(callers: list[str], callee: str) -> str:
    names = [function_name(name) for name in [*callers[callers.index(callee) :], callee]]
    if len(names) > _MAX_NAMES_IN_CYCLE:
        names[_MAX_NAMES_IN_CYCLE - 2 : -1] = ["..."]
    return f"recursion is not allowed in OpenCL C: {' -> '.join(names)}; use a loop"
