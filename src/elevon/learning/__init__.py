"""Learners: what acts, what remembers, what updates, and when they meet."""
