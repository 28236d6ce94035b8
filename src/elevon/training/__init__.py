"""The learners, the collector, the loop, checkpoints and `Agent`."""
