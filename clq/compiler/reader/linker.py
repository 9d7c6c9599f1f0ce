"""Reads a kernel, with everything that it calls, into one function and its subroutines."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import chain, islice

from clq.compiler import abi, library
from clq.compiler.faults import Place
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.kernel import IDS, NOWHERE, Kernel
from clq.compiler.ir.memory import NULL, Access, MemoryObject, Space
from clq.compiler.ir.operations import has_effects
from clq.compiler.ir.values import Function, Value, const, is_integer, size_of
from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import function_name
from clq.compiler.reader import accesses, intrinsics
from clq.compiler.reader.bodies import Bodies, Body
from clq.compiler.reader.call_graph import CALLEE, CallGraph
from clq.compiler.reader.calls import Call
from clq.compiler.reader.errors import Unsupported, refusal
from clq.compiler.reader.globals import Globals
from clq.compiler.reader.inliner import Inliner
from clq.compiler.reader.operands import Parts
from clq.compiler.reader.padding import has_padding
from clq.compiler.reader.primitives import Primitives
from clq.compiler.reader.types import Type
from clq.compiler.request import CodegenRequest
from clq.compiler.signature import Kind, Parameter
from clq.errors import BuildError

MAX_INLINED_LINES = 2_000_000
_TOO_LONG = (
    f"the kernel has over {MAX_INLINED_LINES} instructions, once its small functions and those that reach a"
    " barrier or a sub-group function are inlined"
)
_OUTLINED_FROM_LINES = 16  # a pure built-in this long stays a function, to be widened once
_INLINE_BUDGET = 400  # lines of them that a specialized build inlines, so that packs interleave there


def read_kernel(request: CodegenRequest, words: dict[int, int], *, fused: bool, thorough: bool) -> Kernel:
    """`words` are the known words of the launch block; `fused` says whether a * b + c rounds once."""
    signature = request.signature
    kernel = Kernel(signature, request.options, Function(signature.name), words)
    program = Bodies(Module(request.ir))
    name = program.module.kernels[signature.name].name
    kept, growth = CallGraph(program.module, name).subroutines(thorough=thorough)
    if growth > MAX_INLINED_LINES:
        raise BuildError(f"error: {signature.name}: {_TOO_LONG}")
    linker = Linker(kernel, program, fused, _INLINE_BUDGET if thorough else 0, kept)
    linker.load_builtins(program, name)
    kernel.variables = linker.globals_of(program).variables()
    kernel.read_constants = linker.globals_of(program).constants
    if kernel.variables:  # another kernel may have left any constant's address in one
        kernel.constants = kernel.read_constants()
    try:
        body = program.body(name)
    except Unsupported as error:
        raise BuildError(f"error: {signature.name}: {error}") from None
    slots = zip(signature.parameters, body.parameters, abi.slot_offsets(signature), strict=False)
    args = [
        _argument(linker.build, index, given, type, at)
        for index, (given, (_, type, _), at) in enumerate(slots)
    ]
    for parameter, parts in zip(signature.parameters, args, strict=False):
        if parameter.displacement is not None:
            parts[1] = linker.build.launch(abi.slot_offsets(signature)[parameter.displacement])
    linker.inline(body, args, NOWHERE)
    kernel.function.reorder()
    linker.read_subroutines()
    return kernel


@lru_cache(maxsize=64)
def _library_module(text: str) -> Bodies:
    return Bodies(Module(text), is_library=True)


def _argument(build: Builder, index: int, parameter: Parameter, type: Type, slot: int) -> Parts:
    if parameter.kind is Kind.SAMPLER:
        return [NULL, build.resize(build.launch(slot, "i32"), "i64")]
    if not type.is_pointer:
        return [
            part for offset, leaf in type.leaves() for part in _scalar_argument(build, leaf, slot + offset)
        ]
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


def _scalar_argument(build: Builder, type: Type, slot: int) -> Parts:
    words = [build.launch(slot + at * size_of(word), word) for at, word in enumerate(type.words)]
    return accesses.from_words(build, words, type)


class Linker:
    """Finds what each call means, and inlines it, but for the subroutines and the large, pure built-ins."""

    def __init__(
        self, kernel: Kernel, program: Bodies, fused: bool, inline_budget: int, subroutines: list[str]
    ) -> None:
        """`subroutines` names the program's functions that stay, callers first."""
        self.kernel, self.program, self.fused = kernel, program, fused
        self.checked = kernel.options.checked
        self.build = kernel.builder(kernel.function.entry)
        scratch = MemoryObject(Space.GROUP_SCRATCH, "the work-group's scratch memory", 0)
        scratch.trusted = True
        self._primitives = Primitives(kernel.signature, scratch, is_sanitized=kernel.options.sanitize)
        self._builtins: dict[str, Bodies] = {}
        self._resolved: dict[tuple[Bodies, str], Callable[[Call], Parts]] = {}
        self._globals: dict[Bodies, Globals] = {}
        self._impure: set[Body] = set()
        self._outlined: dict[Body, str] = {}
        self._active: set[Body] = set()
        self._kept = {name: _subroutine_name(name, number) for number, name in enumerate(subroutines)}
        self._first_calls: dict[str, Place] = {}
        self._lines, self._inline_budget = 0, inline_budget

    def globals_of(self, module: Bodies) -> Globals:
        if module not in self._globals:
            self._globals[module] = Globals(module)
        return self._globals[module]

    def load_builtins(self, owner: Bodies, root: str) -> None:
        """Gets the library's parts a batch at a time, since each batch may cost a run of clang."""
        seen: set[tuple[Bodies, str]] = set()
        pending = [(owner, root)]
        triple, relaxed = self.program.module.triple, self.kernel.options.relaxed_math
        while wanted := {name for name in self._undefined(pending, seen) if library.is_builtin(name)}:
            for text in library.definitions(wanted - self._builtins.keys(), triple, relaxed):
                part = _library_module(text)
                self._builtins = (
                    dict.fromkeys(filter(library.is_builtin, part.module.functions), part) | self._builtins
                )
            pending = [(self._builtins[name], name) for name in wanted if name in self._builtins]

    @staticmethod
    def _undefined(pending: list[tuple[Bodies, str]], seen: set[tuple[Bodies, str]]) -> Iterable[str]:
        while pending:
            owner, name = function = pending.pop()
            module = owner.module
            if name not in module.functions:
                yield from library.substitutes(name, module.prototypes.get(name, "")) or [name]
            elif function not in seen:
                seen.add(function)
                pending += [(owner, callee) for callee in set(CALLEE.findall(module.function_text(name)))]

    def resolve(self, caller: Bodies, name: str) -> Callable[[Call], Parts]:
        """What a call of that name does. The caller's own definition comes first, as in C."""
        if (caller, name) not in self._resolved:
            self._resolved[caller, name] = self._resolve(caller, name)
        return self._resolved[caller, name]

    def _resolve(self, caller: Bodies, name: str) -> Callable[[Call], Parts]:
        if owner := caller if name in caller.module.functions else self._builtins.get(name):
            return partial(self._call, owner.body(name))
        if symbols := library.substitutes(name, caller.module.prototypes.get(name, "")):
            return partial(self._substitute, symbols)
        if name.startswith("llvm."):
            return intrinsics.find(name, fused=self.fused)
        if primitive := self._primitives.find(name):
            return primitive
        raise Unsupported(f"undefined function '{function_name(name)}'")

    def call_builtin(self, symbol: str, args: list[Value], find_access: Callable[[], Access]) -> Value:
        """Of scalars, in place of an instruction."""
        if symbol not in self._builtins:
            self.load_builtins(_library_module(""), symbol)
        body = self._builtins[symbol].body(symbol)
        types = [type for _, type, _ in body.parameters]
        rest = iter(args)
        parts = [list(islice(rest, len(type.parts))) for type in types]
        return self._call(body, Call(self.build, body.result, types, parts, find_access))[0]

    def _substitute(self, symbols: tuple[str, ...], call: Call) -> Parts:
        """A lane at a time. Beside vectors, a scalar argument is the same for all."""
        count = call.types[0].count or 1
        lanes = [
            [
                part
                for type, arg in zip(call.types, call.args, strict=True)
                for part in (arg[lane : lane + 1] if type.is_vector else arg)
            ]
            for lane in range(count)
        ]
        results = [self.call_builtin(symbol, lane, call.find_access) for symbol in symbols for lane in lanes]
        if [is_integer(part.type) or part.type for part in results] != [
            is_integer(type) or type for type in call.result.parts
        ]:
            raise Unsupported(f"'{function_name(symbols[0])}' is declared with the wrong type of result")
        return [
            self.build.resize(part, type, signed=True)
            for part, type in zip(results, call.result.parts, strict=True)
        ]

    def _call(self, body: Body, call: Call) -> Parts:
        if body in self._active:
            raise Unsupported(f"'{function_name(body.name)}' is recursive, which OpenCL C does not allow")
        declared = [body.result, *(type for _, type, _ in body.parameters)]
        if [type.parts for type in declared] != [type.parts for type in (call.result, *call.types)]:
            raise Unsupported(
                f"'{function_name(body.name)}' is called with other types than it is defined with"
            )
        if body.owner.is_library and (symbol := self._outline(body, call)):
            return [self.build.emit("call", call.result.scalar, [arg[0] for arg in call.args], symbol)]
        if body.owner is self.program and body.name in self._kept and not _passes_padding(body):
            return self._invoke(body, call)
        return self.inline(body, call.args, call.access.place)

    def _invoke(self, body: Body, call: Call) -> Parts:
        build = self.build
        self._first_calls.setdefault(body.name, call.access.place)
        whole = build.emit("invoke", "i1", [part for arg in call.args for part in arg], self._kept[body.name])
        return [build.emit("result", type, (whole,), index) for index, type in enumerate(body.result.parts)]

    def read_subroutines(self) -> None:
        """Those that are called, each after all its callers."""
        for name in filter(self._first_calls.__contains__, self._kept):
            body = self.program.body(name)
            params: list[Parts] = [list(map(Value, type.parts)) for _, type, _ in body.parameters]
            function = Function(self._kept[name], [*chain(*params)], body.result.parts)
            self.build.block = function.entry
            results = self.inline(body, params, self._first_calls[name])
            self.build.block.operands = list(results)
            function.reorder()
            self.kernel.subroutines[function.name] = function

    def inline(self, body: Body, args: list[Parts], place: Place) -> Parts:
        self._lines += body.size
        if self._lines > MAX_INLINED_LINES:
            raise refusal(place, _TOO_LONG)
        self._active.add(body)
        result = Inliner(self, body, place).inline(args)
        self._active.remove(body)
        return result

    def _outline(self, body: Body, call: Call) -> str | None:
        """The name of a function of its own for this built-in, if it is large and pure."""
        scalars_only = all(type.scalar and not type.is_pointer for type in (call.result, *call.types))
        if body.size < _OUTLINED_FROM_LINES or not scalars_only or body in self._impure:
            return None
        if body.size <= min(self._inline_budget, _INLINE_BUDGET // 2) and not body.is_cold:
            self._inline_budget -= body.size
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
            function.name = self._outlined[body] = f"{body.name}.{len(self._outlined)}"
            self.kernel.functions[function.name] = function
        return self._outlined[body]


def _subroutine_name(symbol: str, number: int) -> str:
    """No kernel, built-in or symbol of a back end's has such a name."""
    return f"call.{number}.{re.sub(r'[^A-Za-z0-9]', '_', function_name(symbol))}"


def _passes_padding(body: Body) -> bool:
    """Such a value is more than its parts; see `padding.py`."""
    types = [body.result, *(type for _, type, _ in body.parameters)]
    return body.owner.passes_unions_in_registers and any(map(has_padding, types))


def _is_pure(instr: Value) -> bool:
    if instr.op == "load":
        target = instr.args[0]
        return isinstance(target, MemoryObject) and target.space is Space.CONSTANT
    return not has_effects(instr.op) and instr.op not in IDS and instr.op != "launch"
