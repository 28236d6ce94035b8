"""The steps that an on-policy learner has collected since its last update."""

from typing import NamedTuple

import numpy as np

from elevon.experience.rings import NO_STEP, TERMINAL_STEP, Rings


class Rows(NamedTuple):
    """Every row of a rollout, env after env and in order of time."""

    env: np.ndarray
    indices: np.ndarray
    slots: np.ndarray


def all_rows(rings: Rings) -> Rows:
    env = np.arange(rings.n_envs).repeat(rings.counts)
    index = np.concatenate([np.arange(count) for count in rings.counts])
    return Rows(env, index, rings.slots(env, index))


def restart(rings: Rings) -> None:
    """Forget every step, but keep the frames that the next steps' history needs."""
    for env, count in enumerate(rings.counts):
        kept = min(count, rings.history)
        old, new = rings.slots(env, np.arange(count - kept, count)), rings.slots(env, np.arange(kept))
        for column in rings.columns:
            column[new] = column[old]
        rings.kind[new] = NO_STEP
        rings.age[new] = np.minimum(rings.age[new], np.arange(kept))
        rings.counts[env] = kept


def advantages(reward: np.ndarray, kind: np.ndarray, value: np.ndarray, gamma: float, decay: float) -> np.ndarray:
    """Generalised advantage estimates for consecutive rows.

    A piece ends with a row that has no step: an episode's final observation, or the newest one. That row lends its
    value to the step before it, unless that step terminated, and passes no advantage back.
    """
    errors = reward + gamma * (kind != TERMINAL_STEP) * np.append(value[1:], 0) - value
    estimates, running = [], 0.0
    for error, row_kind in zip(errors[::-1].tolist(), kind[::-1].tolist(), strict=True):
        running = 0.0 if row_kind == NO_STEP else error + gamma * decay * running
        estimates.append(running)
    return np.array(estimates[::-1])
