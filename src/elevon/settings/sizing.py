"""Values that are worked out from the spaces and the episode limit, and never from an env's name."""

from dataclasses import asdict

from elevon.observations import Leaf
from elevon.settings.algorithms import DDPG, PPO
from elevon.settings.config import Config, suggest
from elevon.settings.files import preset_values

SMALL_TASK_SIZE = 6  # observation values and actions together
FEW_ACTIONS = 2  # rewards alone soon show what so few do, and predicting only distracts the critics
ASSUMED_EPISODE_LIMIT = 1000


def task_size(leaves: tuple[Leaf, ...], n_actions: int) -> int:
    return n_actions + sum(sum(leaf.classes) or leaf.size for leaf in leaves)


def choose_pixel_recipe(config: Config) -> Config:
    """The part of `auto` that must be known before the env is built, since it changes the env."""
    if config.preset != "auto" or not config.observation.pixels:
        return config
    return _take_pixel_recipe(config)


def choose_recipe(config: Config, leaves: tuple[Leaf, ...], n_actions: int) -> Config:
    """Size `auto` for a task. Any other preset is left as it is."""
    if config.preset != "auto":
        return config
    if any(leaf.axes for leaf in leaves):
        return _take_pixel_recipe(config, "pixels", "action_repeat", "image_size")
    if task_size(leaves, n_actions) <= SMALL_TASK_SIZE:
        return suggest(config, preset_values("_auto-small"))
    return suggest(config, {"prediction_weight": 0}) if n_actions <= FEW_ACTIONS else config


def _take_pixel_recipe(config: Config, *left_out: str) -> Config:
    """All of `ddpg-pixels`, so that nothing of the recipe for states stays behind."""
    values = asdict(DDPG()) | dict(preset_values("ddpg-pixels"))
    return suggest(config, {name: value for name, value in values.items() if name not in ("name", *left_out)})


def choose_schedule(config: Config, leaves: tuple[Leaf, ...], n_actions: int, episode_limit: int | None) -> Config:
    """Fill in the budget and the interval between evaluations. The interval never depends on the budget."""
    length = max(1, (episode_limit or ASSUMED_EPISODE_LIMIT) // config.observation.action_repeat)
    on_policy = isinstance(config.algorithm, PPO)
    if config.run.eval_every is None:
        config = config.replace(eval_every=min(max(10 * length, 2500), 50_000) * (10 if on_policy else 1))
    if not config.run.has_budget:
        size = task_size(leaves, n_actions) - 1
        steps = 100_000 if any(leaf.axes for leaf in leaves) else max(12.5 * size * length, 600 * size**2, 7500)
        steps = min(steps * 20, 2e6) if on_policy else min(steps, 1e6)
        config = config.replace(steps=float(f"{steps:.2g}"))
    return config
