"""The facts of a launch that `clq inspect` is given on its command line."""

import struct
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from clq.compiler import abi
from clq.compiler.abi import Facts
from clq.compiler.signature import Kind, Parameter, Signature
from clq.devices.device import Device
from clq.errors import Error, ErrorCode
from clq.queue.arguments.geometry import Geometry


def is_wanted(arguments: Namespace) -> bool:
    return bool(arguments.global_size or arguments.local_size or arguments.arg)


def facts_of(arguments: Namespace, signature: Signature, device: Device) -> Facts:
    """What is not given stays unknown. Buffers are taken to be writable, and not to overlap."""
    words = dict(_sizes(arguments, signature, device))
    for parameter, slot in zip(signature.parameters, abi.slot_offsets(signature), strict=False):
        if (text := dict(arguments.arg).get(parameter.name)) is not None:
            try:
                words |= _argument(parameter, slot, text)
            except (ValueError, OverflowError, struct.error) as error:
                problem = f"{signature.name}: {parameter.declaration} cannot be {text!r}: {error}"
                raise Error(ErrorCode.INVALID_ARG_VALUE, problem) from None
    return Facts(tuple(sorted(words.items())), disjoint=True)


def check_names(arguments: Namespace, signatures: list[Signature]) -> None:
    known = dict.fromkeys(parameter.name for signature in signatures for parameter in signature.parameters)
    for name, _ in arguments.arg:
        if name not in known:
            problem = f"no kernel has an argument {name!r}: they take {', '.join(known) or 'none'}"
            raise Error(ErrorCode.INVALID_ARG_INDEX, problem)


def _sizes(arguments: Namespace, signature: Signature, device: Device) -> Iterator[tuple[int, int]]:
    whole, local = arguments.global_size, arguments.local_size
    if header := (whole or local) and Geometry(signature, device).header(whole or local, local, None):
        known = range(0, abi.PRINTF_BUFFER, 8) if whole else range(abi.LOCAL_SIZE, abi.GLOBAL_OFFSET, 8)
        yield from (word for word in _words(0, header) if word[0] in known)


def _argument(parameter: Parameter, slot: int, text: str) -> dict[int, int]:
    type = parameter.type
    if parameter.kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.LOCAL):
        size = int(text, 0) * ((type and type.size) or 1)
        sizes = struct.pack("<Q", size) * (1 if parameter.kind is Kind.LOCAL else 2)
        return dict(_words(slot + 8, sizes))
    if type is None or type.number is None or parameter.kind is not Kind.VALUE:
        raise ValueError("only numbers, vectors and the lengths of arrays can be given")
    numbers = [float(word) if type.number[0] == "f" else int(word, 0) for word in text.split(",")]
    if len(numbers) != type.lanes:
        raise ValueError(f"it has {type.lanes} elements")
    return dict(_words(slot, np.array(numbers, type.number).tobytes().ljust(abi.slot_size(parameter), b"\0")))


def _words(start: int, data: bytes) -> Iterator[tuple[int, int]]:
    return ((start + 8 * index, word) for index, (word,) in enumerate(struct.iter_unpack("<Q", data)))
