"""Reads a kernel, with everything that it calls, into one function."""

import re
from collections.abc import Iterable
from functools import lru_cache

from clq.compiler import abi, library
from clq.compiler.faults import Place
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import IDS, NOWHERE, Kernel
from clq.compiler.ir.memory import NULL, MemoryObject, Space
from clq.compiler.ir.operations import has_effects
from clq.compiler.ir.values import Function, Value, const
from clq.compiler.job import Job
from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.reader.bodies import Bodies, Body
from clq.compiler.reader.globals import Globals
from clq.compiler.reader.inliner import Inliner, refusal
from clq.compiler.reader.operands import Parts
from clq.compiler.reader.primitives import Call, Primitives, intrinsic
from clq.compiler.reader.types import Type
from clq.compiler.signature import Kind, Parameter

MAX_INLINED_LINES = 2_000_000
_OUTLINED_FROM_LINES = 16  # a pure built-in this long stays a function, to be widened once
_SPARE_LINES = 400  # a thorough build inlines this much of them, so that packs interleave there too
_CALLEE = re.compile(r'call [^@\n]*@("[^"]*"|[-\w.$]+)\(')


def read_kernel(job: Job, words: dict[int, int], *, fused: bool, thorough: bool) -> Kernel:
    """`words` are the known words of the launch block; `fused` says whether a * b + c rounds once."""
    signature = job.signature
    kernel = Kernel(signature, job.options, Function(signature.name), words)
    program = Bodies(Module(job.ir))
    linker = Linker(kernel, program, fused, _SPARE_LINES if thorough else 0)
    name = program.module.kernels[signature.name].name
    linker.load_builtins(name)
    kernel.variables = linker.globals_of(program).variables()
    if kernel.variables:  # another kernel may have left any constant's address in one
        kernel.constants = linker.globals_of(program).constants()
    body = program.body(name)
    slots = zip(signature.parameters, body.parameters, abi.slot_offsets(signature), strict=False)
    args = [
        _argument(linker.build, index, given, type, at)
        for index, (given, (_, type, _), at) in enumerate(slots)
    ]
    linker.inline(body, args, NOWHERE)
    kernel.function.reorder()
    return kernel


@lru_cache(maxsize=64)
def _library_module(text: str) -> Bodies:
    return Bodies(Module(text), is_library=True)


def _argument(build: Builder, index: int, parameter: Parameter, type: Type, slot: int) -> Parts:
    if parameter.kind is Kind.SAMPLER:
        return [NULL, build.resize(build.launch(slot, "i32"), "i64")]
    if not type.is_pointer:
        return [build.launch(slot + offset, leaf.scalar) for offset, leaf in type.leaves()]
    description = f"argument {index} ({parameter.declaration})"
    element_size = parameter.type.size if parameter.type else 1
    if parameter.kind is Kind.VALUE:
        target = MemoryObject(Space.BY_VALUE, description, element_size, position=slot, constant=True)
    else:
        space = Space.LOCAL_ARGUMENT if parameter.kind is Kind.LOCAL else Space.BUFFER
        constant = parameter.kind is Kind.CONSTANT
        target = MemoryObject(space, description, None, element_size, position=slot, constant=constant)
    target.parameter = index
    return [target, const("i64", 0)]


class Linker:
    def __init__(self, kernel: Kernel, program: Bodies, fused: bool, spare_lines: int) -> None:
        self.kernel, self.program, self.fused = kernel, program, fused
        self.checked = kernel.options.checked
        self.build = kernel.builder(kernel.function.entry)
        scratch = MemoryObject(Space.GROUP_SCRATCH, "the work-group's scratch memory", 0)
        scratch.trusted = True
        self._primitives = Primitives(kernel.signature.uniform_groups, scratch)
        self._builtins: dict[str, Bodies] = {}
        self._globals: dict[Bodies, Globals] = {}
        self._impure: set[Body] = set()
        self._outlined: dict[Body, str] = {}
        self._active: set[Body] = set()
        self._lines, self._spare_lines = 0, spare_lines

    def globals_of(self, module: Bodies) -> Globals:
        if module not in self._globals:
            self._globals[module] = Globals(module)
        return self._globals[module]

    def load_builtins(self, root: str) -> None:
        """Gets the library's parts a batch at a time, since each batch may cost a run of clang."""
        seen: set[tuple[Bodies, str]] = set()
        pending = [(self.program, root)]
        while wanted := {name for name in self._undefined(pending, seen) if library.is_builtin(name)}:
            missing = wanted - self._builtins.keys()
            for text in library.definitions(
                missing, self.program.module.triple, self.kernel.options.relaxed_math
            ):
                part = _library_module(text)
                self._builtins = (
                    dict.fromkeys(filter(library.is_builtin, part.module.functions), part) | self._builtins
                )
            pending = [(self._builtins[name], name) for name in wanted if name in self._builtins]

    @staticmethod
    def _undefined(pending: list[tuple[Bodies, str]], seen: set[tuple[Bodies, str]]) -> Iterable[str]:
        while pending:
            owner, name = function = pending.pop()
            if name not in owner.module.functions:
                yield name
            elif function not in seen:
                seen.add(function)
                pending += [
                    (owner, callee) for callee in set(_CALLEE.findall(owner.module.function_text(name)))
                ]

    def call(self, caller: Bodies, name: str, call: Call) -> Parts:
        if name.startswith("llvm."):
            return intrinsic(name, call, fused=self.fused)
        module = caller if name in caller.module.functions else self._builtins.get(name)
        if module is None:
            primitive = self._primitives.find(name)
            if primitive is None:
                raise refusal(call.access.place, f"undefined function '{function_name(name)}'")
            return primitive(call)
        body = module.body(name)
        if body in self._active:
            raise refusal(
                call.access.place, f"'{function_name(name)}' is recursive, which OpenCL C does not allow"
            )
        if module.is_library and (symbol := self._outline(body, name, call)):
            return [self.build.emit("call", call.result.scalar, [arg[0] for arg in call.args], symbol)]
        return self.inline(body, call.args, call.access.place)

    def inline(self, body: Body, args: list[Parts], place: Place) -> Parts:
        self._lines += body.size
        if self._lines > MAX_INLINED_LINES:
            raise refusal(
                place, f"with its calls inlined, the kernel has over {MAX_INLINED_LINES} instructions"
            )
        self._active.add(body)
        result = Inliner(self, body, place).inline(args)
        self._active.remove(body)
        return result

    def _outline(self, body: Body, name: str, call: Call) -> str | None:
        """The name of a function of its own for this built-in, if it is large and pure."""
        scalars_only = all(type.scalar and not type.is_pointer for type in (call.result, *call.types))
        if body.size < _OUTLINED_FROM_LINES or not scalars_only or body in self._impure:
            return None
        if body.size <= min(self._spare_lines, _SPARE_LINES // 2) and not body.is_cold:
            self._spare_lines -= body.size
            return None
        if body not in self._outlined:
            function = Function("", [Value(type.scalar) for type in call.types])
            resume, self.build.block = self.build.block, function.entry
            results = self.inline(body, [[param] for param in function.params], NOWHERE)
            self.build.block.operands, self.build.block = results, resume
            function.reorder()
            if not all(map(_is_pure, function.instructions())):
                self._impure.add(body)
                return None
            function.name = self._outlined[body] = f"{name}.{len(self._outlined)}"
            self.kernel.functions[function.name] = function
        return self._outlined[body]


def _is_pure(instr: Value) -> bool:
    if instr.op == "load":
        target = instr.args[0]
        return isinstance(target, MemoryObject) and target.space is Space.CONSTANT
    return not has_effects(instr.op) and instr.op not in IDS and instr.op != "launch"
