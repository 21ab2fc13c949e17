"""All Numba code. Kernels allocate nothing and trust their callers for array sizes."""
