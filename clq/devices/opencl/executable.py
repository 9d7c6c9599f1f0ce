"""A kernel inside a driver."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import pyopencl as cl

from clq.compiler import abi
from clq.compiler.signature import Parameter, Signature
from clq.devices.executable import Executable, ProgramState
from clq.devices.opencl.programs import DriverKernel
from clq.errors import BuildError


class Slice(NamedTuple):
    parameter: Parameter
    address: int
    nbytes: int


class Arguments:
    """A launch block, once it has been set in a driver's kernel."""

    def __init__(self, block: bytes, sizes: tuple[Any, ...]) -> None:
        self.block, self.sizes = block, sizes
        self.values: list[Any] = []  # only to keep them alive
        self.slices: list[Slice] = []
        self.stand_ins: dict[tuple[int, int], cl.Buffer] = {}
        self.has_images = False
        # Copies that go with the launch.
        self.before: list[Callable[[], cl.Event]] = []
        self.after: list[Callable[[], cl.Event]] = []

    @property
    def is_reusable(self) -> bool:
        return not (self.has_images or self.stand_ins)


class DriverExecutable(Executable):
    def __init__(self, program: ProgramState, signature: Signature, kernel: DriverKernel) -> None:
        super().__init__(
            program,
            local_bytes=kernel.local_bytes,
            private_bytes=kernel.private_bytes,
            notes=(kernel.log,) if kernel.log else (),
            resources={"max_work_group_size": kernel.max_group_items},
        )
        if kernel.parameters != len(signature.parameters):
            raise BuildError(
                f"{signature.name}: error: the driver finds {kernel.parameters} parameters, and clq finds"
                f" {len(signature.parameters)}; they must not depend on a vendor's macros"
            )
        self.signature, self.kernel = signature, kernel
        slots = [slice(*ends) for ends in pairwise(abi.slot_offsets(signature))]
        self.slots = list(zip(signature.parameters, slots, strict=True))
        self.arguments: Arguments | None = None  # what the driver's kernel has now
        self.last_ns: int | None = None  # how long its latest launch ran
