"""What a policy expects of its env."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from elevon.actions import ActionBounds
from elevon.observations import MAX_LEAVES, MAX_NESTING, Leaf
from elevon.settings.files import plain_env_kwargs, stored_id
from elevon.settings.tables import EnvSettings, ObservationSettings
from elevon.storage import Tree

_FRAME_SETTINGS = ("pixels", "image_size", "action_repeat", "stack_repeats", "history")


@dataclass(frozen=True)
class EnvSpec:
    leaves: tuple[Leaf, ...]
    bounds: ActionBounds
    observation: ObservationSettings = field(default_factory=ObservationSettings)
    env: EnvSettings = field(default_factory=EnvSettings)  # the one that it was trained on
    wrappers: tuple[str, ...] = ()  # those of the user's that changed observations or actions
    maker: str = ""  # the name of the class or function that built the env

    @property
    def history(self) -> int:
        return self.observation.history

    def to_tree(self) -> Tree:
        env = {"id": stored_id(self.env), "max_episode_steps": self.env.max_episode_steps}
        return {
            "leaves": [asdict(leaf) for leaf in self.leaves],
            "bounds": self.bounds.to_tree(),
            "observation": {name: getattr(self.observation, name) for name in _FRAME_SETTINGS},
            "env": env | {"env_kwargs": plain_env_kwargs(self.env.env_kwargs)},
            "wrappers": self.wrappers,
            "maker": self.maker,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> "EnvSpec":
        leaves = tuple(Leaf(**leaf) for leaf in tree["leaves"])
        if len(leaves) > MAX_LEAVES or any(len(leaf.path) > MAX_NESTING for leaf in leaves):
            raise ValueError(f"its observation is past the limit of {MAX_LEAVES} leaves, {MAX_NESTING} deep")
        if any(leaf.dtype not in ("uint8", "float32") for leaf in leaves):
            raise ValueError("a leaf has an unknown type")
        bounds = ActionBounds(**tree["bounds"])
        if not (np.isfinite(bounds.half_range) & (bounds.half_range >= 0)).all():
            raise ValueError("its action bounds are no finite ranges")
        observation, env = ObservationSettings(**tree["observation"]), EnvSettings(**tree["env"])
        return cls(leaves, bounds, observation, env, tuple(map(str, tree["wrappers"])), str(tree.get("maker", "")))

    def mismatch(self, leaves: tuple[Leaf, ...], action_shape: tuple[int, ...] | None) -> str:
        """How another env's spaces differ from these, or nothing if they fit."""
        ours, theirs = _shapes(self.leaves), _shapes(leaves)
        if ours != theirs:
            return f"it observes {ours}, but the env gives {theirs}"
        if action_shape != self.bounds.shape:
            return f"its actions have shape {self.bounds.shape}, but the env's have {action_shape}"
        return ""


def _shapes(leaves: tuple[Leaf, ...]) -> dict[str, Any]:
    return {leaf.name: leaf.shape for leaf in leaves}
