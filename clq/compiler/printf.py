"""The buffer that a launch's printf calls fill, and the text that it stands for.

The buffer starts as zeros. Its first 8 bytes count the bytes that calls have asked for, whether or
not they fitted. Each call that fitted follows as its size in 8 bytes and then one item for the
format and one for each argument. An item is an ITEM head and its payload, padded to 8 bytes.
"""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache, partial
from operator import call
from typing import Any, NamedTuple, TypeAlias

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
_INTEGER_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_POINTER_BYTES = 8
_CALL_HEAD = struct.Struct("<Q4xI")  # the call's size, and the bytes of its format's payload
_FORMAT_OFFSET = COUNTER.size + ITEM.size + _POINTER_BYTES
# Work is counted in about what one conversion takes, so that a step is about a millisecond.
_STEP_COST, _CALL_COST, _LOOKUP_COST, _COMPILE_COST, _BYTES_PER_COST = 2000, 3, 4, 12, 64
_MAX_TEMPLATES = 1024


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


class _Item(NamedTuple):
    """What a template knows of an argument. Only one that a `*` takes has its value here."""

    kind: int
    element_bytes: int
    offset: int  # of the payload, in the call
    length: int
    number: int | None = None


class _Value(NamedTuple):
    """Where a value lies in a call, its code for `struct`, and what makes text of it."""

    offset: int
    code: str
    convert: Callable[[Any], bytes]


_Unpack: TypeAlias = Callable[[memoryview, int], tuple[Any, ...]]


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
    return {position for position, letter in enumerate(_letters(format)) if letter == b"s"}


@lru_cache(maxsize=256)
def _letters(format: bytes) -> tuple[bytes, ...]:
    """For each argument, the `*` or the letter that takes it."""
    letters: list[bytes] = []
    for piece in parse(format):
        if isinstance(piece, Conversion):
            letters += [b"*"] * [piece.width, piece.precision].count(b"*") + [piece.letter]
    return tuple(letters)


class Decoder:
    """Reads the whole calls in a finished launch's buffer as text, a little at a time."""

    def __init__(self, buffer: memoryview) -> None:
        (asked,) = COUNTER.unpack_from(buffer)
        self._calls = buffer.cast("B")[COUNTER.size : COUNTER.size + asked]
        self._is_cut = asked > len(self._calls)
        self._at = self._written = self._budget = 0
        self._templates: dict[tuple[bytes, tuple[_Item, ...]], _Template] = {}
        self._latest: dict[tuple[int, bytes], _Template] = {}  # by a call's size and format
        self._problems: dict[str, None] = {}
        self.is_done = False

    @property
    def problems(self) -> list[str]:
        """For the user, as warnings."""
        cut = f"printf's output was cut: one launch has room for {BUFFER_BYTES >> 20} MiB"
        return [*self._problems, *[cut] * self._is_cut]

    def read(self) -> bytes:
        """The text of the next calls: about a millisecond's work."""
        calls, latest, at, text = self._calls, self._latest, self._at, bytearray()
        end, room, read_head = len(calls), BUFFER_BYTES - self._written, _CALL_HEAD.unpack_from
        self._budget = _STEP_COST
        while at + _FORMAT_OFFSET <= end:
            size, length = read_head(calls, at)
            if not _FORMAT_OFFSET <= size <= end - at:
                break
            if len(text) > room:
                self._is_cut = True
                break
            if self._budget * _BYTES_PER_COST < len(text):
                self._at, self._written = at, self._written + len(text)
                return bytes(text)
            key = size, calls[at + _FORMAT_OFFSET : at + min(size, _CALL_HEAD.size + length)].tobytes()
            template = latest.get(key)
            if template is None or template.read_shape(calls, at) != template.shape:
                template = self._template_for(key, calls[at : at + size])
            if template is not None:
                text += template.pattern % tuple(
                    map(call, template.converters, template.read_values(calls, at))
                )
                self._budget -= template.cost
            at += size
        self.is_done = True
        return bytes(text)

    def _template_for(self, key: tuple[int, bytes], record: memoryview) -> "_Template | None":
        format = key[1]
        items = _items(record, format)
        self._budget -= _LOOKUP_COST * (1 + len(items))
        if not items:
            return None
        template = self._templates.get((format, items))
        if template is None:
            if len(self._templates) == _MAX_TEMPLATES:
                self._templates.clear()
                self._latest.clear()
            template = self._templates[format, items] = _Template(format, items, record)
            self._budget -= _COMPILE_COST * (len(parse(format)) + template.cost)
            self._problems |= dict.fromkeys(template.problems[: _MAX_PROBLEMS - len(self._problems)])
        self._latest[key] = template
        return template


class _Template:
    """A format, compiled for the calls of one shape: the kinds and sizes of the items, and what `*`s take."""

    def __init__(self, format: bytes, items: Sequence[_Item], record: memoryview) -> None:
        self.problems: list[str] = []
        pattern, arguments = [], iter(items[1:])
        values: list[_Value] = []
        for piece in parse(format):
            if isinstance(piece, bytes):
                pattern.append(piece.replace(b"%", b"%%"))
                continue
            try:
                lanes = _compile(piece, arguments)
            except _BadConversion as reason:
                spelling, whole = (text.decode(errors="replace") for text in (piece.text, format[:80]))
                self.problems.append(f"printf({whole!r}): {spelling!r} {reason}")
                pattern.append(piece.text.replace(b"%", b"%%"))
            else:
                values += lanes
                pattern.append(b",".join([b"%b"] * len(lanes)))
        self.pattern, self.cost = b"".join(pattern), _CALL_COST + len(values)
        self.converters = [value.convert for value in values]
        self.read_values = _reader([(value.offset, value.code) for value in values])
        heads = [(item.offset - ITEM.size, "Q") for item in items]
        stars = [(item.offset, "i") for item in items if item.number is not None]
        self.read_shape = _reader(sorted(heads + stars))
        self.shape = self.read_shape(record, 0)


def _reader(fields: Sequence[tuple[int, str]]) -> _Unpack:
    """Of these codes at these offsets, which rise."""
    layout, end = ["<"], 0
    for offset, code in fields:
        layout.append(f"{offset - end}x{code}")
        end = offset + struct.calcsize(f"<{code}")
    return struct.Struct("".join(layout)).unpack_from


def _items(record: memoryview, format: bytes) -> tuple[_Item, ...]:
    """None of a call that is half written, as a launch that is stopped may leave its last ones."""
    letters, at = _letters(format), COUNTER.size
    items: list[_Item] = []
    while at + ITEM.size <= len(record):
        kind, element_bytes, length = ITEM.unpack_from(record, at)
        start, at = at + ITEM.size, at + ITEM.size + -(-length // 8) * 8
        if not 0 < element_bytes <= length or at > len(record):
            return ()
        is_star = 0 < len(items) <= len(letters) and letters[len(items) - 1] == b"*"
        number = (
            int.from_bytes(record[start : start + min(length, 4)], "little", signed=True) if is_star else None
        )
        items.append(_Item(kind, element_bytes, start, length, number))
    return tuple(items)


def _compile(conversion: Conversion, arguments: Iterator[_Item]) -> list[_Value]:
    """One value for each lane."""
    field = _field(conversion, arguments)
    item, letter = _take(arguments), conversion.letter.decode("latin-1")
    if letter in ("s", "c", "p"):
        return [_text(letter, item, field)]
    if letter and letter in "diouxX":
        (offsets, code), convert = _integers(conversion, item), _integer_converter(letter, field)
    elif letter and letter in "fFeEgGaA":
        (offsets, code), convert = _floats(item), _float_converter(letter, field)
    else:
        raise _BadConversion("is not a conversion")
    if len(offsets) != int(conversion.lanes or 1):
        raise _BadConversion(f"got {len(offsets)} values")
    return [_Value(offset, code, convert) for offset in offsets]


def _take(arguments: Iterator[_Item]) -> _Item:
    item = next(arguments, None)
    if item is None:
        raise _BadConversion("has no argument")
    return item


def _field(conversion: Conversion, arguments: Iterator[_Item]) -> _Field:
    def number(digits: bytes) -> int:
        if digits == b"*":
            return _take(arguments).number or 0
        return int(digits or 0)

    width = number(conversion.width)
    precision = -1 if conversion.precision is None else number(conversion.precision)
    if max(abs(width), precision) > MAX_FIELD:
        _take(arguments)
        raise _BadConversion(f"has a width or precision over the limit of {MAX_FIELD}")
    flags = conversion.flags.decode() + "-" * (width < 0)
    return _Field(flags, abs(width), precision if precision >= 0 else None)


def _text(letter: str, item: _Item, field: _Field) -> _Value:
    pad = partial(_pad, field=field) if field.width else bytes
    if letter == "p":
        code = f"{min(item.length, _POINTER_BYTES)}s"
        return _Value(item.offset, code, lambda data: pad(b"%#x" % int.from_bytes(data, "little")))
    if letter == "c" and item.kind == Kind.INTEGER:
        return _Value(item.offset, "c", pad)
    if letter == "s" and item.kind == Kind.STRING:
        characters = range(item.length)[_POINTER_BYTES:][: field.precision]
        return _Value(item.offset + _POINTER_BYTES, f"{len(characters)}s", pad)
    raise _BadConversion(f"got no {'string' if letter == 's' else 'character'}")


def _integers(conversion: Conversion, item: _Item) -> tuple[range, str]:
    """Where its lanes are, and their code."""
    size, step, length = _LENGTH_BYTES.get(conversion.length, 8), item.element_bytes, item.length
    if conversion.lanes and step == length:  # AMD's calling convention packs a small vector.
        step, length = size, min(length, size * int(conversion.lanes))
    elif conversion.lanes and not conversion.length:
        size = step
    code = _INTEGER_CODES.get(min(size, step, length))
    if item.kind != Kind.INTEGER or code is None:
        raise _BadConversion("got no integer")
    offsets = range(item.offset, item.offset + length - min(size, step, length) + 1, step)
    return offsets, code.lower() if conversion.letter in b"di" else code


def _floats(item: _Item) -> tuple[range, str]:
    step = item.element_bytes
    if item.kind != Kind.FLOAT or step not in _FLOAT_CODES:
        raise _BadConversion("got no floating-point number")
    return range(item.offset, item.offset + item.length - step + 1, step), _FLOAT_CODES[step]


def _integer_converter(letter: str, field: _Field) -> Callable[[int], bytes]:
    # Python's `%` differs from C's with a precision, with `#`, and in giving an unsigned number a sign.
    if field.precision is None and set(field.flags) <= set("-0+ " if letter in "di" else "-0"):
        return _python_format(letter, field).__mod__
    return lambda value: _format_integer(letter, value, field)


def _float_converter(letter: str, field: _Field) -> Callable[[float], bytes]:
    # Python's `%` has no %a, drops the sign of a NaN, and pads infinity with zeros.
    if letter in "aA":
        return lambda value: _format_hexadecimal(letter, value, field)
    format, special = _python_format(letter, field), lru_cache(partial(_format_special, letter, field))
    return lambda value: (
        format % value if math.isfinite(value) else special(math.copysign(1, value), math.isinf(value))
    )


def _python_format(letter: str, field: _Field) -> bytes:
    precision = "" if field.precision is None else f".{field.precision}"
    return f"%{field.flags}{field.width or ''}{precision}{letter}".encode()


def _format_integer(letter: str, value: int, field: _Field) -> bytes:
    digits = format(abs(value), letter if letter in "oxX" else "d") if value else ""
    digits = digits.zfill(1 if field.precision is None else field.precision)
    prefix = _sign(value < 0, field) if letter in "di" else ""
    if "#" in field.flags and letter == "o" and not digits.startswith("0"):
        digits = "0" + digits
    elif "#" in field.flags and letter in "xX" and value:
        prefix = "0" + letter
    return _pad_number(prefix, digits, field, zeros=field.precision is None)


def _format_hexadecimal(letter: str, value: float, field: _Field) -> bytes:
    sign = math.copysign(1, value)
    if not math.isfinite(value):
        return _format_special(letter, field, sign, math.isinf(value))
    digits = _hexadecimal(abs(value), field.precision, "#" in field.flags)
    text = _pad_number(_sign(sign < 0, field) + "0x", digits, field, zeros=True)
    return text.upper() if letter == "A" else text


def _format_special(letter: str, field: _Field, sign: float, is_infinite: bool) -> bytes:
    text = _pad_number(_sign(sign < 0, field), "inf" if is_infinite else "nan", field, zeros=False)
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
