"""An action has three forms.

The env takes a member of its space. Networks give a flat vector of units, in [-1, 1]. Between them, pools, logs and
traces hold it packed: as one array of the env's own values. For a Box, that is the member itself.
"""

from elevon.spaces.actions.bounds import ActionBounds, PlacedPart, describe_ranges
from elevon.spaces.actions.choices import Choices
from elevon.spaces.actions.mixed import MixedActions
from elevon.spaces.actions.packing import Packing, read_packing
from elevon.spaces.actions.reading import DOUBTFUL_BOUND, bounds_from_tree, per_dimension, read_action_space
from elevon.spaces.actions.safe import nearest_to_zero, read_safe_action

__all__ = [
    "DOUBTFUL_BOUND",
    "ActionBounds",
    "Choices",
    "MixedActions",
    "Packing",
    "PlacedPart",
    "bounds_from_tree",
    "describe_ranges",
    "nearest_to_zero",
    "per_dimension",
    "read_action_space",
    "read_packing",
    "read_safe_action",
]
