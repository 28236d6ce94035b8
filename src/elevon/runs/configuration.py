"""From what the user gave to a complete config, for `train`, `Agent` and sweeps alike. Nothing here starts JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from elevon.data.recordings import Data
from elevon.envs.description import Description
from elevon.errors import EnvError, SettingError
from elevon.policy.spec import PolicySpec
from elevon.runs.checkpoint import Stored
from elevon.runs.fine_tuning import gentle, inherited_config
from elevon.runs.start_bounds import inherited_bounds
from elevon.settings.algorithms import DDPG, ActorCritic, OffPolicy
from elevon.settings.config import Config, suggest
from elevon.settings.files import AlgorithmLike, as_config, load_config
from elevon.settings.sizing import Traits, choose_recipe
from elevon.spaces.actions import read_action_space, read_safe_action
from elevon.spaces.observations import read_space
from elevon.storage import PathLike

# With data, the largest values that do not undo its imitation.
_IMITATING: dict[str, dict[str, float]] = {
    "ddpg": {"actor_lr": 1e-4, "random_steps": 0, "warmup_steps": 1000, "noise_sigma": 0.3, "target_noise": 0.05},
    "sac": {"actor_lr": 1e-4, "random_steps": 0, "warmup_steps": 1000, "temperature": 0.01},
    "ppo": {"actor_lr": 1e-4, "noise_sigma": 0.1},
}
CRITIC_FIRST_STEPS = 2000  # data without noise cannot show the critic what other actions do


def gather_config(
    algorithm: AlgorithmLike | None, file: PathLike | None, values: Mapping[str, Any], start: Stored | None
) -> Config:
    """Values beat the file, and the file beats the preset. With no preset, fine-tuning keeps the earlier settings."""
    default = inherited_config(start) if start else "auto"
    config = as_config(algorithm or default) if file is None else load_config(file, algorithm, default)
    if isinstance(algorithm, ActorCritic):  # the values that it was given are the user's choice too
        usual = vars(type(algorithm)())
        given = {name for name, value in vars(algorithm).items() if value != usual[name]}
        config = dataclasses.replace(config, chosen=config.chosen | given)
    return config.replace(**{**values, "started_from": str(start.path) if start else ""})


def complete_config(
    config: Config, description: Description, start: Stored | None, data: Data = ()
) -> tuple[Config, PolicySpec]:
    """Fill in the recipe from the env's spaces. The budget and the evaluations are left to `choose_schedule`."""
    leaves = read_space(description.observation_space, config.observation.read_as)
    if start:
        if cause := start.spec.mismatch(leaves, description.action_space):
            raise EnvError(f"start_from does not fit this env: {cause}.")
        config = suggest(config, inherited_bounds(start.spec.bounds, description.action_space, config.env))
    env = config.env
    bounds = read_action_space(description.action_space, env.action_low, env.action_high)
    traits = Traits(bool(data), bool(bounds.chosen.any()), bool(bounds.chosen.all()), description.has_goals)
    config = choose_recipe(config, leaves, bounds.size, traits, description.episode_limit)
    if description.episode_limit is None and config.preset == "auto":
        config = suggest(config, {"random_episodes": 0})  # the first episode may never end
    if not description.has_goals:
        config = _without_hindsight(config)
    if start:
        config = gentle(config, start)
    if data and traits.choices:
        raise SettingError(f"data needs actions that are Boxes, and cannot be used with {description.action_space}.")
    if data:
        config = _with_data(config, data)
    safe = read_safe_action(_safe_action(config, description, start), bounds, description.action_space)
    return config, PolicySpec(leaves, bounds, config.observation, env, description.wrappers, description.maker, safe)


def _safe_action(config: Config, description: Description, start: Stored | None) -> tuple[float, ...] | None:
    """The user's, now or for the start, comes first. Then this env's, and then that of the start's env."""
    given = config.env.safe_action or (start.config.env.safe_action if start else ())
    inherited = start.spec.safe_action if start else ()
    return given or description.safe_action or inherited or description.safe_action


def _with_data(config: Config, data: Data) -> Config:
    """These values yield to the user's own."""
    largest = _IMITATING[config.algorithm.name]
    values = {name: np.minimum(getattr(config, name), most).tolist() for name, most in largest.items()}
    values["actor_warmup_steps"] = CRITIC_FIRST_STEPS
    if isinstance(config.algorithm, DDPG):
        values["exploration"] = "squashed"  # a controller's anti-windup counts on a saturated action staying so
        values |= {"novelty": 0, "idle_penalty": 0}
    sources = filter(None, [config.run.started_from, *(recording.name for recording in data)])
    return suggest(config, values).replace(started_from=", ".join(sources))


def _without_hindsight(config: Config) -> Config:
    if not (isinstance(config.algorithm, OffPolicy) and config.algorithm.hindsight):
        return config
    if "hindsight" in config.chosen or config.run.started_from == "":
        raise EnvError(
            "hindsight needs an env with compute_reward, whose observation is a Dict with achieved_goal and "
            "desired_goal of one shape. An Agent has no env, so it cannot use it."
        )
    return suggest(config, {"hindsight": 0})  # it came with start_from
