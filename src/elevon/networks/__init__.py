"""A small closed set of layers, which JAX trains and NumPy runs."""
