"""-clq-sanitize, which docs/sanitizer-design.md explains. `instrument.py` has the pass."""
