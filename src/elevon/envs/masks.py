"""An env's `action_masks()` as one more leaf of its observation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.envs.interior import Interior
from elevon.envs.layers import Layer
from elevon.envs.steps import Observations
from elevon.spaces.actions import read_packing
from elevon.spaces.actions.masks import MASK


def has_mask_method(interior: Interior, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> bool:
    has_leaf = isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
    return not has_leaf and bool(interior.method("action_masks")) and bool(read_packing(action_space).chosen.any())


def flat_mask(mask: Any) -> np.ndarray:
    """From one array of flags, or one for each choice."""
    return mask.flatten() if isinstance(mask, np.ndarray) and mask.dtype != object else np.hstack(list(mask))


class Masks(Layer):
    """`read` is `BatchedEnv.action_masks`."""

    def __init__(
        self, read: Callable[[np.ndarray], Any], observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        packing = read_packing(action_space)
        options = packing.space.high.astype(np.int64) - packing.space.low.astype(np.int64) + 1
        self._read = read
        self._is_dict = isinstance(observation_space, spaces.Dict)
        self.space = spaces.Dict(self._with(observation_space, spaces.MultiBinary(int(options[packing.chosen].sum()))))

    def observe(self, observations: Observations) -> Observations:
        """An env that has reset in the same step shows its next episode's mask twice. No action follows the first."""
        masks = self._read(observations.envs)
        own = {env: self._with(value, masks[env]) for env, value in observations.own.items()}
        batch = None if observations.batch is None else self._with(observations.batch, masks)
        return Observations(observations.envs, own, batch, observations.size)

    def _with(self, observation: Any, mask: Any) -> dict[str, Any]:
        is_dict = self._is_dict and isinstance(observation, Mapping | spaces.Dict)
        return {MASK: mask, **observation} if is_dict else {MASK: mask, "obs": observation}
