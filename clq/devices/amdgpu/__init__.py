"""AMD GPUs: the hardware through ROCm, a simulator, and chips that clq only builds for."""

from clq.devices.amdgpu.specs import discover, from_spec

__all__ = ["discover", "from_spec"]
