"""The deployable value: an actor that takes raw observations and gives actions ready for the env."""

from elevon.policy.file import load_policy
from elevon.policy.policy import Policy

__all__ = ["Policy", "load_policy"]
