"""Saving and restoring an env, and its wrappers, through their `state_dict`s."""

import io
import warnings
from copy import deepcopy
from typing import Any

import cloudpickle
import gymnasium
from gymnasium import wrappers

from elevon import storage
from elevon.envs import protocols
from elevon.envs.global_random import GlobalRandom
from elevon.errors import ElevonWarning, EnvError, StorageError
from elevon.storage import Tree

# A reset erases all that these remember.
_FORGETFUL = (
    *(wrappers.FrameStackObservation, wrappers.DelayObservation),
    *(wrappers.TimeAwareObservation, wrappers.StickyAction),
)


class Snapshots:
    """A snapshot is whole if it covers every layer that has state.

    Any other puts an env back only together with a replay of the episode. So it also holds the states from just
    before that episode's reset, from which the replay must start.
    """

    def __init__(self, env: Any, global_random: GlobalRandom) -> None:
        self._global_random = global_random
        layers = protocols.unwrap(env)
        self.keepers = [layer for layer in layers if hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")]
        others = [layer for layer in layers if not any(layer is keeper for keeper in self.keepers)]
        self.covers_env = not (others and others[-1] is layers[-1])
        self._unknown = [layer for layer in others if not isinstance(layer, protocols.BOOKKEEPERS)]
        self._untouched = list(map(_fingerprint, self._unknown)) if self.covers_env else []
        self._was_reset = False  # until then, an env may have nothing to put in its state_dict
        self._start: Tree | None = None
        self._waiting: Tree | None = None  # restored, but it is not yet known whether a replay follows

    def before_reset(self, seed: int) -> None:
        if not self.keepers:
            return
        if waiting := self._waiting:
            start = waiting["start"]
            self._waiting = None
            self._load(start["layers"] if start and start["seed"] == seed else waiting["layers"])
        if self._unknown:
            self._start = {"seed": seed, "layers": deepcopy(self._read()) if self._was_reset else None}
        self._was_reset = True

    def take(self, *, between_episodes: bool) -> Tree | None:
        if self._waiting or not (self.keepers and self._was_reset):
            return self._waiting
        pairs = zip(self._unknown, self._untouched, strict=False)
        stateful = [wrapper for wrapper, untouched in pairs if untouched is None or _fingerprint(wrapper) != untouched]
        whole = self.covers_env and not stateful
        snapshot = {"layers": self._read(), "whole": whole, "start": None if whole else self._start}
        snapshot["global_random"] = self._global_random.state()
        # Between episodes, no replay will show whether these remember earlier ones.
        doubtful = [type(wrapper).__name__ for wrapper in stateful if type(wrapper) not in _FORGETFUL]
        snapshot["doubtful"] = doubtful if between_episodes else []
        try:
            storage.check_storable(snapshot)
        except StorageError as error:
            raise EnvError(f"The env's state_dict() is not plain data. {error}") from error
        return snapshot

    def restore(self, snapshot: Tree) -> None:
        if doubtful := snapshot["doubtful"]:
            warnings.warn(
                f"{' and '.join(map(str, doubtful))} holds state that no state_dict covers, so this resume is exact "
                "only if a reset erases that state. Give the wrapper a state_dict and a load_state_dict.",
                ElevonWarning,
                stacklevel=2,
            )
        if snapshot["whole"] or self._was_reset:
            self._load(snapshot["layers"])
            self._global_random.load_state(snapshot["global_random"])
        else:
            self._waiting = snapshot

    def _read(self) -> list[Any]:
        return [keeper.state_dict() for keeper in self.keepers]

    def _load(self, states: list[Any] | None) -> None:
        """None stands for the states of an env that has just been built."""
        if states is not None:
            for keeper, state in zip(self.keepers, deepcopy(states), strict=True):
                keeper.load_state_dict(state)
            self._was_reset = True


class _WrapperPickler(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "" if isinstance(value, gymnasium.Env | gymnasium.vector.VectorEnv | gymnasium.Space) else None


def _fingerprint(wrapper: Any) -> bytes | None:
    """What a wrapper holds of its own, or None if that cannot be told. If it never changes, it is no state."""
    attributes = {name: value for name, value in vars(wrapper).items() if name not in ("env", "_cached_spec")}
    pickled = io.BytesIO()
    try:
        _WrapperPickler(pickled).dump(attributes)
    except Exception:
        return None
    return pickled.getvalue()
