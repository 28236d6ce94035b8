"""Evaluating during a run, without disturbing it."""

import math
import warnings
from contextlib import ExitStack
from typing import NamedTuple

from elevon.envs.pools import Pool
from elevon.envs.source import EnvLike, Source
from elevon.errors import ElevonWarning
from elevon.evaluation.episodes import STEP_LIMIT
from elevon.evaluation.scoring import Evaluation, run_episodes
from elevon.policy import Policy
from elevon.randomness import Stream, derived_seed
from elevon.settings.tables import RunSettings


class Evaluator(NamedTuple):
    pool: Pool
    run: RunSettings
    patience: float  # steps that an evaluation waits for an episode's end
    borrows: bool = False  # whether the pool is the training one

    def __call__(self, policy: Policy) -> Evaluation:
        seed = derived_seed(self.run.seed, Stream.PERIODIC_EVALUATION)
        return run_episodes(policy, self.pool, self.run.eval_episodes, seed)


def open_evaluator(
    stack: ExitStack, source: Source, training: Pool, eval_env: EnvLike, run: RunSettings
) -> Evaluator | None:
    """On an env of its own where one can be built. An env that exists only once is borrowed between episodes."""
    is_alone = training.size == 1 and training.resets_alone
    pool = None
    if eval_env is not None:
        pool = source.for_evaluation(eval_env).open_for(run.eval_episodes)
    elif source.can_build:
        try:
            pool = source.for_evaluation().open_for(run.eval_episodes)
        except Exception as error:
            if not is_alone:
                error.add_note("This was another copy of the env, for evaluation. With eval_every 0 none is built.")
                raise
            warnings.warn(
                f"A second copy of the env cannot be built ({type(error).__name__}: {error}), so evaluations use "
                "the first, between its episodes.",
                ElevonWarning,
                stacklevel=2,
            )
    if pool is None or pool.shares_env_with(training):
        # A vector env resets itself, so it is never between episodes.
        return Evaluator(training, run, math.inf, borrows=True) if training.resets_alone else None
    stack.callback(pool.close)
    # Copies may share one simulator, whose reset would end the training episode. Several are never all idle.
    patience = (training.description.episode_limit or STEP_LIMIT) if is_alone else 0
    return Evaluator(pool, run, patience)
