"""Starting from networks that already work, without undoing them."""

import dataclasses
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from elevon.errors import SettingError, StorageError
from elevon.learning.learner import Learner
from elevon.learning.user_code import UserCode
from elevon.networks.layers import Activation, Affine, Dense, Norm, Standardise
from elevon.policy import Policy, load_policy
from elevon.runs.checkpoint import Stored, describe_learner, read_stored
from elevon.settings.algorithms import DDPG, OffPolicy
from elevon.settings.config import Config, suggest
from elevon.settings.files import as_config, preset

WARMUP_STEPS = 1000
CRITIC_STEPS, FRESH_CRITIC_STEPS = 1000, 3000  # in which the critic learns the new plant, and the actor waits
LARGEST_NOISE = 0.1  # its spread once it has settled, in [-1, 1] units
LARGEST_ACTOR_LR = 1e-4
LONGEST_RETURN = 6  # steps


def read_start(start_from: Any) -> Stored | None:
    """A run's folder, an agent's or a policy's file, or a `Run`, `Agent` or `Policy` itself."""
    if start_from is None or isinstance(start_from, Stored):
        return start_from
    if isinstance(start_from, Policy):
        return _from_policy(start_from, Path("a Policy"))
    if isinstance(start_from, str | os.PathLike):
        return _read_file(Path(start_from))
    if not isinstance(learner := getattr(start_from, "_learner", None), Learner):
        raise SettingError(f"start_from takes a run, an agent, a policy, or the path of one, not {start_from!r}.")
    config, call = start_from.config, getattr(start_from, "_call", lambda work: work())
    name = getattr(start_from, "out", None) or ("a Run" if hasattr(start_from, "out") else "an Agent")
    return Stored(Path(name), config, learner.spec, call(lambda: describe_learner(config, learner)))


def inherited_config(start: Stored) -> Config:
    """What fine-tuning uses where no preset is named."""
    if "policy" in start.tree["learner"]:
        return start.config
    return dataclasses.replace(as_config(start.config.algorithm), observation=start.config.observation)


def gentle(config: Config, start: Stored) -> Config:
    """Values for networks that already work, which yield to the user's own."""
    settings, source, learner = config.algorithm, start.config.algorithm, start.tree["learner"]
    values: dict[str, Any] = {"actor_warmup_steps": FRESH_CRITIC_STEPS if "policy" in learner else CRITIC_STEPS}
    steps = learner.get("steps", math.inf)
    learning = max(steps - source.warmup_steps, 0) if isinstance(source, OffPolicy) else steps
    rate = source.actor_lr * _scale_after(learning, source.lr_final_scale, source.lr_decay_steps)
    values["actor_lr"] = min(settings.actor_lr, rate or settings.actor_lr, LARGEST_ACTOR_LR)
    if isinstance(settings, OffPolicy):
        values |= {"random_steps": 0, "warmup_steps": min(settings.warmup_steps, WARMUP_STEPS)}
        if not settings.hindsight:
            # Replay is all fresh and nearly free of noise, so longer returns are safe, and reach past added dead time.
            values |= {"n_step": max(settings.n_step, min(2 * settings.n_step, LONGEST_RETURN)), "newest_of": 1}
    if isinstance(settings, DDPG):
        spread = np.minimum(_settled_spread(settings), LARGEST_NOISE)
        if isinstance(source, DDPG):
            faded = _scale_after(steps, source.noise_final_scale, source.noise_decay_steps)
            spread = np.minimum(spread, faded * _settled_spread(source))
            if not config.chosen & {"saturation_penalty", "prediction_weight", "auxiliary_final_scale"}:
                faded = _scale_after(learning, source.auxiliary_final_scale, source.auxiliary_decay_steps)
                values |= {"auxiliary_final_scale": faded, "auxiliary_decay_steps": 1}
        values |= {"noise_sigma": (spread / _settling(settings)).round(6).tolist(), "novelty": 0, "idle_penalty": 0}
    return suggest(config, values)


def _read_file(path: Path) -> Stored:
    try:
        return dataclasses.replace(read_stored(path, "checkpoint", "agent"), path=path)
    except StorageError:
        with suppress(StorageError):
            if path.is_file():
                return _from_policy(load_policy(path), path)
        raise


def _scale_after(steps: float, final: float, decay_steps: int) -> float:
    return 1 + (final - 1) * min(steps / decay_steps, 1)


def _settling(settings: DDPG) -> float:
    """The spread at which the noise settles, over noise_sigma."""
    if settings.exploration != "ou":
        return 1.0
    kept = 1 - settings.noise_theta * settings.noise_dt
    return math.sqrt(settings.noise_dt / max(1 - kept**2, 1e-3))


def _settled_spread(settings: DDPG) -> np.ndarray:
    return np.atleast_1d(settings.noise_sigma) * _settling(settings)


def _from_policy(policy: Policy, path: Path) -> Stored:
    """A policy holds no settings, so those of its actor are read from its layers."""
    layers, spec = policy.network.layers, policy.spec
    first = next((i for i, layer in enumerate(layers) if getattr(layer, "name", "").startswith("actor.")), 0)
    head = layers[first:]
    widths = [layer.size for layer in head if isinstance(layer, Dense)][:-1]
    norms = ["layer" if layer.centred else "rms" for layer in head if isinstance(layer, Norm)]
    values = {
        "actor_hidden": widths,
        "activation": next((layer.function for layer in head if isinstance(layer, Activation)), "relu"),
        "actor_norm": norms[0] if norms else "affine" if any(isinstance(layer, Affine) for layer in head) else "none",
        "scale_inputs": any(isinstance(layer, Standardise) and layer.limit < 1e9 for layer in layers),
    }
    frames = {name: getattr(spec.observation, name) for name in spec.to_tree()["observation"]}
    config = preset("auto" if isinstance(layers[-1], Activation) else "ppo", **values, **frames)
    return Stored(path, config, spec, UserCode().to_tree() | {"learner": {"policy": policy}})
