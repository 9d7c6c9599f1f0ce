"""Kernels' signatures, from the argument metadata and the debug types in clang's text."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

from attrs import evolve

from clq.compiler.llvm_text.module import Module
from clq.compiler.llvm_text.symbols import Definition
from clq.compiler.signature import DataType, Field, Kind, Parameter, Signature
from clq.errors import BuildError

MAX_TYPE_DEPTH = 100
MAX_FIELDS = 65536

_ATTACHMENT = re.compile(r"!(\w+) (!\d+)")
# Argument metadata numbers the address spaces in this way on every target.
_SPACES = {"i32 1": Kind.GLOBAL, "i32 2": Kind.CONSTANT, "i32 3": Kind.LOCAL}
_IMAGE = re.compile(r"image(\w+)_t")
_REFERENCE = re.compile(r".*?__(global|constant|local) .*&.*")
_NUMBER_KINDS = {"DW_ATE_float": "f", "DW_ATE_signed": "i", "DW_ATE_signed_char": "i"}
_RECORDS = {"DW_TAG_structure_type": "struct", "DW_TAG_class_type": "struct", "DW_TAG_union_type": "union"}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_LOADS_POINTER = re.compile(r" = load (?:volatile )?ptr(?: addrspace\([14]\))?, ptr addrspace\([14]\) ")
_VOID = DataType("void", 0)


class Signatures(Mapping[str, Signature]):
    """Reads each when it is first asked for."""

    def __init__(self, module: Module) -> None:
        self._module, self._metadata = module, module.metadata
        self._read: dict[str, Signature] = {}
        self._types: dict[str, tuple[DataType, tuple[int, ...]]] = {"null": (_VOID, ())}

    def __iter__(self) -> Iterator[str]:
        return iter(self._module.kernels)

    def __len__(self) -> int:
        return len(self._module.kernels)

    def __getitem__(self, name: str) -> Signature:
        if name not in self._read:
            self._read[name] = self._signature(name, self._module.kernels[name])
        return self._read[name]

    def _signature(self, name: str, kernel: Definition) -> Signature:
        metadata = self._metadata
        attached = dict(_ATTACHMENT.findall(kernel.header))
        prototype = metadata.fields(metadata.fields(attached["dbg"])["type"])
        columns = ("name", "type", "base_type", "addr_space", "access_qual", "type_qual")
        rows = zip(
            metadata.items(prototype["types"])[1:],
            *(metadata.items(attached[f"kernel_arg_{column}"]) for column in columns),
            strict=False,
        )
        local_size = None
        if node := attached.get("reqd_work_group_size"):
            x, y, z = (int(item.split()[1]) for item in metadata.items(node))
            local_size = (x, y, z)
        parameters = tuple(self._parameter(*row) for row in rows)
        uniform_groups = '"uniform-work-group-size"="true"' in self._module.attributes(kernel)
        sub_group_size = required_sub_group_size(self._module, kernel)
        may_load_pointers = self.may_load_pointers(parameters)
        return Signature(name, parameters, local_size, uniform_groups, sub_group_size, may_load_pointers)

    def may_load_pointers(self, parameters: tuple[Parameter, ...]) -> bool:
        return self._makes_pointers or any(map(_holds_pointers, parameters))

    @cached_property
    def _makes_pointers(self) -> bool:
        text = self._module.text
        return " = inttoptr i64 " in text or _LOADS_POINTER.search(text) is not None

    def _parameter(
        self, node: str, name: str, spelled: str, base: str, space: str, access: str, qualifiers: str
    ) -> Parameter:
        if access != "none" and (image := _IMAGE.fullmatch(base)):
            declaration = f"__{access} {spelled} {name}"
            return Parameter(name, declaration, Kind.IMAGE, None, access != "read_only", image[1])
        if base == "sampler_t":
            return Parameter(name, f"{spelled} {name}", Kind.SAMPLER)
        if reference := _REFERENCE.fullmatch(base):  # The metadata has no address space for it.
            kind = Kind(reference[1])
            writable = kind is not Kind.CONSTANT and not re.search(r"\bconst\b", base)
            return Parameter(
                name, f"{spelled} {name}".replace("& ", "&"), kind, self._pointee(node), writable
            )
        kind = _SPACES.get(space, Kind.VALUE)
        if kind is Kind.VALUE:
            return Parameter(name, f"{spelled} {name}", kind, self._type(node)[0])
        const = "const" in qualifiers
        declaration = _pointer_declaration(name, spelled, kind, const)
        return Parameter(name, declaration, kind, self._pointee(node), writable=not const)

    def _pointee(self, node: str) -> DataType:
        record = self._metadata.fields(node)
        while record["tag"] not in _POINTERS:
            record = self._metadata.fields(record["baseType"])
        return self._type(record["baseType"])[0]

    def _type(self, node: str, depth: int = 0) -> tuple[DataType, tuple[int, ...]]:
        """A type, or an array's element type and shape."""
        if node not in self._types:
            if depth > MAX_TYPE_DEPTH:
                raise _too_complex()
            self._types[node] = self._read_type(self._metadata.fields(node), depth + 1)
        return self._types[node]

    def _read_type(self, record: dict[str, str], depth: int) -> tuple[DataType, tuple[int, ...]]:
        tag, size = record.get("tag"), int(record.get("size", 0)) // 8
        if "encoding" in record and size == 16:  # NumPy has no such number, so its two halves stand for it.
            return DataType(record["name"], size, "u8", 2), ()
        if "encoding" in record:
            return DataType(record["name"], size, f"{_NUMBER_KINDS.get(record['encoding'], 'u')}{size}"), ()
        if tag in _POINTERS:
            return DataType("pointer", size, f"u{size}"), ()
        if tag in _RECORDS:
            return self._record(record, f"{_RECORDS[tag]} {record.get('name', '')}".strip(), size, depth), ()
        base, shape = self._type(record.get("baseType", "null"), depth)
        if tag == "DW_TAG_array_type":
            ranges = map(self._metadata.fields, self._metadata.items(record["elements"]))
            counts = tuple(max(int(each.get("count", 0)), 0) for each in ranges)
            if "DIFlagVector" in record.get("flags", ""):
                return DataType(f"{base.name}{counts[0]}", size, base.number, counts[0]), ()
            return base, counts + shape
        if tag == "DW_TAG_typedef" and not shape:
            return evolve(base, name=record["name"], aliases=(*base.aliases, base.name)), ()
        return base, shape

    def _record(self, record: dict[str, str], name: str, size: int, depth: int) -> DataType:
        if "elements" not in record:
            return DataType(name, 0)  # It is declared and never defined, so as opaque as void.
        fields: list[Field] = []
        for member in map(self._metadata.fields, self._metadata.items(record["elements"])):
            is_data = member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
            if not is_data or "DIFlagStaticMember" in member.get("flags", ""):
                continue
            offset = int(member.get("offset", 0)) // 8
            member_type, shape = self._type(member["baseType"], depth)
            if "name" in member:
                fields.append(Field(member["name"], offset, member_type, shape))
            else:  # The members of a base class, or of an anonymous struct or union, count as its parent's.
                fields += (evolve(inner, offset=offset + inner.offset) for inner in member_type.fields or ())
        found = DataType(name, size, fields=tuple(fields))
        if next(islice(_all_fields(found), MAX_FIELDS, None), None):
            raise _too_complex()
        return found


def required_sub_group_size(module: Module, kernel: Definition) -> int | None:
    node = dict(_ATTACHMENT.findall(kernel.header)).get("intel_reqd_sub_group_size")
    return int(module.metadata.items(node)[0].split()[1]) if node else None


def _all_fields(type: DataType) -> Iterator[Field]:
    pending = list(type.fields or ())
    while pending:
        field = pending.pop()
        pending += field.type.fields or ()
        yield field


def _holds_pointers(parameter: Parameter) -> bool:
    if parameter.type is None or parameter.kind is Kind.LOCAL:
        return False
    types = [parameter.type, *(field.type for field in _all_fields(parameter.type))]
    return any("pointer" in (each.name, *each.aliases) for each in types)


def _too_complex() -> BuildError:
    return BuildError(
        f"error: the type of a kernel's parameter is over the limit of {MAX_TYPE_DEPTH} levels of structs,"
        f" arrays and typedefs, or of {MAX_FIELDS} members with the nested ones; use `__global void *`"
    )


def _pointer_declaration(name: str, spelled: str, kind: Kind, const: bool) -> str:
    element, bracket, lengths = spelled[:-1].removeprefix(f"__{kind.value} ").partition("[")
    declarator = f"(*{name})[{lengths}" if bracket else f"*{name}"
    return f"__{kind.value} {'const ' * (const and kind is not Kind.CONSTANT)}{element} {declarator}"
