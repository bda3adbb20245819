"""The hot primitives as Triton kernels, which fuse products on tensor cores with what follows them."""
