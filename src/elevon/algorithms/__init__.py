"""State, losses and updates, in pure JAX. An algorithm never sees an env, a buffer, a logger or a file."""
