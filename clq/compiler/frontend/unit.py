"""What the front end makes of a program."""

from collections.abc import Mapping
from enum import Enum

from attrs import frozen

from clq.compiler.job import CodeOptions, Job
from clq.compiler.llvm_text.module import Module
from clq.compiler.signature import Signature


class UnitKind(Enum):
    OBJECT = "object"
    LIBRARY = "library"
    EXECUTABLE = "executable"


@frozen(eq=False)
class Unit:
    kind: UnitKind
    module: Module
    signatures: Mapping[str, Signature]
    options: CodeOptions
    eager: bool  # -clq-eager
    log: str

    @property
    def ir(self) -> str:
        return self.module.text

    def job(self, kernel: str) -> Job:
        return Job(self.module.only(kernel), self.signatures[kernel], self.options)
