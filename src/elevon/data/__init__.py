"""Recorded steps: traces and Minari datasets."""
