"""Writing a network one layer at a time."""

import math
from collections.abc import Sequence

from elevon.errors import SettingError
from elevon.networks.layers import Activation, Affine, BatchNorm, Dense, Layer, Norm, Reshape, Shape
from elevon.networks.network import Network, place


class Builder:
    """Names the layers and follows their shapes."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._layers: list[Layer] = []
        self._stack: list[Shape] = []

    @property
    def shape(self) -> Shape:
        return self._stack[-1]

    def name(self) -> str:
        """A name for the next layer."""
        return f"{self._prefix}.{len(self._layers)}"

    def add(self, layer: Layer) -> None:
        try:
            place(layer, self._stack)
        except ValueError as error:
            raise SettingError(f"The {self._prefix} cannot be built: {error}.") from error
        self._layers.append(layer)

    def reshape(self, *shape: int) -> None:
        if shape == self.shape:
            return
        if isinstance(self._layers[-1], Reshape):
            self._layers.pop()
        self.add(Reshape(shape))

    def flatten(self, keep: int = 0) -> None:
        self.reshape(*self.shape[:keep], math.prod(self.shape[keep:]))

    def dense(self, size: int, *, bias: bool = True) -> None:
        self.add(Dense(self.name(), size, bias))

    def norm(self, kind: str) -> None:
        """An RMS norm has no weights. The other kinds end with a learned scale and shift."""
        if kind == "batch":
            self.add(BatchNorm(self.name()))
        if kind in ("layer", "rms"):
            self.add(Norm(centred=kind == "layer"))
        if kind in ("batch", "layer", "affine"):
            self.add(Affine(self.name()))

    def hidden(self, widths: Sequence[int], norm: str, activation: str) -> None:
        for width in widths:
            self.dense(width)
            self.activate(norm, activation)

    def activate(self, norm: str, activation: str) -> None:
        self.norm(norm)
        self.add(Activation(activation))

    def network(self) -> Network:
        return Network(tuple(self._layers))
