"""The chips that clq builds for, and their limits."""

from attrs import frozen

from clq.compiler.signature import SUB_GROUP_SIZES

MAX_WORK_GROUP_SIZE = 1024


@frozen
class Chip:
    name: str
    wave_size: int
    local_bytes: int = 64 << 10  # of a work-group

    @property
    def private_bytes(self) -> int:
        """Of a work-item. A wave has just under 8 MiB of scratch, and some is left for spilled registers."""
        return (15 << 19) // self.wave_size

    @property
    def sub_group_sizes(self) -> tuple[int, ...]:
        return tuple(size for size in SUB_GROUP_SIZES if size <= self.wave_size)


_WAVE64 = "900 902 904 906 908 909 90a 90c 942"
_WAVE32 = "1010 1011 1012 1013 1030 1031 1032 1033 1034 1035 1036"
_WAVE32 += " 1100 1101 1102 1103 1150 1151 1152 1153 1200 1201"
CHIPS = {
    chip.name: chip
    for chip in (
        *(Chip(f"gfx{number}", 64) for number in _WAVE64.split()),
        Chip("gfx950", 64, 160 << 10),
        *(Chip(f"gfx{number}", 32) for number in _WAVE32.split()),
    )
}
