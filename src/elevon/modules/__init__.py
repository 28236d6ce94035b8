"""Users' own modules as networks. JAX trains a module as it is written, and NumPy acts with its lowered layers."""
