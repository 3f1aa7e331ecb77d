"""The CUDA kernel, assembled and raced."""
