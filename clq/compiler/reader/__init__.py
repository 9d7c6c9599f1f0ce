"""Reads clang's LLVM text into clq's IR."""
