"""Code generation for the CPU device."""
