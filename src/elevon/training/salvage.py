"""Joining the pieces of replay that are sound, when others are lost."""

from collections.abc import Iterable

import numpy as np

from elevon.experience.rings import NO_STEP, Rings
from elevon.storage import Tree


def salvage(rings: Rings, pieces: Iterable[Tree | None]) -> None:
    """Close up the gaps, which are None. No step and no history may then reach across one."""
    rings.counts = np.zeros_like(rings.counts)
    shift, gaps = None, []
    for piece in pieces:
        if piece is None:
            shift = None
            continue
        if shift is None:
            shift = piece["start"] - rings.counts
            gaps.append(rings.counts.copy())
        rings.restore(piece | {"start": piece["start"] - shift, "end": piece["end"] - shift})
    for gap in [*gaps, rings.counts]:
        first, end = np.maximum(gap - 1, rings.oldest), np.minimum(gap + rings.history, rings.counts)
        env, index = rings.between(first, np.maximum(first, end))
        slots, since_gap = rings.slots(env, index), index - gap[env]
        rings.kind[slots[since_gap < np.minimum(rings.age[slots], rings.history - 1)]] = NO_STEP
        after = since_gap >= 0
        rings.age[slots[after]] = np.minimum(rings.age[slots[after]], since_gap[after])
