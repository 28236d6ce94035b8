"""Scoring a policy, without noise."""

import dataclasses
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from elevon.envs.limits import limit_actions
from elevon.envs.pools import HostPool, Pool
from elevon.envs.source import EnvLike, Source, stored_env
from elevon.errors import ElevonWarning, EnvError
from elevon.observations import read_space
from elevon.policy import Policy, load_policy
from elevon.randomness import Stream, derived_seed
from elevon.settings.fields import read_count
from elevon.settings.tables import SEED, EnvSettings
from elevon.storage import PathLike

STEP_LIMIT = 10_000  # for an env that declares no limit of its own


@dataclass(frozen=True)
class Evaluation:
    """Each episode's return and length. `success_rate` is None unless the env reports `info["is_success"]`."""

    returns: list[float]
    lengths: list[int]
    success_rate: float | None

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def __str__(self) -> str:
        success = "" if self.success_rate is None else f", success {self.success_rate:.0%}"
        return f"{format_return(self.mean)} +/- {format_return(self.std)} over {len(self.returns)} episodes{success}"


def format_return(value: float) -> str:
    return f"{value:.1f}" if 10 <= abs(value) < 1e9 else f"{value:.3g}"


def evaluate(
    policy: Policy | PathLike,
    env: EnvLike = None,
    *,
    episodes: int = 20,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
) -> Evaluation:
    """Run a policy, or that of a run's folder, for some episodes. With no `env`, use the one it was trained on."""
    episodes, seed = read_count("episodes", episodes), read_count("seed", seed, SEED)
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    source = source_for(policy, env, env_kwargs, max_episode_steps)
    with closing(source.open()) as pool:
        return run_episodes(policy, pool, episodes, seed)


def source_for(
    policy: Policy,
    env: EnvLike = None,
    env_kwargs: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    command: str = "elevon evaluate RUN",
) -> Source:
    """The env, seen as the policy sees it. If it has the training env's name, it gets that env's arguments."""
    trained_on = policy._spec.env
    env = stored_env(trained_on, command) if env is None else env
    is_same = isinstance(env, str) and env.rpartition(":")[2] == trained_on.id.rpartition(":")[2]
    base = trained_on if is_same else EnvSettings()
    settings = EnvSettings(
        env_kwargs={**base.env_kwargs, **(env_kwargs or {})},
        max_episode_steps=base.max_episode_steps if max_episode_steps is None else max_episode_steps,
    )
    return Source(env, settings, policy._spec.observation)


def check_fit(policy: Policy, pool: Pool) -> None:
    """Refuse an env with other spaces, and protect one with narrower action bounds."""
    description = pool.description
    if cause := policy._spec.mismatch(read_space(description.observation_space), description.action_space.shape):
        raise EnvError(f"The policy does not fit this env: {cause}.")
    limit_actions(pool, policy._spec.bounds)


@dataclass
class _Episode:
    number: int
    observation: Any
    state: Any = None
    total: float = 0.0
    length: int = 0
    success: bool | None = None


def run_episodes(policy: Policy, pool: Pool, episodes: int, seed: int) -> Evaluation:
    """Each env gets a fixed share of the episodes, since taking the first to end would favour short ones."""
    check_fit(policy, pool)
    pool.abandon()
    limit = pool.description.episode_limit or STEP_LIMIT
    next_number = list(range(pool.size))
    running: dict[int, _Episode] = {}
    ended: dict[int, _Episode] = {}
    actions = [policy._spec.bounds.to_env(np.zeros(policy._spec.bounds.size))] * pool.size  # an idle env's is not used
    while len(ended) < episodes:
        idle = [env for env in range(pool.size) if env not in running]
        seeds = {env: derived_seed(seed, Stream.EVALUATION, next_number[env]) for env in idle}
        for env, observation in pool.reset(seeds).items() if seeds else ():
            running[env] = _Episode(next_number[env], observation)
            next_number[env] += pool.size
        for env, episode in running.items():
            actions[env], episode.state = policy.step(episode.observation, episode.state)
        for env, outcome in pool.step(np.array(actions)).items():
            episode = running[env]
            if not np.isfinite(outcome.reward):
                raise EnvError(f"At step {episode.length + 1} of an evaluation, the reward is {outcome.reward}.")
            episode.observation, episode.success = outcome.observation, outcome.success
            episode.total, episode.length = episode.total + outcome.reward, episode.length + 1
            over = outcome.terminated or outcome.truncated
            if not over and episode.length >= limit:
                message = f"Evaluation stopped an episode at its limit of {limit:,} steps; max_episode_steps sets it."
                warnings.warn(message, ElevonWarning, stacklevel=2)
            elif not over:
                continue
            if episode.number < episodes:
                ended[episode.number] = running.pop(env)
            if over or isinstance(pool, HostPool):
                running.pop(env, None)
            else:  # a vector env cannot be reset alone, so the next episode starts where this one stopped
                running[env] = dataclasses.replace(episode, number=next_number[env], total=0.0, length=0)
                next_number[env] += pool.size
    in_order = [ended[number] for number in range(episodes)]
    successes = [episode.success for episode in in_order]
    rate = None if set(successes) == {None} else successes.count(True) / episodes
    return Evaluation([episode.total for episode in in_order], [episode.length for episode in in_order], rate)
