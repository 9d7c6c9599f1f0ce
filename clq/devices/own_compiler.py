"""The compiler of a device that takes source, as a vendor's driver does."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from clq.compiler.frontend import Source, Unit, UnitKind
from clq.compiler.frontend.options import LinkOptions
from clq.compiler.signature import Signature
from clq.system.process import Stopper


class OwnCompiler(Protocol):
    """Stands in for clq's compiler. Its methods run off the event loop, and raise Error.

    The requests that its units make go to `Device._load`.
    """

    def translate(self, source: Source, options: str, kind: UnitKind, stopper: Stopper) -> Unit: ...

    def link(self, units: Sequence[Unit], options: LinkOptions, stopper: Stopper) -> Unit: ...

    def save(self, unit: Unit) -> bytes:
        """The code of a binary."""

    def restore(self, code: bytes, kind: UnitKind, signatures: Mapping[str, Signature]) -> Unit: ...
