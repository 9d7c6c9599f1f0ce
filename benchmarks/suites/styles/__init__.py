"""Twelve kernels in the idioms of applications."""
