"""The ways through the compiler, and a launch on any of them."""

from typing import NamedTuple

import attrs
import numpy as np

import clq
from clq.compiler import service
from clq.compiler.service import tasks


class Path(NamedTuple):
    width: int  # 1 runs one work-item at a time
    options: str = ""
    threads: int = 2

    def __str__(self):
        return f"{self.width}{self.options.replace(' ', '')}"

    @property
    def device(self):
        return attrs.evolve(clq.get_devices()[0], width=self.width, compute_units=self.threads)

    def open_context(self):
        return clq.open_context([self.device])

    async def run(self, source, size, *args, local_size=None, offset=None, options=""):
        """Runs the kernel `k`. Arrays are its buffers, and change in place."""
        async with self.open_context() as ctx:
            program = ctx.program(source, options=f"-w {self.options} {options}")
            args = [ctx.buffer(arg, copy=False) if isinstance(arg, np.ndarray) else arg for arg in args]
            queue = ctx.queue()
            await queue.enqueue_nd_range(
                program.kernel("k"), size, local_size, args=args, global_offset=offset
            )
        return program


ONE_AT_A_TIME, QUICK, EAGER = Path(1), Path(8), Path(4, "-clq-eager")
PATHS = (ONE_AT_A_TIME, QUICK, EAGER)


def alter_builds(monkeypatch, alter):
    """Has `alter(request, target, facts)` return the three that each CPU build is given instead."""
    call = service.call

    def altered(function, arguments, *rest, **options):
        return call(
            function, alter(*arguments) if function is tasks.cpu_code else arguments, *rest, **options
        )

    monkeypatch.setattr(service, "call", altered)


def forget(monkeypatch, is_forgotten):
    """Specialized builds no longer know the words of the launch block whose offsets are chosen."""

    def alter(request, target, facts):
        words = tuple(word for word in facts.words if not is_forgotten(word[0])) if facts else ()
        return request, target, facts and attrs.evolve(facts, words=words)

    alter_builds(monkeypatch, alter)
