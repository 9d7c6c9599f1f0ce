"""What a program's text declares beyond its signatures, for a host's queries. No code is generated."""

import re
from collections.abc import Iterator

from attrs import frozen

from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import Definition
from clq.compiler.reader.cursor import TypeTable
from clq.compiler.reader.types import Type

_ATTACHMENT = re.compile(r"!(\w+) (!\d+)")
_ALLOCA = re.compile(r" = alloca (.*)")
_HINTED_TYPE = re.compile(r"(?:<(\d+) x )?(\w+)")
_LOCAL = 3  # its address space, on every target
_INTEGERS = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}


@frozen
class Argument:
    """A parameter in the words of clGetKernelArgInfo."""

    type_name: str  # such as "float4*"
    access: str  # "none", or an image's "read_only", "write_only" or "read_write"
    qualifiers: tuple[str, ...]  # of "const", "restrict" and "volatile"


class Declarations:
    """Reads each answer from the module when it is asked for, so a binary gives the same as its source."""

    def __init__(self, module: Module) -> None:
        self._module, self._types = module, TypeTable(module)

    def arguments(self, kernel: str) -> list[Argument]:
        columns = (
            self._attached(kernel, f"kernel_arg_{name}") for name in ("type", "access_qual", "type_qual")
        )
        return [
            Argument(name, access, tuple(rest.split())) for name, access, rest in zip(*columns, strict=True)
        ]

    def attributes(self, kernel: str) -> list[str]:
        """Such as "reqd_work_group_size(8,8,1)"."""
        found = [
            f"{name}({','.join(item.split()[1] for item in sizes)})"
            for name in ("reqd_work_group_size", "work_group_size_hint", "intel_reqd_sub_group_size")
            if (sizes := self._attached(kernel, name))
        ]
        if (hint := self._attached(kernel, "vec_type_hint")) and (match := _HINTED_TYPE.match(hint[0])):
            sign = "u" if match[2] in _INTEGERS and hint[1] == "i32 0" else ""
            found.append(f"vec_type_hint({sign}{_INTEGERS.get(match[2], match[2])}{match[1] or ''})")
        return found

    def local_bytes(self, kernel: str) -> int:
        """Of the __local variables that it can reach."""
        variables = {
            name: each for name, each in self._module.variables.items() if each.address_space == _LOCAL
        }
        functions = self._functions(kernel) if variables else ()
        names = {name for each in functions for name, _ in self._module.references(each)}
        return sum(self._type(variables[name].text).size for name in names if name in variables)

    def private_bytes(self, kernel: str) -> int:
        """Of the arrays and structs of one work-item."""
        bodies = (self._module.text[each.start : each.end] for each in self._functions(kernel))
        types = (self._type(text) for body in bodies for text in _ALLOCA.findall(body))
        return sum(type.size for type in types if not (type.scalar or type.is_vector))

    def variable_bytes(self) -> int:
        """Of the program-scope variables."""
        variables = set(self._module.variables.values())
        return sum(self._type(each.text).size for each in variables if each.is_program_variable)

    def _attached(self, kernel: str, name: str) -> list[str]:
        node = dict(_ATTACHMENT.findall(self._module.kernels[kernel].header)).get(name)
        return self._module.metadata.items(node) if node else []

    def _functions(self, kernel: str) -> Iterator[Definition]:
        return map(self._module.functions.__getitem__, self._module.reachable(self._module.kernels[kernel]))

    def _type(self, text: str) -> Type:
        return self._types.cursor(text).type()
