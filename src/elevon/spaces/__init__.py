"""Observations as named leaves, actions in units, and what a policy carries through an episode."""
