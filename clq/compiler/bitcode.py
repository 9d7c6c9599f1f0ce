"""LLVM's bitcode and linker. These functions load LLVM, so they are for the helper process.

Binaries hold bitcode because every later LLVM reads it, which is not true of the text.
"""

from collections.abc import Sequence

from clq.errors import BuildError, Error, ErrorCode


def from_text(text: str) -> bytes:
    from llvmlite import binding as llvm

    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        return bytes(module.as_bitcode())


def to_text(bitcode: bytes) -> str:
    from llvmlite import binding as llvm

    try:
        with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as module:
            module.verify()
            return str(module)
    except RuntimeError as error:
        raise Error(ErrorCode.INVALID_BINARY, f"the binary's code cannot be read: {error}") from None


def link(texts: Sequence[str]) -> str:
    from llvmlite import binding as llvm

    with llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as linked:
        for text in texts[1:]:
            with llvm.parse_assembly(text, context) as module:
                try:
                    linked.link_in(module)
                except RuntimeError as error:
                    raise BuildError(f"error: {error}") from None
        return str(linked)
