"""The numba runtime: how kernels are compiled and cached, and the structs and memory that they work on."""
