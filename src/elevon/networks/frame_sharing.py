"""Windows that overlap share most of their frames. These encode each frame once: in a batch, and from step to step."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from elevon.networks.backend import NUMPY, Array, Backend
from elevon.networks.frames import split_by_frame
from elevon.networks.layers import Input, Weights
from elevon.networks.network import Network

WORTH_REMEMBERING = 1_000_000  # multiplications in one frame. Fewer cost less than looking for the frame

Forward = Callable[[Mapping[str, np.ndarray]], np.ndarray]
Apply = Callable[[Network, Weights, Mapping[str, np.ndarray]], np.ndarray]


@dataclass(frozen=True, eq=False)
class SharedWindows(Mapping[str, Array]):
    """A batch of windows that holds each frame once. As a mapping it gives them written out."""

    frames: dict[str, Array]  # (frames, *leaf.shape)
    places: Array  # (batch, history), among the frames

    def __getitem__(self, name: str) -> Array:
        return self.frames[name][self.places]

    def __iter__(self) -> Iterator[str]:
        return iter(self.frames)

    def __len__(self) -> int:
        return len(self.frames)

    def through(self, network: Network, backend: Backend, weights: Weights) -> Array:
        fronts, rest = split_by_frame(network)
        singles = {name: frames[:, None] for name, frames in self.frames.items()}
        encoded = {
            name: backend.gather(front(backend, weights, singles)[:, 0], self.places) for name, front in fronts.items()
        }
        return rest(backend, weights, ChainMap(encoded, self))  # type: ignore[arg-type]


def in_numpy(network: Network, weights: Weights, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    return network(NUMPY, weights, inputs)


def remembers_frames(network: Network) -> bool:
    has_history = any(isinstance(layer, Input) and layer.shape[0] > 1 for layer in network.layers)
    if not has_history or network.multiplications < WORTH_REMEMBERING:
        return False
    return sum(front.multiplications for front in split_by_frame(network).fronts.values()) >= WORTH_REMEMBERING


def bind(network: Network, weights: Weights, apply: Apply = in_numpy) -> Forward:
    """The network with these weights, for one step's windows after another's. `apply` runs the costly part."""
    return _Remembering(network, weights, apply) if remembers_frames(network) else partial(network, NUMPY, weights)


class _Remembering:
    """Frames are known by their values, and always encoded in the same shape, so what it remembers changes no bit."""

    def __init__(self, network: Network, weights: Weights, apply: Apply) -> None:
        self._split = split_by_frame(network)
        self._weights = weights
        self._apply = apply
        self._last: dict[str, tuple[dict[str, np.ndarray], np.ndarray]] = {}

    def __call__(self, windows: Mapping[str, np.ndarray]) -> np.ndarray:
        encoded = {name: self._encode(name, front, windows) for name, front in self._split.fronts.items()}
        return self._split.rest(NUMPY, self._weights, {**windows, **encoded})

    def _encode(self, name: str, front: Network, windows: Mapping[str, np.ndarray]) -> np.ndarray:
        read = {layer.source: windows[layer.source].copy() for layer in front.layers if isinstance(layer, Input)}
        count, history = next(iter(read.values())).shape[:2]
        outputs = np.empty((count, history, *front.placed[-1].output[1:]), np.float32)
        # A frame lay one place later in the last windows, or else, at an episode's start, it does in these.
        known = [(read, outputs)]
        last = self._last.get(name)
        if last and len(last[1]) == count:
            known.append(last)
        for place in reversed(range(history)):
            missing = np.ones(count, bool)
            if place < history - 1:
                for frames, found in known:
                    equal = [(x[:, place] == frames[leaf][:, place + 1]).reshape(count, -1) for leaf, x in read.items()]
                    same = np.concatenate(equal, axis=1).all(axis=1)
                    outputs[same, place] = found[same, place + 1]
                    missing &= ~same
            if missing.any():
                frame = {leaf: x[:, [place]] for leaf, x in read.items()}
                outputs[:, place] = self._apply(front, self._weights, frame)[:, 0]
        self._last[name] = read, outputs
        return outputs
