"""Finding how far an actor's outputs can go.

A bounded last function has many spellings, so it is measured and not looked for. When the last kernel is made huge, a
plain dense layer's outputs follow it both ways. Whatever bounds them, with any scale and shift, stays where it is.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from elevon.networks.backend import Array
from elevon.networks.layers import Shape, Weights

HUGE = 1e10
FAR = 1e5  # an output that gets past this has no bound
DRAWS = 32


def output_ranges(
    actor: Callable[[Weights, Sequence[Array]], Array], arrays: Weights, trained: Collection[str], batch: Shape
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each output, or an infinity where it has no bound."""
    generator = np.random.default_rng(0)

    def normal(shape: Shape) -> np.ndarray:
        return np.asarray(generator.standard_normal(shape, np.float32))

    def disturbed(array: Array) -> Array:
        """A kernel may start at zero, and a ReLU may be dead until its bias has moved."""
        return array + (0.01 if array.ndim > 1 else 1) * normal(array.shape)

    outputs = [actor(arrays, [normal(batch)])]
    # One number for each output is a scale or a shift. It keeps its size even if it is trained, as Equinox's are.
    kernels = [key for key in trained if arrays[key].ndim > 1 or arrays[key].size > outputs[0].shape[1]]
    for _ in range(DRAWS):
        weights = {**arrays, **{key: disturbed(arrays[key]) for key in trained}}
        outputs.append(actor(weights, [HUGE * normal(batch)]))
        outputs += [actor(weights | {key: HUGE * normal(arrays[key].shape)}, [normal(batch)]) for key in kernels]
        seen = np.concatenate(outputs)
        low = np.fmin.reduce(seen)
        high = np.fmax.reduce(seen)
        if low.max() < -FAR and high.min() > FAR:
            break
    return np.where(low < -FAR, -np.inf, low), np.where(high > FAR, np.inf, high)
