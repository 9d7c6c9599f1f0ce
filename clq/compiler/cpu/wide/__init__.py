"""Widening: runs many work-items at once, one in each lane of a vector."""
