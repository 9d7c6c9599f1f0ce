"""Links one ELF object of position-independent x86-64 code into one piece of read-only memory."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

_TABLE_OFFSET, _TABLE_SIZE = struct.Struct("<40xQ"), struct.Struct("<60xHH")
_SECTION, _SYMBOL, _RELOCATION = map(struct.Struct, ("<IIQQQQIIQQ", "<IBBHQQ", "<QIIq"))
_SYMBOLS, _RELOCATIONS = 2, 4  # types of sections
_WRITABLE, _ALLOCATED = 1, 2  # their flags
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_TABLE = 1, 2, 4, (9, 41, 42)  # types of relocations
# An import may be anywhere, so each is reached through a slot: its address, and then `jmp *-14(%rip)`.
_SLOT, _JUMP = struct.Struct("<Q8s"), b"\xff\x25\xf2\xff\xff\xff"
_JUMP_OFFSET = 8


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ObjectFile:
    """Raises ValueError for what it cannot link."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        (start,), (count, names) = _TABLE_OFFSET.unpack_from(data), _TABLE_SIZE.unpack_from(data)
        self._sections = [
            _Section(*_SECTION.unpack_from(data, start + n * _SECTION.size)) for n in range(count)
        ]
        table = next(each for each in self._sections if each.type == _SYMBOLS)
        self._symbols = [
            (self._text(table.link, name), section, value)
            for name, _, _, section, value, _ in _SYMBOL.iter_unpack(self._content(table))
        ]
        self._offsets: dict[int, int] = {}  # of the sections that are loaded
        self.size = len(self._symbols) * _SLOT.size  # The slots come first.
        for number, section in enumerate(self._sections):
            if section.flags & _ALLOCATED:
                name = self._text(names, section.name)
                if section.flags & _WRITABLE and section.size and not name.startswith(".data.rel.ro"):
                    raise ValueError(f"it has variables, in {name}")
                self._offsets[number] = self.size + -self.size % max(section.alignment, 1)
                self.size = self._offsets[number] + section.size

    def link(self, base: int, imports: Mapping[str, int]) -> tuple[bytes, dict[str, int]]:
        """Its `size` bytes for an address that starts a page, and the addresses of its symbols."""
        image, addresses = bytearray(self.size), []
        for number, offset in self._offsets.items():
            image[offset : offset + self._sections[number].size] = self._content(self._sections[number])
        for number, (name, section, value) in enumerate(self._symbols):
            if name and not section and name not in imports:
                raise ValueError(f"it needs {name}")
            addresses.append(
                base + self._offsets.get(section, 0) + value if section else imports.get(name, 0)
            )
            _SLOT.pack_into(image, number * _SLOT.size, addresses[-1], _JUMP)
        for table in self._sections:
            if table.type == _RELOCATIONS and table.info in self._offsets:
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(self._content(table)):
                    place = self._offsets[table.info] + offset
                    if kind == _ABSOLUTE:
                        struct.pack_into("<Q", image, place, addresses[symbol] + addend)
                    else:
                        target = self._target(kind, symbol, addresses[symbol] - base)
                        struct.pack_into("<i", image, place, target + addend - place)
        return bytes(image), {name: at for (name, _, _), at in zip(self._symbols, addresses, strict=True)}

    def _target(self, kind: int, symbol: int, offset: int) -> int:
        """Where in the image a relative reference leads."""
        name, section, _ = self._symbols[symbol]
        if kind in _THROUGH_TABLE:
            return symbol * _SLOT.size
        if kind == _CALL and not section:
            return symbol * _SLOT.size + _JUMP_OFFSET
        if kind in (_RELATIVE, _CALL) and section:
            return offset
        raise ValueError(f"it refers to {name} by a relocation of type {kind}")

    def _content(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def _text(self, table: int, offset: int) -> str:
        start = self._sections[table].offset + offset
        return self._data[start : self._data.index(0, start)].decode(errors="replace")
