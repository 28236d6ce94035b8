"""Joining the pieces of replay that are sound, when others are lost."""

from collections.abc import Iterable

import numpy as np

from elevon.experience.buffer import NO_STEP, ReplayBuffer
from elevon.storage import Tree


def salvage(buffer: ReplayBuffer, pieces: Iterable[Tree | None]) -> None:
    """Close up the gaps, which are None. No step and no history may then reach across one."""
    buffer.counts = np.zeros_like(buffer.counts)
    shift = None
    gaps = []
    for piece in pieces:
        if piece is None:
            shift = None
            continue
        if shift is None:
            shift = piece["start"] - buffer.counts
            gaps.append(buffer.counts.copy())
        buffer.restore(piece | {"start": piece["start"] - shift, "end": piece["end"] - shift})
    for gap in [*gaps, buffer.counts]:
        first = np.maximum(gap - 1, buffer.oldest)
        end = np.minimum(gap + buffer.history, buffer.counts)
        env, index = buffer.between(first, np.maximum(first, end))
        slots = buffer.slots(env, index)
        since_gap = index - gap[env]
        buffer.kind[slots[since_gap < np.minimum(buffer.age[slots], buffer.history - 1)]] = NO_STEP
        after = since_gap >= 0
        buffer.age[slots[after]] = np.minimum(buffer.age[slots[after]], since_gap[after])
