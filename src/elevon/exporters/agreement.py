"""Measuring how far an export's actions are from the policy's."""

from dataclasses import replace
from typing import Any

import numpy as np

from elevon.actions import ActionBounds
from elevon.networks.encoder import as_observation, scaling_name
from elevon.observations import Leaf
from elevon.policy import Policy

TOLERANCE = 1e-4  # of the action range
EPISODE_STEPS, LONGEST_FILL = 16, 48  # steps after the history has filled, and the most spent on filling it
_LARGEST = float(np.finfo(np.float32).max)


def compare_with_numpy(policy: Policy, other: Policy) -> float:
    """The largest difference over two episodes of random observations at the scale that the policy has met."""
    spec, bounds = policy._spec, policy._spec.bounds
    unrounded = replace(spec, bounds=ActionBounds(bounds.low, bounds.high))
    reference, generator = Policy(unrounded, policy._network, policy._weights), np.random.default_rng(0)
    expected, actions = [], []
    for steps in (min(spec.history + spec.observation.action_history, LONGEST_FILL) + EPISODE_STEPS, 2):
        reference.reset()
        other.reset()
        for _ in range(steps):
            observation = _random_observation(policy, generator)
            expected.append(reference(observation))
            actions.append(other(observation))
    return largest_difference(bounds, np.array(actions), np.array(expected))


def largest_difference(bounds: ActionBounds, actions: np.ndarray, unrounded: np.ndarray) -> float:
    """As a share of the action range. Rounding to whole numbers or half floats is no difference."""
    largest = np.maximum(np.abs(bounds.low), np.abs(bounds.high))
    rounding = 0.5 if bounds.integer else np.spacing(largest.astype(np.float16)) / 2 if bounds.dtype == "f2" else 0
    gaps = np.abs(actions.reshape(-1, bounds.size) - unrounded.reshape(-1, bounds.size)) - rounding
    # A range may be empty, or narrower than float32 can resolve.
    ranges = np.maximum(bounds.high - bounds.low, 2 * np.spacing(largest.astype(np.float32)) / TOLERANCE)
    return float(np.max(gaps / ranges, initial=0))


def _random_observation(policy: Policy, generator: np.random.Generator) -> Any:
    values = {}
    for index, leaf in enumerate(policy._spec.leaves):
        scaling = [policy._weights.get(f"{scaling_name(index)}.{role}") for role in ("mean", "scale")]
        values[leaf.name] = _random_values(leaf, generator, *scaling).reshape(leaf.shape)
    return as_observation(policy._spec.leaves, values)


def _random_values(
    leaf: Leaf, generator: np.random.Generator, mean: np.ndarray | None, scale: np.ndarray | None
) -> np.ndarray:
    if leaf.classes:
        return generator.integers(leaf.classes) + np.array(leaf.starts)
    values = generator.standard_normal(leaf.size)
    if mean is not None and scale is not None:
        values = mean + values / np.where(scale == 0, 1, scale)  # an input that was always 0 is ignored
    return values.clip(0, 255).astype(np.uint8) if leaf.dtype == "uint8" else values.clip(-_LARGEST, _LARGEST)
