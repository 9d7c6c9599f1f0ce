"""Measurements of clq, one topic a module. `python -m benchmarks` runs them."""
