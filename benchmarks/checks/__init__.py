"""Longer forms of checks that the tests make."""
