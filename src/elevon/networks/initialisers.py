"""A network's first weights."""

import math

import numpy as np

from elevon.networks.layers import Shape
from elevon.networks.network import Network


def initialise(
    network: Network, scheme: str, generator: np.random.Generator, last_range: float = 0.0
) -> dict[str, np.ndarray]:
    """Parameters and statistics. With `last_range`, the last kernel and its bias are uniform within it."""
    with_kernel = [placed for placed in network.placed if any(role == "kernel" for _, role, _ in placed.weights())]
    weights = {}
    for placed in network.placed:
        for key, role, shape in placed.weights():
            if role in ("kernel", "recurrent"):
                fan_in = math.prod(shape[:-1])
            if role not in ("kernel", "recurrent", "bias"):
                value = np.full(shape, float(role in ("gain", "scale", "variance")))
            elif last_range and placed is with_kernel[-1]:
                value = generator.uniform(-last_range, last_range, shape)
            elif scheme == "fan-in":
                value = generator.uniform(-1, 1, shape) / math.sqrt(fan_in)
            else:
                value = np.zeros(shape) if role == "bias" else _kernel(scheme, shape, generator)
            weights[key] = value.astype(np.float32)
    return weights


def _kernel(scheme: str, shape: Shape, generator: np.random.Generator) -> np.ndarray:
    fan_in = math.prod(shape[:-1])
    outputs = shape[-1]
    if scheme == "glorot":
        return generator.uniform(-1, 1, shape) * math.sqrt(6 / (fan_in + outputs * math.prod(shape[:-2])))
    if scheme == "he":
        return generator.normal(0, math.sqrt(2 / fan_in), shape)
    q, r = np.linalg.qr(generator.standard_normal((max(fan_in, outputs), min(fan_in, outputs))))
    q *= np.sign(np.diag(r))
    return math.sqrt(2) * (q if fan_in >= outputs else q.T).reshape(shape)
