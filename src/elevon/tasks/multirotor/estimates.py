"""The numbers that a datasheet leaves out, from a reference airframe that is scaled to those that it gives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

# The power of its size by which each number grows in airframes of one shape. The first that is given sets the size.
_POWERS = {"arm": 1, "mass": 3, "inertia": 5, "thrust_coefficient": 4, "torque_coefficient": 4}


def estimate(given: Mapping[str, Any], reference: Mapping[str, Any]) -> dict[str, Any]:
    """They keep the reference's shape, its thrust-to-weight ratio and its rotors' torque for a given thrust."""
    ratios = {name: float(np.sum(value) / np.sum(reference[name])) for name, value in given.items()}
    if "thrust_coefficient" in ratios and "max_rotor_speed" in ratios:
        ratios.setdefault("mass", ratios["thrust_coefficient"] * ratios["max_rotor_speed"] ** 2)
    size = next((ratios[name] ** (1 / power) for name, power in _POWERS.items() if name in ratios), 1.0)
    arm = ratios.setdefault("arm", size)
    mass = ratios.setdefault("mass", size**3)
    ratios.setdefault("inertia", mass * arm**2)
    speed = ratios.get("max_rotor_speed", 1 / math.sqrt(size))
    thrust = ratios.setdefault("thrust_coefficient", mass / speed**2)
    ratios.setdefault("max_rotor_speed", math.sqrt(mass / thrust))
    ratios.setdefault("torque_coefficient", thrust)
    return {name: _scaled(value, ratios.get(name, 1.0)) for name, value in reference.items() if name not in given}


def _scaled(value: Any, ratio: float) -> Any:
    """To three digits, so that what is printed is what flies."""
    if isinstance(value, tuple):
        return tuple(_scaled(part, ratio) for part in value)
    return float(f"{value * ratio:.3g}")
