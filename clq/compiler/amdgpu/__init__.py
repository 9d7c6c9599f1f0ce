"""Code generation for AMD GPUs."""
