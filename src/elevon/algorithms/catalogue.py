"""Which algorithm a table of settings describes."""

from elevon.algorithms.algorithm import Algorithm
from elevon.algorithms.backend import Jax
from elevon.algorithms.ddpg import DDPGAlgorithm
from elevon.algorithms.networks import NetworkSet
from elevon.algorithms.ppo import PPOAlgorithm
from elevon.algorithms.sac import SACAlgorithm
from elevon.errors import SettingError
from elevon.settings.algorithms import ActorCritic

BUILT_IN: dict[str, type[Algorithm]] = {"ddpg": DDPGAlgorithm, "sac": SACAlgorithm, "ppo": PPOAlgorithm}


def build_algorithm(
    settings: ActorCritic, networks: NetworkSet, backend: Jax, implementation: type[Algorithm] | None = None
) -> Algorithm:
    """`implementation` is a subclass of the built-in algorithm, to be used in its place."""
    built_in = BUILT_IN[settings.name]
    implementation = implementation or built_in
    if not issubclass(implementation, built_in):
        raise SettingError(
            f"With {settings.name.upper()}'s settings, implementation must be a subclass of "
            f"{built_in.__module__}.{built_in.__name__}, not {implementation!r}."
        )
    return implementation(settings, networks, backend)
