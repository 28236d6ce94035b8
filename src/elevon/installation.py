"""Naming what another package has broken, before its traceback does."""

import numpy as np

from elevon.errors import ElevonError


def require_numpy_2() -> None:
    """pip lets a package downgrade NumPy under Elevon, as PyFlyt does, and JAX then fails deep in its import."""
    if int(np.__version__.partition(".")[0]) < 2:
        raise ElevonError(
            f"Training needs NumPy 2 or later, but another package has installed {np.__version__}. "
            'Run: pip install "numpy>=2"'
        )
