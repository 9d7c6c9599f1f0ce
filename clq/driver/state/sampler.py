"""Samplers."""

from clq.driver.entries import Type
from clq.driver.state.context import Context
from clq.driver.state.objects import HandleOwner
from clq.memory import image

ADDRESSING_MODES = dict(enumerate(("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"), 0x1130))
FILTER_MODES = dict(enumerate(("nearest", "linear"), 0x1140))


class Sampler(HandleOwner):
    __slots__ = ("addressing", "context", "filter", "normalized", "properties", "slot")
    type = Type.SAMPLER
    context: Context
    read = write = None  # As a launch's argument, it touches no memory.

    def __init__(
        self, context: Context, normalized: bool, addressing: int, filter: int, properties: list[int]
    ) -> None:
        self.context, self.properties = context, properties
        self.normalized, self.addressing, self.filter = normalized, addressing, filter
        modes = ADDRESSING_MODES[addressing], FILTER_MODES[filter]
        self.slot = image.Sampler(normalized, *modes)._slot  # type: ignore[arg-type]
        super().__init__(context)
