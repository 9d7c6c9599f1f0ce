"""Target-neutral transformations. `compiler/pipeline.py` gives their order."""
