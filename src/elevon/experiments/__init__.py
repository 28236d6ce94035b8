"""Many runs: sweeps, tuning and their statistics. Only the runs' own processes start JAX."""
