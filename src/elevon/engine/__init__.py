"""The native engine: C++ kernels behind JAX's foreign-function interface."""
