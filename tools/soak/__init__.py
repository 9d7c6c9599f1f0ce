"""Runs random kernels on clq and as plain C, and shrinks those on which the two differ."""
