"""What the front end makes of a program."""

from collections.abc import Mapping
from enum import Enum

from attrs import frozen

from clq.compiler.llvm_text.module import Module
from clq.compiler.request import CodegenRequest, CodeOptions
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

    def request(self, kernel: str) -> CodegenRequest:
        return CodegenRequest(self.module.only(kernel), self.signatures[kernel], self.options)

    job = request  # as a released manual calls it
