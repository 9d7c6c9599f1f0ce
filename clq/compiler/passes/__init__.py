"""Target-neutral passes. `pipeline.py` gives their order."""
