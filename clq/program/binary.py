"""The binary format, as docs/binary-format.md describes it. Every release must go on reading version 1."""

import json
import struct
from hashlib import sha256
from typing import Any

from attrs import frozen

from clq.compiler import bitcode, service
from clq.compiler.frontend import Unit, UnitKind
from clq.compiler.request import CodeOptions
from clq.compiler.signature import DataType, Field, Kind, Parameter, Signature
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.system.process import Stopper

MAGIC = b"\x89CLQ\r\n\x1a\n"
VERSION = 1
# The magic, the version, and the sizes of the manifest and the code.
_HEADER = struct.Struct("<8sIIQ")
_CHECKSUM_BYTES = sha256().digest_size


@frozen(eq=False)
class Binary:
    """A saved program whose checksum has been verified, and `data`, the bytes that it was read from."""

    data: bytes
    kind: UnitKind
    target: str
    options: CodeOptions
    eager: bool
    signatures: dict[str, Signature]
    code: bytes  # bitcode, or a driver's own binary


def save(unit: Unit, device: Device, stopper: Stopper) -> bytes:
    if compiler := device._own_compiler:
        return encode(unit, device._binary_kind, compiler.save(unit))
    # Nothing can call the rest of an executable, and with large headers that is nearly all of it.
    text = unit.module.only(*unit.module.kernels) if unit.kind is UnitKind.EXECUTABLE else unit.ir
    code = service.call(bitcode.from_text, [text], stopper)
    # With the very same text, a program from this binary shares its source's code in the cache.
    service.remember(bitcode.to_text, [code], text)
    return encode(unit, device._binary_kind, code)


def encode(unit: Unit, target: str, code: bytes) -> bytes:
    types = _TypeTable()
    kernels = [_kernel_record(signature, types) for signature in unit.signatures.values()]
    options = unit.options
    manifest = {
        "kind": unit.kind.value,
        "target": target,
        "options": {
            "checked": options.checked,
            "strict": options.strict,
            "relaxed_math": options.relaxed_math,
            "flush_subnormals": options.flush_subnormals,
            "eager": unit.eager,
            **({"sanitize": True} if options.sanitize else {}),
        },
        "types": types.records,
        "kernels": kernels,
    }
    text = json.dumps(manifest, separators=(",", ":")).encode()
    body = _HEADER.pack(MAGIC, VERSION, len(text), len(code)) + text + code
    return body + sha256(body).digest()


def decode(data: bytes) -> Binary:
    text, code = _sections(data)
    try:
        manifest = json.loads(text)
        types: list[DataType] = []
        for record in manifest["types"]:
            types.append(_read_type(record, types))
        options = manifest["options"]
        return Binary(
            data,
            UnitKind(manifest["kind"]),
            manifest["target"],
            CodeOptions(
                options["checked"],
                options["strict"],
                options["relaxed_math"],
                options.get("flush_subnormals", False),
                options.get("sanitize", False),
            ),
            options["eager"],
            {record["name"]: _read_kernel(record, types) for record in manifest["kernels"]},
            code,
        )
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _invalid(f"the binary's manifest cannot be read: {error!r}") from None


def _sections(data: bytes) -> tuple[bytes, bytes]:
    if not data or not MAGIC.startswith(data[: len(MAGIC)]):
        raise _invalid(
            "this is not a clq binary. Was it copied as text, or made by another OpenCL implementation?"
        )
    if len(data) < _HEADER.size + _CHECKSUM_BYTES:
        raise _invalid(f"the binary is truncated: it has only {len(data)} bytes")
    _, version, manifest_size, code_size = _HEADER.unpack_from(data)
    if version > VERSION:
        raise _invalid(
            f"the binary has format version {version}, which is newer than the version {VERSION} that this"
            " clq reads; upgrade clq, or build the program again from source"
        )
    code_start = _HEADER.size + manifest_size
    end = code_start + code_size
    if len(data) != end + _CHECKSUM_BYTES:
        raise _invalid(
            f"the binary is damaged or truncated: it has {len(data)} of {end + _CHECKSUM_BYTES} bytes"
        )
    if version == 0 or sha256(data[:end]).digest() != data[end:]:
        raise _invalid("the binary is damaged: its checksum is wrong")
    return data[_HEADER.size : code_start], data[code_start:end]


def _invalid(detail: str) -> Error:
    return Error(ErrorCode.INVALID_BINARY, detail)


class _TypeTable:
    """Numbers the types, each after those of its fields."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self._numbers: dict[int, int] = {}

    def number(self, type: DataType) -> int:
        if id(type) not in self._numbers:
            record: dict[str, Any] = {"name": type.name, "aliases": type.aliases, "size": type.size}
            if type.number is not None:
                record |= {"number": type.number, "lanes": type.lanes}
            if type.fields is not None:
                record["fields"] = [
                    {
                        "name": each.name,
                        "offset": each.offset,
                        "type": self.number(each.type),
                        "shape": each.shape,
                    }
                    for each in type.fields
                ]
            self._numbers[id(type)] = len(self.records)
            self.records.append(record)
        return self._numbers[id(type)]


def _kernel_record(signature: Signature, types: _TypeTable) -> dict[str, Any]:
    return {
        "name": signature.name,
        "required_local_size": signature.required_local_size,
        "uniform_groups": signature.uniform_groups,
        "required_sub_group_size": signature.required_sub_group_size,
        "parameters": [
            {
                "name": parameter.name,
                "declaration": parameter.declaration,
                "kind": parameter.kind.value,
                "type": None if parameter.type is None else types.number(parameter.type),
                "writable": parameter.writable,
                "image_kind": parameter.image_kind,
            }
            for parameter in signature.parameters
        ],
    }


def _read_type(record: dict[str, Any], earlier: list[DataType]) -> DataType:
    fields = None
    if "fields" in record:
        fields = tuple(
            Field(each["name"], each["offset"], earlier[each["type"]], tuple(each["shape"]))
            for each in record["fields"]
        )
    number, lanes = record.get("number"), record.get("lanes", 1)
    return DataType(record["name"], record["size"], number, lanes, fields, tuple(record["aliases"]))


def _read_kernel(record: dict[str, Any], types: list[DataType]) -> Signature:
    parameters = tuple(
        Parameter(
            each["name"],
            each["declaration"],
            Kind(each["kind"]),
            None if each["type"] is None else types[each["type"]],
            each["writable"],
            each["image_kind"],
        )
        for each in record["parameters"]
    )
    size = record["required_local_size"]
    lanes = record.get("required_sub_group_size")  # Older binaries lack it.
    return Signature(record["name"], parameters, size and tuple(size), record["uniform_groups"], lanes)
