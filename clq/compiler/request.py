"""What a back end needs to generate the code of one kernel."""

from attrs import frozen

from clq.compiler.findings import Legend
from clq.compiler.signature import Signature

PROGRAM_VARIABLE = "addrspace(1) global"  # in its definition


@frozen
class CodeOptions:
    """The build options that matter after the front end."""

    checked: bool = True  # off with -clq-unchecked
    strict: bool = False  # -clq-strict: a read outside is a fault
    relaxed_math: bool = False  # -cl-fast-relaxed-math or -cl-unsafe-math-optimizations
    flush_subnormals: bool = False  # -cl-denorms-are-zero
    sanitize: bool = False  # -clq-sanitize


@frozen
class CodegenRequest:
    ir: str  # clang's unoptimized text with line tables, linked, with the built-ins still undefined
    signature: Signature
    options: CodeOptions = CodeOptions()
    # Whether its pointers escape, as the kernel's first build found. All builds must take the same launches.
    pointers_escape: bool | None = None
    legend: Legend | None = None  # of the sanitizer in the first build, to which the others add

    @property
    def has_variables(self) -> bool:
        return PROGRAM_VARIABLE in self.ir
