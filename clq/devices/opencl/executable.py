"""A kernel inside a driver."""

from itertools import pairwise

from clq.compiler import abi
from clq.compiler.signature import Signature
from clq.devices.executable import Executable, ProgramState
from clq.devices.opencl.programs import DriverKernel
from clq.errors import BuildError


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
        self.slots = [slice(*ends) for ends in pairwise(abi.slot_offsets(signature))]
        self.last_ns: int | None = None  # how long its latest launch ran
