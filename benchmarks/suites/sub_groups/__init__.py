"""Kernels whose work-items exchange values within sub-groups, of whatever size a runtime chooses."""
