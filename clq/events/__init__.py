"""Events, their dependency graph and its scheduler. Knows nothing of kernels."""
