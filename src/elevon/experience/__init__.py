"""What a run has seen, and the noise with which it explores."""
