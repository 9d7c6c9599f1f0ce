"""Transformations of the IR that only the CPU needs."""
