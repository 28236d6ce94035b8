"""The benchmarks' own envs."""

from pathlib import Path


def env_name(module: str, name: str) -> str:
    """How another process finds one of them."""
    return f"{Path(__file__).resolve().with_name(f'{module}.py')}:{name}"
