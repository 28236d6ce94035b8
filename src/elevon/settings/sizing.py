"""Values that are worked out from the spaces and the episode limit, and never from an env's name."""

import math
from dataclasses import asdict
from itertools import compress
from typing import NamedTuple

from elevon.settings.algorithms import DDPG, PPO
from elevon.settings.config import Config, suggest
from elevon.settings.files import preset, preset_values
from elevon.spaces.observations import Leaf

SMALL_TASK_SIZE = 6  # observation values and actions together
LARGE_TASK_SIZE = 150  # past it, predicting costs more than a hidden layer, and showed no gain on Humanoid
FEW_ACTIONS = 2  # rewards alone soon show what so few do, and predicting only distracts the critics
ASSUMED_EPISODE_LIMIT, SHORT_EPISODE = 1000, 100
PIXEL_FRAMES = 100_000  # the budget at which results from pixels are usually published
FEW_ENVS = 16  # the recipes suit up to about this many as they are
LARGEST_BATCH_GROWTH = 4
FIRST_STEPS_PER_ENV, KEPT_STEPS_PER_ENV = 10, 100  # at least: before learning, and in replay
ROLLOUT_STEPS_PER_ENV = 32  # at least, so that an advantage looks some way ahead
FEWEST_ROLLOUTS, ROLLOUTS_PER_EVALUATION = 50, 5  # where they have grown
_SCHEDULES = ("update_every", "noise_decay_steps", "lr_decay_steps", "auxiliary_decay_steps", "bonus_decay_steps")
_KEPT_AS_CHOSEN = {"gamma": {"endless_horizon": 1}, "random_steps": {"random_episodes": 0}}


class Traits(NamedTuple):
    """Each has a file of changes to `auto`, and a later one's win."""

    data: bool = False
    choices: bool = False
    only_choices: bool = False
    goals: bool = False


NO_TRAITS = Traits()


def task_size(leaves: tuple[Leaf, ...], n_actions: int) -> int:
    return n_actions + sum(sum(leaf.classes) or leaf.size for leaf in leaves)


def episode_length(config: Config, episode_limit: int | None) -> int:
    """The most steps that the learner sees of one episode."""
    return max(1, (episode_limit or ASSUMED_EPISODE_LIMIT) // config.observation.action_repeat)


def choose_pixel_recipe(config: Config) -> Config:
    """The part of `auto` that must be known before the env is built, since it changes the env."""
    if config.preset != "auto" or not config.observation.pixels:
        return config
    return _take_pixel_recipe(config)


def choose_recipe(
    config: Config, leaves: tuple[Leaf, ...], n_actions: int, traits: Traits = NO_TRAITS, limit: int | None = None
) -> Config:
    """Size `auto` for a task, and `auto` and `ppo` for their number of envs. Any other preset is left as it is."""
    changes = [trait.replace("_", "-") for trait in compress(traits._fields, traits)]
    if limit and episode_length(config, limit) <= SHORT_EPISODE and not _has_own_recipe(leaves, n_actions, traits):
        changes.insert(0, "short-episodes")
    config = _for_task(config, leaves, n_actions, changes)
    if config.preset not in ("auto", "ppo"):
        return config
    recipe, n_envs = _for_task(preset(config.preset), leaves, n_actions, changes), config.env.n_envs
    if isinstance(config.algorithm, PPO):
        config = _grow(config, recipe, rollout_steps=max(recipe.rollout_steps, ROLLOUT_STEPS_PER_ENV * n_envs))
        return _grow(config, recipe, batch_size=int(recipe.batch_size * _rollout_growth(config)))
    config = _grow(config, recipe, updates_per_step=recipe.updates_per_step / _crowding(n_envs))
    times = int(_steps_growth(config))
    return _grow(
        config,
        recipe,
        batch_size=recipe.batch_size * min(math.isqrt(times), LARGEST_BATCH_GROWTH),
        buffer_size=max(recipe.buffer_size, KEPT_STEPS_PER_ENV * n_envs),
        warmup_steps=max(recipe.warmup_steps, FIRST_STEPS_PER_ENV * n_envs),
        random_steps=max(recipe.random_steps, FIRST_STEPS_PER_ENV * n_envs),
        **{name: getattr(recipe, name) * times for name in _SCHEDULES},
    )


def _grow(config: Config, recipe: Config, **values: float) -> Config:
    """A value given to `PPO(...)` is not among the chosen ones, and is known only by differing from the recipe's."""
    return suggest(config, {name: values[name] for name in values if getattr(config, name) == getattr(recipe, name)})


def _crowding(n_envs: int) -> int:
    """How many times `FEW_ENVS` there are, as a power of two, so that a block stays a whole number of updates."""
    return 2 ** max((n_envs // FEW_ENVS).bit_length() - 1, 0)


def _steps_growth(config: Config) -> float:
    """Each of many envs lives through what one of a few would, and the run makes as many updates."""
    return max(min(_crowding(config.env.n_envs), 1 / config.updates_per_step), 1)


def _rollout_growth(config: Config) -> float:
    return max(min(config.rollout_steps, ROLLOUT_STEPS_PER_ENV * config.env.n_envs) / PPO.rollout_steps, 1)


def _has_own_recipe(leaves: tuple[Leaf, ...], n_actions: int, traits: Traits) -> bool:
    return traits.goals or any(leaf.axes for leaf in leaves) or task_size(leaves, n_actions) <= SMALL_TASK_SIZE


def _for_task(config: Config, leaves: tuple[Leaf, ...], n_actions: int, changes: list[str]) -> Config:
    if config.preset != "auto":
        return config
    config = _for_spaces(config, leaves, n_actions)
    for name in changes:
        config = suggest(config, preset_values(f"_auto-{name}"))
    return config


def _for_spaces(config: Config, leaves: tuple[Leaf, ...], n_actions: int) -> Config:
    if any(leaf.axes for leaf in leaves):
        return _take_pixel_recipe(config, "pixels", "action_repeat", "image_size", "image_encoder")
    size = task_size(leaves, n_actions)
    if size <= SMALL_TASK_SIZE:
        config = suggest(config, preset_values("_auto-small"))
    if n_actions <= FEW_ACTIONS or size > LARGE_TASK_SIZE:
        config = suggest(config, {"prediction_weight": 0})
    for name, unstretched in _KEPT_AS_CHOSEN.items():
        if name in config.chosen:
            config = suggest(config, unstretched)
    return config


def _take_pixel_recipe(config: Config, *left_out: str) -> Config:
    """All of `ddpg-pixels`, so that nothing of the recipe for states stays behind."""
    values = asdict(DDPG()) | dict(preset_values("ddpg-pixels"))
    return suggest(config, {name: value for name, value in values.items() if name not in ("name", *left_out)})


def choose_schedule(config: Config, leaves: tuple[Leaf, ...], n_actions: int, episode_limit: int | None) -> Config:
    """Fill in the budget and the interval between evaluations. The interval never depends on the budget."""
    length = episode_length(config, episode_limit)
    on_policy = isinstance(config.algorithm, PPO)
    stretch, rollout = _stretch(config)
    if config.run.eval_every is None:
        interval = min(max(10 * length, 2500), 50_000) * (10 if on_policy else 1)
        config = config.replace(eval_every=round(max(interval * stretch, ROLLOUTS_PER_EVALUATION * rollout)))
    if not config.run.has_budget:
        size = task_size(leaves, n_actions) - 1
        steps = 100_000 if any(leaf.axes for leaf in leaves) else max(12.5 * size * length, 600 * size**2, 7500)
        if config.observation.pixels and config.preset in ("auto", "ddpg-pixels"):
            steps = PIXEL_FRAMES / config.observation.action_repeat
        steps = min(steps * 20, 2e6) if on_policy else min(steps, 1e6)
        config = config.replace(steps=float(f"{max(steps * stretch, FEWEST_ROLLOUTS * rollout):.2g}"))
    return config


def _stretch(config: Config) -> tuple[float, int]:
    """How many times as many steps a recipe takes once it is sized for many envs, and its rollout if that has grown."""
    if config.preset == "ppo" and (growth := _rollout_growth(config)) > 1:
        return math.sqrt(growth), config.rollout_steps  # a larger batch is worth less than in proportion
    return _steps_growth(config) if config.preset == "auto" else 1, 0
