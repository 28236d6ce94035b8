"""Inputs that never varied, where no scaling hides them from the networks."""

from dataclasses import replace

import numpy as np

from elevon.experience.moments import rounding
from elevon.networks.layers import Affine, Input, Layer, Recall, Reshape, Weights
from elevon.networks.network import Network
from elevon.spaces.observations import Leaf, Leaves
from elevon.storage import Tree


class Constants:
    """A network that gets its inputs as they come uses a constant one as a bias. Learning is left as it is, and the
    policy holds such an input at the value that it had.
    """

    def __init__(self, leaves: dict[str, Leaf]) -> None:
        """The leaves by the name of the layer that would hold them."""
        self._leaves = leaves
        self._usual: dict[str, np.ndarray] = {}
        self._constant = {name: np.ones(leaf.size, bool) for name, leaf in leaves.items()}  # until all have varied

    def add(self, frames: Leaves) -> None:
        for name, constant in list(self._constant.items()):
            values = frames[self._leaves[name].name].reshape(-1, len(constant))
            usual = self._usual.setdefault(name, values[0].astype(np.float32))
            constant &= (np.abs(values - usual) <= rounding(usual)).all(axis=0)
            if not constant.any():
                del self._constant[name], self._usual[name]

    def held(self, network: Network, weights: Weights) -> tuple[Network, Weights]:
        """A policy's network and weights, with a layer after each input that has constant values."""
        names = {self._leaves[name].name: name for name in self._usual}
        held = dict(weights)
        layers: list[Layer] = []
        places: list[int] = []  # where each of the network's layers now gives its output
        for layer in network.layers:
            layers.append(
                replace(layer, back=len(layers) - places[-layer.back]) if isinstance(layer, Recall) else layer
            )
            if isinstance(layer, Input) and (name := names.get(layer.source)):
                constant = self._constant[name]
                layers += [Reshape((layer.shape[0], len(constant))), Affine(name), Reshape(layer.shape)]
                held[name + ".gain"] = (~constant).astype(np.float32)
                held[name + ".shift"] = self._usual[name] * constant
            places.append(len(layers) - 1)
        return Network(tuple(layers)), held

    def take_over(self, weights: Weights) -> None:
        """Go on from a policy's."""
        names = [name for name in self._leaves if name + ".gain" in weights]
        self._constant = {name: weights[name + ".gain"] == 0 for name in names}
        self._usual = {name: weights[name + ".shift"] for name in names}

    def state(self) -> Tree:
        return {"usual": dict(self._usual), "constant": {name: mask.copy() for name, mask in self._constant.items()}}

    def load_state(self, state: Tree) -> None:
        self._usual = dict(state["usual"])
        self._constant = {name: mask.copy() for name, mask in state["constant"].items()}
