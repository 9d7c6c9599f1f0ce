"""A driver's kernel, ready to be launched."""

from itertools import pairwise
from typing import Any

from clq.compiler import abi
from clq.compiler.signature import Signature
from clq.devices.executable import Executable, ProgramState
from clq.devices.opencl import driver
from clq.devices.opencl.kernel import DriverKernel
from clq.errors import BuildError, Error, ErrorCode


class DriverExecutable(Executable):
    """A driver's kernel, whose parameters agree in number with clq's signature."""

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
        self.name, self.kernel = signature.name, kernel
        slots = [slice(*ends) for ends in pairwise(abi.slot_offsets(signature))]
        self.slots = list(zip(signature.parameters, slots, strict=True))
        self.latest: Any = None  # the arguments of its latest launch, while they can serve again
        self.last_ns = 0  # how long its latest launch ran

    def refusal(self, status: int, block: bytes) -> Error:
        """The error for a launch that the driver did not take."""
        problem = f"{self.name}: the driver refused the launch"
        words = abi.HEADER.unpack_from(block)
        size, local = (words[start : start + words[abi.WORK_DIM // 8]] for start in (0, 3))
        if any(part and whole % part for whole, part in zip(size, local, strict=True)):
            problem += f"; it may need local_size {local} to divide global_size {size}"
        # The launch is not refused beforehand, since a driver may take larger groups than it promises.
        elif status in (ErrorCode.INVALID_WORK_GROUP_SIZE, ErrorCode.OUT_OF_RESOURCES):
            problem += (
                f"; it promises groups of up to {self.kernel.max_group_items} work-items for this kernel"
            )
        return driver.failure(status, problem)
