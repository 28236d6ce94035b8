"""Turning a training-time actor into a policy's list of operations."""

import numpy as np

from elevon.networks.backend import NORM_EPSILON
from elevon.networks.layers import Affine, BatchNorm, Layer, Weights
from elevon.networks.network import Network


def fold_batch_norm(network: Network, weights: Weights) -> tuple[Network, dict[str, np.ndarray]]:
    """Merge each batch norm's running statistics into the scale and shift that follow it. Weights are copied."""
    folded = {key: np.array(weights[key]) for placed in network.placed for key, _, _ in placed.weights()}
    layers: list[Layer] = []
    for layer in network.layers:
        if isinstance(layer, Affine) and isinstance(norm := layers[-1], BatchNorm):
            layers.pop()
            gain, shift = folded[layer.name + ".gain"], folded[layer.name + ".shift"]
            gain /= np.sqrt(folded.pop(norm.name + ".variance") + NORM_EPSILON)
            shift -= gain * folded.pop(norm.name + ".mean")
        layers.append(layer)
    return Network(tuple(layers)), folded
