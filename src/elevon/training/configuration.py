"""From what the user gave to a complete config, for `train`, `Agent` and sweeps alike. Nothing here starts JAX."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from elevon.actions import read_action_space
from elevon.envs.host import Description
from elevon.envs.limits import warn_of_rescaling
from elevon.envs.names import continuous_version
from elevon.errors import EnvError, SettingError
from elevon.observations import read_space
from elevon.policy.env_spec import EnvSpec
from elevon.settings.algorithms import OffPolicy
from elevon.settings.config import Config
from elevon.settings.files import AlgorithmLike, as_config, load_config
from elevon.settings.sizing import choose_recipe
from elevon.storage import PathLike
from elevon.training.checkpoint import Stored, describe_learner, read_stored
from elevon.training.learner import Learner

FINE_TUNING_WARMUP = 1000


def read_start(start_from: Any) -> Stored | None:
    """A run's folder, an agent's file, or a `Run` or `Agent` itself."""
    if start_from is None:
        return None
    if isinstance(start_from, str | os.PathLike):
        return read_stored(start_from, "checkpoint", "agent")
    if not isinstance(learner := getattr(start_from, "_learner", None), Learner):
        raise SettingError("start_from needs a critic too, so it takes a run, an agent, or the path of either.")
    config = start_from.config
    return Stored(Path("start_from"), config, learner.spec, describe_learner(config, learner))


def gather_config(
    algorithm: AlgorithmLike | None, file: PathLike | None, values: Mapping[str, Any], start: Stored | None
) -> Config:
    """Values beat the file, and the file beats the preset. With no preset, fine-tuning keeps the earlier settings."""
    default: AlgorithmLike = "auto"
    if start:
        earlier = start.config
        default = dataclasses.replace(as_config(earlier.algorithm), observation=earlier.observation)
    config = as_config(algorithm or default) if file is None else load_config(file, algorithm, default)
    config = config.replace(**values)
    if not (start and isinstance(config.algorithm, OffPolicy)):
        return config
    # Networks that already work need no random steps, and only a short wait for fresh ones. The user's values stand.
    tuning = {"random_steps": 0, "warmup_steps": min(config.algorithm.warmup_steps, FINE_TUNING_WARMUP)}
    given = set(config.chosen)
    if isinstance(algorithm, OffPolicy):
        given |= {name for name in tuning if getattr(algorithm, name) != getattr(type(algorithm)(), name)}
    return config.replace(**{name: value for name, value in tuning.items() if name not in given})


def complete_config(config: Config, description: Description, start: Stored | None) -> tuple[Config, EnvSpec]:
    """Fill in the recipe from the env's spaces. The budget and the evaluations are left to `choose_schedule`."""
    env = config.env
    bounds = read_action_space(
        description.action_space, env.action_low, env.action_high, advice=continuous_version(env.id)
    )
    leaves = read_space(description.observation_space, config.observation.read_as)
    config = choose_recipe(config, leaves, bounds.size)
    if start:
        if cause := start.spec.mismatch(leaves, bounds.shape):
            raise EnvError(f"start_from does not fit this env: {cause}.")
        warn_of_rescaling(start.spec.bounds, bounds)
    return config, EnvSpec(leaves, bounds, config.observation, env, description.wrappers)
