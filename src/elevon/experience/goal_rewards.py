"""What stored steps would have earned under other goals, by the env's own functions."""

import json
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from elevon.envs.steps import Steps
from elevon.errors import ElevonError, ElevonWarning, EnvError, StorageError
from elevon.experience.buffer import NO_STEP, ReplayBuffer
from elevon.spaces.observations import Leaf, Leaves
from elevon.storage import Tree, tagged

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
INFO = "info"
INFO_BYTES = 256
CHECKED_STEPS = 256
MISMATCH_SHARE = 0.02  # goals are stored as float32, which can put one on the other side of a threshold

Infos = list[dict[str, Any]] | None


class GoalEnv(NamedTuple):
    # From a method's name, achieved and desired goals, whether to make one call, and each pair's info: the method's
    # values, or None if there is no such method.
    compute: Callable[[str, np.ndarray, np.ndarray, bool, Infos], Any]
    info_keys: tuple[str, ...] | None = ()  # that those methods read, if that is known
    is_noisy: bool = False  # whether goals are observed with sensor noise


class GoalRewards:
    """Beside each step, the buffer keeps the part of its info that is read, and the noise on its goals."""

    def __init__(self, buffer: ReplayBuffer, env: GoalEnv) -> None:
        self._buffer = buffer
        self._env = env
        self.verdict: Tree | None = None
        shape = buffer.frames[ACHIEVED].shape[1:]
        self._noisy = tuple(Leaf(name, (name,), shape) for name in (ACHIEVED, DESIRED)) if env.is_noisy else ()
        self.declared: dict[str, tuple[Any, ...]] = {leaf.name: (shape, np.float32) for leaf in self._noisy}
        if env.info_keys:
            self.declared[INFO] = (INFO_BYTES,), np.uint8
        for name, form in self.declared.items():
            buffer.declare(name, *form)

    def columns(self, steps: Steps) -> Leaves:
        columns = {}
        if self._noisy and steps.exact:
            observed, exact = steps.observations.frames(self._noisy), steps.exact.frames(self._noisy)
            columns = {name: observed[name] - exact[name] for name in exact}
        if self._env.info_keys:
            texts = np.array([_packed(info) for info in steps.reward_info], f"S{INFO_BYTES}")
            columns[INFO] = texts[:, None].view(np.uint8)
        return columns

    def check(self) -> Tree:
        """Before the first use, see that the functions give what the env gave."""
        try:
            self.verdict = self.verdict or self._try_out()
        except ElevonError:
            raise
        except Exception as error:
            self.verdict = dict.fromkeys(("usable", "batched", "terminates", "shaped"), False)
            warnings.warn(
                "Hindsight replay stays off, since compute_reward does not give the env's rewards from its goals "
                f"({type(error).__name__}: {error}). It cannot see action_repeat or a reward wrapper.",
                ElevonWarning,
                stacklevel=2,
            )
        return self.verdict

    def achieved_by(self, env: np.ndarray, index: np.ndarray) -> np.ndarray:
        return self._goal(ACHIEVED, env, index, index + 1)

    def outcomes(self, env: np.ndarray, index: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The steps' rewards under these goals, and whether they terminate, if the env can say."""
        verdict = self.check()
        achieved = self.achieved_by(env, index)
        infos = self._infos(env, index)
        reward = self._reward(achieved, goal, verdict["batched"], infos)
        if self._env.info_keys != ():  # a term whose info was not kept, as a trace's is not, stays as the step had it
            own = self._reward(achieved, self._desired(env, index), verdict["batched"], infos)
            reward = reward + (self._buffer.reward[self._buffer.slots(env, index)] - own.astype(np.float32))
        if not verdict["terminates"]:
            return reward, None
        return reward, self._env.compute("compute_terminated", achieved, goal, verdict["batched"], infos)

    def _desired(self, env: np.ndarray, index: np.ndarray) -> np.ndarray:
        """The noise is known of the observation after a step."""
        return self._goal(DESIRED, env, index, index + 1 if self._noisy else index)

    def _goal(self, name: str, env: np.ndarray, step: np.ndarray, row: np.ndarray) -> np.ndarray:
        buffer = self._buffer
        observed = buffer.frames[name].take(buffer.slots(env, row), axis=0)
        return observed - buffer.extras[name][buffer.slots(env, step)] if self._noisy else observed

    def _infos(self, env: np.ndarray, index: np.ndarray) -> Infos:
        if not self._env.info_keys:
            return None
        texts = self._buffer.extras[INFO][self._buffer.slots(env, index)].view(f"S{INFO_BYTES}")
        return [_unpacked(text) for text in texts.ravel().tolist()]

    def _reward(self, achieved: np.ndarray, desired: np.ndarray, batched: bool, infos: Infos) -> np.ndarray:
        reward = np.asarray(self._env.compute("compute_reward", achieved, desired, batched, infos))
        if not np.isfinite(reward).all():
            row = np.isfinite(reward).argmin()
            raise EnvError(
                f"The env's compute_reward gives {reward[row]} for achieved_goal {achieved[row]} and desired_goal "
                f"{desired[row]}. Hindsight replay needs a finite reward for any goal; hindsight=0 turns it off."
            )
        return reward

    def _try_out(self) -> Tree:
        buffer = self._buffer
        env, index = buffer.between(buffer.oldest, buffer.counts)
        steps = np.flatnonzero(buffer.kind.take(buffer.slots(env, index)) != NO_STEP)
        steps = steps[:: max(len(steps) // CHECKED_STEPS, 1)]
        env, index = env[steps], index[steps]
        achieved = self.achieved_by(env, index)
        desired = self._desired(env, index)
        infos = self._infos(env, index)
        given = self._reward(achieved, desired, False, infos)
        stored = buffer.reward[buffer.slots(env, index)]
        wrong = np.flatnonzero(~np.isclose(given, stored, rtol=1e-3, atol=1e-4))
        if len(wrong) > MISMATCH_SHARE * len(steps):
            raise ValueError(f"it gave {given[wrong[0]]:.4g} where the env gave {stored[wrong[0]]:.4g}")

        # Goals that are met, or nearer, are in the trial too, since early on every real reward may be the same.
        halfway = (achieved / 2 + desired / 2).astype(desired.dtype)
        trial = np.concatenate([achieved] * 3), np.concatenate([desired, achieved, halfway])
        trial_infos = infos and infos * 3
        rewards = self._reward(*trial, False, trial_infos)
        if infos and (rewards.reshape(3, -1) == given).all():
            raise ValueError("it gives the same for a goal that is met, so it must take success from info")
        terminates = self._env.compute("compute_terminated", *trial, False, trial_infos) is not None
        names = ["compute_reward", "compute_terminated"] if terminates else ["compute_reward"]
        # Many leave info out of a batch, which a rare term would not show. So every key is set.
        loud = infos and [dict.fromkeys(self._env.info_keys or (), 1.0)] * len(rewards)
        batched = all(self._takes_batches(name, *trial, each) for name in names for each in (trial_infos, loud))
        shaped = bool(infos) or len(np.unique(rewards)) > 2  # whether rewards say more than that a goal is met
        return {"usable": True, "batched": batched, "terminates": terminates, "shaped": shaped}

    def _takes_batches(self, name: str, achieved: np.ndarray, desired: np.ndarray, infos: Infos) -> bool:
        try:
            together = np.asarray(self._env.compute(name, achieved, desired, True, infos))
            singly = self._env.compute(name, achieved, desired, False, infos)
        except Exception:
            return False
        return together.shape == singly.shape and np.allclose(together, singly, rtol=1e-4, atol=1e-6)


def _packed(info: dict[str, Any]) -> bytes:
    """Nothing, for an info that is too large or is no plain data."""
    try:
        text = json.dumps(tagged.encode(info, _listed))
    except StorageError:
        return b""
    return text.encode() if len(text) <= INFO_BYTES else b""


def _listed(array: np.ndarray) -> Any:
    return {tagged.ARRAY: array.tolist()} if array.ndim else array.item()


@lru_cache(maxsize=4096)
def _unpacked(text: bytes) -> dict[str, Any]:
    return dict(tagged.decode(json.loads(text or b"{}"), np.array))
