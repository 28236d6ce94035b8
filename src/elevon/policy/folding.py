"""Turning a training-time actor into a policy's list of operations."""

from dataclasses import replace

import numpy as np

from elevon.networks.backend import NORM_EPSILON
from elevon.networks.layers import Affine, BatchNorm, Dense, Layer, Weights
from elevon.networks.network import Network
from elevon.networks.operations import Take


def fold_batch_norm(network: Network, weights: Weights) -> tuple[Network, dict[str, np.ndarray]]:
    """Merge each batch norm's running statistics into the scale and shift that follow it. Weights are copied."""
    folded = {key: np.array(weights[key], order="C") for placed in network.placed for key, _, _ in placed.weights()}
    layers: list[Layer] = []
    for layer in network.layers:
        if isinstance(layer, Affine) and isinstance(norm := layers[-1], BatchNorm):
            layers.pop()
            gain, shift = folded[layer.name + ".gain"], folded[layer.name + ".shift"]
            gain /= np.sqrt(folded.pop(norm.name + ".variance") + NORM_EPSILON)
            shift -= gain * folded.pop(norm.name + ".mean")
        layers.append(layer)
    return Network(tuple(layers)), folded


def first_outputs(network: Network, weights: Weights, count: int) -> tuple[Network, Weights]:
    """The network with only its first `count` outputs."""
    *body, last = network.layers
    if not isinstance(last, Dense) or any(getattr(layer, "name", "") == last.name for layer in body):
        return Network((*network.layers, Take(0, tuple(range(count))))), weights
    trimmed = {key: weights[key][..., :count] for key, _, _ in network.placed[-1].weights()}
    return Network((*body, replace(last, size=count))), {**weights, **trimmed}
