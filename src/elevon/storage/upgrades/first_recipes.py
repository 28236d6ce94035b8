"""Release 0.1.0 stored a sweep's or a study's config before sizing it for the env. This sizes it as it would have."""

import tomllib
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from elevon.storage.tagged import Tree

_RETUNABLE_PRESETS = ("auto", "ddpg", "ppo", "ddpg-pixels", "ppo-drone")
_OBSERVATION_SETTINGS = ("history", "image_size", "action_repeat")


class EnvFacts(NamedTuple):
    size: int  # observation values and actions together
    actions: int
    has_images: bool
    episode_limit: int | None
    env_kwargs: Tree  # as today's files hold them


def sized(recipe: Tree, kind: str, env: EnvFacts) -> Tree:
    """Unlike other steps, this needs the env, and so is taken only when the experiment goes on."""
    if recipe["sized"]:
        return recipe
    config = deepcopy(recipe["config"])
    chosen = set(recipe["chosen"])
    if config["preset"] not in _RETUNABLE_PRESETS:  # only auto's choices were listed
        chosen = {name for table in ("env", "observation", "algorithm", "run") for name in config[table]}
    if config["preset"] == "auto":
        for name, value in _auto(config, env).items():
            if name not in chosen:
                config["observation" if name in _OBSERVATION_SETTINGS else "algorithm"][name] = value
    config["run"] = _schedule(config, env) | config["run"]
    if config["env"]["env_kwargs"] == _as_stored(env.env_kwargs):
        config["env"]["env_kwargs"] = env.env_kwargs
    if kind == "study":  # which listed these even if it had worked them out
        chosen -= {"steps", "episodes", "eval_every"}
    return {"chosen": chosen, "config": config}


def _auto(config: Tree, env: EnvFacts) -> Tree:
    recipes = tomllib.loads(Path(__file__).with_name("first_auto.toml").read_text("utf-8"))
    if env.has_images:
        return recipes["images"] | (recipes["rendered"] if config["observation"]["pixels"] else {})
    if env.size <= 6:
        return recipes["small"]
    return recipes["few_actions"] if env.actions <= 2 else {}


def _schedule(config: Tree, env: EnvFacts) -> Tree:
    length = max(1, (env.episode_limit or 1000) // config["observation"]["action_repeat"])
    is_ppo = config["algorithm"]["name"] == "ppo"
    schedule: Tree = {"eval_every": min(max(10 * length, 2500), 50_000) * (10 if is_ppo else 1)}
    if "episodes" not in config["run"]:
        steps = 100_000 if env.has_images else max(12.5 * (env.size - 1) * length, 600 * (env.size - 1) ** 2, 7500)
        schedule["steps"] = float(f"{min(steps * 20, 2e6) if is_ppo else min(steps, 1e6):.2g}")
    return schedule


def _as_stored(env_kwargs: Tree) -> Tree:
    """It stored tuples as lists, and left out whatever else has a tag today."""
    stored = {}
    for name, value in env_kwargs.items():
        with suppress(ValueError):
            stored[name] = _untagged(value)
    return stored


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    if "(tuple)" in value:
        return _untagged(value["(tuple)"])
    if any(key.startswith("(") for key in value):
        raise ValueError("it was left out")
    return {key: _untagged(item) for key, item in value.items()}
