"""Sixteen textbook kernels."""
