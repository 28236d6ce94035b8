"""Stepping a user's env: one, many, remote, or of an older protocol."""
