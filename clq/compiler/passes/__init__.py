"""Target-neutral transformations. `pipeline.py` gives their order."""
