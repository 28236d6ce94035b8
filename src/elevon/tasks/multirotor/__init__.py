"""A quadrotor that is built from a datasheet, in plain NumPy. Inside, arrays have a column for each drone."""
