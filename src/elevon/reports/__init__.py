"""Showing a run: progress, plots, video and TensorBoard."""
