"""Where clang and lld are."""

import os
from importlib.util import find_spec
from pathlib import Path

_spec = find_spec("ziglang")
assert _spec is not None and _spec.origin is not None
# The binary itself: `python -m ziglang` would start another interpreter first.
ZIG = Path(_spec.origin).with_name("zig.exe" if os.name == "nt" else "zig")
