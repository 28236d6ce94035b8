"""The deployable value: an actor that takes raw observations and gives actions ready for the env."""

from elevon.policy.policy import Policy, load_policy, save_policy

__all__ = ["Policy", "load_policy", "save_policy"]
