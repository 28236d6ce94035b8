"""Run each from the repository's root, as in `python -m benchmarks.learning.suite`. docs/benchmarks.md lists them."""
