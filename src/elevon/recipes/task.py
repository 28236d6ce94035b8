"""What a plan knows of its task: the env's description with its spaces read."""

from dataclasses import dataclass

from elevon.envs.description import Description
from elevon.spaces.actions import ActionBounds
from elevon.spaces.observations import Leaf


@dataclass(frozen=True)
class TaskFacts:
    env: Description
    leaves: tuple[Leaf, ...]
    bounds: ActionBounds
    has_data: bool = False

    @property
    def size(self) -> int:
        """Observation values and actions together."""
        return self.bounds.size + sum(sum(leaf.classes) or leaf.size for leaf in self.leaves)

    @property
    def has_images(self) -> bool:
        return any(leaf.axes for leaf in self.leaves)
