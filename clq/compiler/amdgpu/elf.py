"""Reads the little that clq needs from a code object, which is a 64-bit ELF shared library."""

import struct
from typing import NamedTuple

_HEADER = struct.Struct("<32xQQ6xHHHH2x")
_SEGMENT = struct.Struct("<I4xQQ8xQQ8x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I4xQ8x")
_RELOCATION = struct.Struct("<QQq")
_LOADED, _SYMBOLS, _RELOCATIONS, _NOTES = 1, 2, 4, 7
_SHORT_STRING, _UINT8 = 0xA0, 0xCC
_RELATIVE64 = 13


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int


class CodeObject:
    def __init__(self, data: bytes) -> None:
        self._data = data
        segments, sections, segment_size, segment_count, section_size, section_count = _HEADER.unpack_from(
            data
        )
        headers = [_SEGMENT.unpack_from(data, segments + n * segment_size) for n in range(segment_count)]
        self._segments: list[tuple[int, ...]] = [header[1:] for header in headers if header[0] == _LOADED]
        self._sections = [
            _Section(*_SECTION.unpack_from(data, sections + n * section_size)) for n in range(section_count)
        ]

    @property
    def loaded_size(self) -> int:
        return max(address + size for _, address, _, size in self._segments)

    def image(self, base: int = 0) -> bytearray:
        """Its bytes in memory, when it is loaded at `base`."""
        image = bytearray(self.loaded_size)
        for offset, address, stored, _ in self._segments:
            image[address : address + stored] = self._data[offset : offset + stored]
        for section in self._sections:
            if section.kind == _RELOCATIONS:
                for address, kind, addend in _RELOCATION.iter_unpack(self._contents(section)):
                    if kind != _RELATIVE64:
                        raise ValueError(f"the code object has a relocation of the unknown type {kind:#x}")
                    struct.pack_into("<Q", image, address, base + addend)
        return image

    def symbols(self) -> dict[str, int]:
        table = next(section for section in self._sections if section.kind == _SYMBOLS)
        names = self._contents(self._sections[table.link])
        return {
            names[start : names.index(0, start)].decode(): value
            for start, value in _SYMBOL.iter_unpack(self._contents(table))
        }

    def metadata(self, key: str) -> int:
        """A count from the MessagePack note that describes its one kernel."""
        note = self._contents(next(section for section in self._sections if section.kind == _NOTES))
        marker, *rest = note.partition(bytes([_SHORT_STRING | len(key)]) + key.encode())[2][:5]
        return marker if marker < _UINT8 else int.from_bytes(rest[: 1 << marker - _UINT8])

    def _contents(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]
