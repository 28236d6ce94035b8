"""Scoring a policy or any other controller."""
