"""Convolution and fused kernels, on the CPU and the GPU."""
