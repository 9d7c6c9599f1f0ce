"""clq: an async task-graph engine for OpenCL kernels."""
