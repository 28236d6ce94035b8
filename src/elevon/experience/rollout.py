"""The steps that an on-policy learner has collected since its last update."""

from typing import NamedTuple

import numpy as np

from elevon.experience.rings import NO_STEP, Rings


class Rows(NamedTuple):
    """Every row of a rollout, env after env and in order of time."""

    env: np.ndarray
    indices: np.ndarray
    slots: np.ndarray


def all_rows(rings: Rings) -> Rows:
    env, index = rings.between(np.zeros_like(rings.counts), rings.counts)
    return Rows(env, index, rings.slots(env, index))


def restart(rings: Rings) -> None:
    """Forget every step, but keep the frames that the next steps' history needs."""
    kept = np.minimum(rings.counts, rings.history)
    env, index = rings.between(np.zeros_like(kept), kept)
    old, new = rings.slots(env, index + (rings.counts - kept)[env]), rings.slots(env, index)
    for column in (*rings.frames.values(), rings.age):
        column[new] = column[old]
    rings.kind[:], rings.action[:], rings.reward[:] = NO_STEP, 0, 0
    rings.age[new] = np.minimum(rings.age[new], index)
    rings.counts = kept
