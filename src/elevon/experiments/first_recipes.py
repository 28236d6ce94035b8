"""Completing a config as Elevon 0.1.0 did. Its sweeps and studies stored theirs before they were sized for the env."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from elevon.envs.description import Description
from elevon.settings.config import Config
from elevon.settings.files import read_toml
from elevon.spaces.actions import read_action_space
from elevon.spaces.observations import read_space

RETUNABLE_PRESETS = ("auto", "ddpg", "ppo", "ddpg-pixels", "ppo-drone")


def complete(config: Config, chosen: set[str], env: Description) -> Config:
    leaves = read_space(env.observation_space, config.observation.read_as)
    actions = read_action_space(env.action_space, config.env.action_low, config.env.action_high).size
    size = actions + sum(sum(leaf.classes) or leaf.size for leaf in leaves)
    has_images = any(leaf.axes for leaf in leaves)
    if config.preset == "auto":
        recipes = read_toml(Path(__file__).with_name("first_auto.toml"))
        kind = "images" if has_images else "small" if size <= 6 else "few_actions" if actions <= 2 else ""
        values = recipes.get(kind, {}) | (recipes["rendered"] if config.observation.pixels else {})
        config = config.replace(**values | {name: getattr(config, name) for name in chosen})
    length = max(1, (env.episode_limit or 1000) // config.observation.action_repeat)
    is_ppo = config.algorithm.name == "ppo"
    if config.run.eval_every is None:
        config = config.replace(eval_every=min(max(10 * length, 2500), 50_000) * (10 if is_ppo else 1))
    if not (config.run.steps or config.run.episodes):
        steps = 100_000 if has_images else max(12.5 * (size - 1) * length, 600 * (size - 1) ** 2, 7500)
        config = config.replace(steps=float(f"{min(steps * 20, 2e6) if is_ppo else min(steps, 1e6):.2g}"))
    return config


def env_kwargs_as_stored(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """It stored tuples as lists, and left out whatever TOML cannot hold."""
    stored = {}
    for name, given in env_kwargs.items():
        value = given.item() if isinstance(given, np.generic) else given
        with suppress(TypeError, ValueError):
            tomli_w.dumps({name: value})
            stored[name] = json.loads(json.dumps(value))
    return stored
