"""Buffers, and where their bytes are."""
