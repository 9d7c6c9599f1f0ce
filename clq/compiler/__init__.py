"""From OpenCL C to machine code. Knows nothing of trio."""
