"""Lowering to an LLVM module: all that the scalar and the widened code of a kernel have in common."""
