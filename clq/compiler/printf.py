"""The buffer that a launch's printf calls fill, and the text that it stands for.

The buffer starts as zeros. Its first 8 bytes count the bytes that calls have asked for, whether or
not they fitted. Each call that fitted follows as its size in 8 bytes and then one item for the
format and one for each argument. An item is an ITEM head and its payload, padded to 8 bytes.
"""

import math
import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

BUFFER_BYTES = 16 << 20
MAX_FIELD = 4096  # of a width or a precision
COUNTER = struct.Struct("<Q")
ITEM = struct.Struct("<HHI")  # its Kind, the bytes of one element, the bytes of the payload

_MAX_PROBLEMS = 10
_CONVERSION = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\d{1,9}|\*)?(?:\.(?P<precision>\*|\d{0,9}))?"
    rb"(?:v(?P<lanes>16|[2348]))?(?P<length>hh|hl|h|ll|l|z|t|j)?(?P<letter>.?)",
    re.DOTALL,
)
_LENGTH_BYTES = {b"hh": 1, b"h": 2, b"hl": 4, b"": 4}
_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}


class Kind(IntEnum):
    INTEGER = 0
    FLOAT = 1
    POINTER = 2
    STRING = 3  # the pointer, and then its text without the terminator


class Conversion(NamedTuple):
    """A `%` and what belongs to it. The parts that are left out are empty."""

    text: bytes
    flags: bytes
    width: bytes
    precision: bytes | None
    lanes: bytes
    length: bytes
    letter: bytes


class Output(NamedTuple):
    text: str
    problems: list[str]  # for the user, as warnings


class _Item(NamedTuple):
    kind: int
    element_bytes: int
    payload: bytes


class _Field(NamedTuple):
    flags: str
    width: int
    precision: int | None


class _BadConversion(Exception):
    pass


@lru_cache(maxsize=256)
def parse(format: bytes) -> tuple[bytes | Conversion, ...]:
    pieces: list[bytes | Conversion] = []
    end = 0
    for match in _CONVERSION.finditer(format):
        parts = {name: part or b"" for name, part in match.groupdict().items() if name != "precision"}
        conversion = Conversion(match[0], precision=match["precision"], **parts)
        pieces += [format[end : match.start()], b"%" if conversion.letter == b"%" else conversion]
        end = match.end()
    return (*pieces, format[end:])


def string_arguments(format: bytes) -> set[int]:
    """The positions, among the arguments after the format, of those that `%s` takes."""
    letters: list[bytes] = []
    for piece in parse(format):
        if isinstance(piece, Conversion):
            letters += [b"*"] * piece.text.count(b"*") + [piece.letter]
    return {position for position, letter in enumerate(letters) if letter == b"s"}


def decode(buffer: memoryview) -> Output:
    """The whole calls in a finished launch's buffer."""
    (asked,) = COUNTER.unpack_from(buffer)
    cut = COUNTER.size + asked > len(buffer)
    text = bytearray()
    problems: dict[str, None] = {}
    for format, *arguments in _calls(bytes(buffer[COUNTER.size : COUNTER.size + asked])):
        if len(text) > BUFFER_BYTES:
            cut = True
            break
        text += _render(format.payload[8:], iter(arguments), problems)
    warnings = list(problems)[:_MAX_PROBLEMS]
    if cut:
        warnings.append(f"printf's output was cut: one launch has room for {BUFFER_BYTES >> 20} MiB")
    return Output(text.decode(errors="replace"), warnings)


def _calls(records: bytes) -> Iterator[list[_Item]]:
    start = 0
    while size := int.from_bytes(records[start : start + COUNTER.size], "little"):
        at, end = start + COUNTER.size, min(start + size, len(records))
        items = []
        while at + ITEM.size <= end:
            kind, element_bytes, length = ITEM.unpack_from(records, at)
            at += ITEM.size
            items.append(_Item(kind, element_bytes, records[at : at + length]))
            at += -(-length // 8) * 8
        # A launch that is stopped may leave its last calls half written.
        if items and all(item.element_bytes for item in items):
            yield items
        start += size


def _render(format: bytes, arguments: Iterator[_Item], problems: dict[str, None]) -> bytes:
    pieces = []
    for piece in parse(format):
        if isinstance(piece, bytes):
            pieces.append(piece)
            continue
        try:
            pieces.append(_convert(piece, arguments))
        except _BadConversion as reason:
            spelling, whole = (text.decode(errors="replace") for text in (piece.text, format[:80]))
            problems[f"printf({whole!r}): {spelling!r} {reason}"] = None
            pieces.append(piece.text)
    return b"".join(pieces)


def _convert(conversion: Conversion, arguments: Iterator[_Item]) -> bytes:
    field = _field(conversion, arguments)
    item, letter = _take(arguments), conversion.letter.decode("latin-1")
    if letter in ("s", "c", "p"):
        return _pad(_as_text(letter, item, field.precision), field)
    if letter and letter in "diouxX":
        texts = [_format_integer(letter, value, field) for value in _integers(conversion, item)]
    elif letter and letter in "fFeEgGaA":
        texts = [_format_float(letter, value, field) for value in _floats(item)]
    else:
        raise _BadConversion("is not a conversion")
    if len(texts) != int(conversion.lanes or 1):
        raise _BadConversion(f"got {len(texts)} values")
    return b",".join(texts)


def _take(arguments: Iterator[_Item]) -> _Item:
    item = next(arguments, None)
    if item is None:
        raise _BadConversion("has no argument")
    return item


def _field(conversion: Conversion, arguments: Iterator[_Item]) -> _Field:
    def number(digits: bytes) -> int:
        if digits == b"*":
            return int.from_bytes(_take(arguments).payload[:4], "little", signed=True)
        return int(digits or 0)

    width = number(conversion.width)
    precision = -1 if conversion.precision is None else number(conversion.precision)
    if max(abs(width), precision) > MAX_FIELD:
        _take(arguments)
        raise _BadConversion(f"has a width or precision over the limit of {MAX_FIELD}")
    flags = conversion.flags.decode() + "-" * (width < 0)
    return _Field(flags, abs(width), precision if precision >= 0 else None)


def _as_text(letter: str, item: _Item, precision: int | None) -> bytes:
    if letter == "p":
        return b"%#x" % int.from_bytes(item.payload[:8], "little")
    if letter == "c" and item.kind == Kind.INTEGER:
        return item.payload[:1]
    if letter == "s" and item.kind == Kind.STRING:
        return item.payload[8:][:precision]
    raise _BadConversion(f"got no {'string' if letter == 's' else 'character'}")


def _integers(conversion: Conversion, item: _Item) -> list[int]:
    if item.kind != Kind.INTEGER:
        raise _BadConversion("got no integer")
    size, step, payload = _LENGTH_BYTES.get(conversion.length, 8), item.element_bytes, item.payload
    if conversion.lanes and step == len(payload):  # AMD's calling convention packs a small vector.
        step, payload = size, payload[: size * int(conversion.lanes)]
    elif conversion.lanes and not conversion.length:
        size = step
    signed = conversion.letter in b"di"
    starts = range(0, len(payload), step)
    return [int.from_bytes(payload[at : at + min(size, step)], "little", signed=signed) for at in starts]


def _floats(item: _Item) -> list[float]:
    if item.kind != Kind.FLOAT:
        raise _BadConversion("got no floating-point number")
    return [value for (value,) in struct.iter_unpack("<" + _FLOAT_CODES[item.element_bytes], item.payload)]


def _format_integer(letter: str, value: int, field: _Field) -> bytes:
    digits = format(abs(value), letter if letter in "oxX" else "d") if value else ""
    digits = digits.zfill(1 if field.precision is None else field.precision)
    prefix = _sign(value < 0, field) if letter in "di" else ""
    if "#" in field.flags and letter == "o" and not digits.startswith("0"):
        digits = "0" + digits
    elif "#" in field.flags and letter in "xX" and value:
        prefix = "0" + letter
    return _pad_number(prefix, digits, field, zeros=field.precision is None)


def _format_float(letter: str, value: float, field: _Field) -> bytes:
    prefix, point, finite = (
        _sign(math.copysign(1, value) < 0, field),
        "#" in field.flags,
        math.isfinite(value),
    )
    if letter in "aA" and finite:
        prefix, digits = prefix + "0x", _hexadecimal(abs(value), field.precision, point)
    else:
        precision = 6 if field.precision is None else field.precision
        digits = format(abs(value), f"{'#' * point}.{precision}{letter.lower() if finite else 'f'}")
    text = _pad_number(prefix, digits, field, zeros=finite)
    return text.upper() if letter.isupper() else text


def _hexadecimal(value: float, precision: int | None, point: bool) -> str:
    mantissa, exponent = value.hex()[2:].split("p")
    whole, fraction = mantissa[0], mantissa[2:].rstrip("0")
    if precision is not None and precision < len(fraction):
        rounded = round(int(whole + fraction, 16) / 16 ** (len(fraction) - precision))
        whole, fraction = (digits := f"{rounded:0{precision + 1}x}")[0], digits[1:]
    fraction = fraction.ljust(precision or 0, "0")
    return f"{whole}{'.' * bool(fraction or point)}{fraction}p{exponent}"


def _sign(negative: bool, field: _Field) -> str:
    return "-" if negative else "+" if "+" in field.flags else " " if " " in field.flags else ""


def _pad_number(prefix: str, digits: str, field: _Field, *, zeros: bool) -> bytes:
    if zeros and "0" in field.flags and "-" not in field.flags:
        digits = digits.rjust(field.width - len(prefix), "0")
    return _pad((prefix + digits).encode(), field)


def _pad(text: bytes, field: _Field) -> bytes:
    return text.ljust(field.width) if "-" in field.flags else text.rjust(field.width)
