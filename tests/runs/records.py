"""Looking at what a run has stored."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from elevon import storage
from elevon.experience.buffer import NO_STEP, TERMINAL_STEP
from elevon.metrics import read_metrics


def checkpoint(folder):
    return storage.load(Path(folder) / "checkpoint/state.safetensors", "checkpoint")


def record(folder):
    """All that a run has learnt and logged, apart from its times."""
    state, columns = checkpoint(folder), read_metrics(folder)
    del columns["seconds"]
    policy = storage.load(Path(folder) / "policy.safetensors", "policy")["weights"]
    return {"learner": state["learner"], "returns": state["returns"], "metrics": columns, "policy": policy}


def assert_same_run(first, second):
    np.testing.assert_equal(record(first), record(second))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != "lock"}


def transitions(run):
    """(first value of the observation, reward, that of the next observation, terminated) of each stored step."""
    buffer, found = run._learner.buffer, []
    (frames,) = buffer.frames.values()
    for env, count in enumerate(buffer.counts):
        slots = buffer.slots(env, np.arange(count))
        for slot, following in pairwise(slots):
            if buffer.kind[slot] != NO_STEP:
                ending = buffer.kind[slot] == TERMINAL_STEP
                found.append((frames[slot].flat[0], buffer.reward[slot], frames[following].flat[0], ending))
    return found
