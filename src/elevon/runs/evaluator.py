"""Evaluating during a run, without disturbing it."""

import math
import warnings

from elevon.envs.fit import check_fit
from elevon.envs.pools import Pool
from elevon.envs.source import EnvLike, Source
from elevon.errors import ElevonWarning
from elevon.evaluation.episodes import STEP_LIMIT
from elevon.evaluation.scoring import Evaluation, run_episodes
from elevon.policy import Policy
from elevon.randomness import Stream, derived_seed
from elevon.settings.tables import RunSettings


class Evaluator:
    """Uses an env of its own where one can be built. An env that exists only once is borrowed between episodes."""

    def __init__(self, source: Source, training: Pool, eval_env: EnvLike, run: RunSettings) -> None:
        self._episodes, self._seed = run.eval_episodes, derived_seed(run.seed, Stream.PERIODIC_EVALUATION)
        self._pool: Pool | None = None
        self.borrows = False
        if eval_env is not None:
            self._pool = source.for_evaluation(eval_env).open()
        elif source.can_build:
            try:
                self._pool = source.for_evaluation().open()
            except Exception as error:
                if training.size > 1 or not training.resets_alone:
                    error.add_note("This was another copy of the env, for evaluation. With eval_every 0 none is built.")
                    raise
                warnings.warn(
                    f"A second copy of the env cannot be built ({type(error).__name__}: {error}), so evaluations use "
                    "the first, between its episodes.",
                    ElevonWarning,
                    stacklevel=2,
                )
        if self._pool is None or self._pool.shares_env_with(training):
            # A vector env resets itself, so it is never between episodes.
            self._pool = training if training.resets_alone else None
            self.borrows = True
        # Copies may share one simulator, whose reset would end the training episode. Several are never all idle.
        self.patience: float = math.inf if self.borrows else 0  # steps that an evaluation waits for an episode's end
        if not self.borrows and training.size == 1 and training.resets_alone:
            self.patience = training.description.episode_limit or STEP_LIMIT

    @property
    def possible(self) -> bool:
        return self._pool is not None

    def check(self, policy: Policy) -> None:
        if self._pool:
            check_fit(policy.spec, self._pool)

    def __call__(self, policy: Policy) -> Evaluation:
        assert self._pool
        return run_episodes(policy, self._pool, self._episodes, self._seed)

    def close(self) -> None:
        if self._pool and not self.borrows:
            self._pool.close()
