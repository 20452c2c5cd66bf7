"""The solver on an NVIDIA card: CuPy holds the arrays and runs cuFFT, and Numba compiles the kernels."""
