"""Networks and algorithms of the user's own. They are code, so a run stores only that it needed them."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from elevon.errors import SettingError
from elevon.networks import pickling
from elevon.networks.layers import Weights

Factory = Callable[..., Any]

_ARGUMENTS = {"encoder": "example, key", "actor": "inputs, outputs, key", "critic": "inputs, actions, outputs, key"}


@dataclass(frozen=True, kw_only=True)
class Networks:
    """Functions that build your own modules. Any that is left out stays Elevon's own.

    - `encoder(example, key)` gives a module from a scaled observation, shaped like `example`, to a vector of features.
    - `actor(inputs, outputs, key)` gives a module from features to `outputs` values, before any tanh.
    - `critic(inputs, actions, outputs, key)` gives a module from features and an action to `outputs` values.

    A module is an Equinox or Flax NNX module, a Keras 3 model on the JAX backend, or any callable pytree.
    """

    encoder: Factory | None = None
    actor: Factory | None = None
    critic: Factory | None = None

    def __post_init__(self) -> None:
        for part, arguments in _ARGUMENTS.items():
            factory = getattr(self, part)
            if factory is not None and (problem := _why_no_factory(factory, arguments.split(", "))):
                raise SettingError(f"Networks takes {part}=lambda {arguments}: module, not {problem}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickling.dumps(vars(self)),)


def _why_no_factory(factory: Any, arguments: list[str]) -> str:
    is_keras_model = hasattr(factory, "trainable_variables") and not isinstance(factory, type)
    if is_keras_model or not callable(factory):
        return f"a {type(factory).__name__}"
    taken = inspect.signature(factory)
    try:
        taken.bind(*arguments)
    except TypeError:
        return f"a function of ({', '.join(taken.parameters)})"
    return ""


def _unpickled(factories: bytes) -> Networks:
    return Networks(**pickle.loads(factories))


def signature(part: str) -> str:
    return f"{part}({_ARGUMENTS[part]})"


def check_shapes(stored: Weights, ours: Weights) -> None:
    """Refuse networks whose arrays are not those that were trained."""
    for key in sorted(stored.keys() | ours.keys()):
        was, now = (f"has shape {side[key].shape}" if key in side else "is absent" for side in (stored, ours))
        if was != now:
            raise SettingError(
                f"These are not the networks that were trained: {key} {now}, and in the stored ones it {was}. "
                "Pass networks= (--networks) as they were."
            )
