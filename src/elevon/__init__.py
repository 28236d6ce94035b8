"""Continuous-control reinforcement learning."""
