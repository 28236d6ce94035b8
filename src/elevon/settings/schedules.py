"""How a setting changes over a run."""

from collections.abc import Callable
from typing import Any


def linear_schedule(steps: Any, final: float, length: float, minimum: Callable[[Any, int], Any] = min) -> Any:
    """A factor that goes in a straight line from 1 to `final`, and stays there. Arrays need their own `minimum`."""
    return 1 if final == 1 else 1 + (final - 1) * minimum(steps / length, 1)
