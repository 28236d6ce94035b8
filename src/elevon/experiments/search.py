"""Optuna's two decisions: what to try next, and when to give up on a trial.

Each is worked out afresh from the trials so far. The study's own record is thus all that is stored.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from elevon.errors import import_extra
from elevon.experiments.spaces import Space, Span

RANDOM_TRIALS = 10  # before the sampler uses what it has seen
UNPRUNED_TRIALS = 5  # that must finish before any is pruned
GRACE = 0.4  # the share of its evaluations that every trial gets


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`values` are the settings that it changed, and `evaluations` the mean returns of its periodic evaluations."""

    number: int
    values: dict[str, Any]
    state: Literal["unfinished", "finished", "pruned", "failed"] = "unfinished"
    score: float | None = None
    evaluations: list[float] = field(default_factory=list)
    error: str | None = None


class Search:
    """`start` has the values of the settings that a trial leaves as they are."""

    def __init__(self, space: Space, start: Mapping[str, Any]) -> None:
        self._optuna, self._space, self._start = import_extra("optuna", "tune"), space, start
        self._distributions = {name: self._distribution(entry) for name, entry in space.items()}

    def suggest(self, trials: Sequence[Trial], seed: int) -> dict[str, Any]:
        optuna = self._optuna
        # The sampler ranks a pruned trial with no evaluations last, which is where one that diverged belongs.
        states = {"unfinished": "RUNNING", "finished": "COMPLETE", "pruned": "PRUNED", "failed": "PRUNED"}
        known = [
            optuna.trial.create_trial(
                state=optuna.trial.TrialState[states[trial.state]],
                value=trial.score,
                params=parameters,
                distributions=self._distributions,
                intermediate_values=dict(enumerate(trial.evaluations)) if trial.state == "pruned" else {},
            )
            for trial in trials
            if (parameters := self._parameters(trial))
        ]
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
        with self._study(known, sampler) as study:
            drawn = study.ask(self._distributions).params
        return {name: _value(entry, drawn[name]) for name, entry in self._space.items()}

    def is_hopeless(self, evaluations: Sequence[float], trials: Sequence[Trial]) -> bool:
        """Whether its best evaluation is below the finished trials' median at this point."""
        optuna, finished = self._optuna, [trial for trial in trials if trial.state == "finished"]
        total = max((len(trial.evaluations) for trial in finished), default=0)
        if not GRACE * total <= len(evaluations) < total:
            return False
        create = optuna.trial.create_trial
        known = [create(value=each.score, intermediate_values=dict(enumerate(each.evaluations))) for each in finished]
        trial = create(state=optuna.trial.TrialState.RUNNING, intermediate_values=dict(enumerate(evaluations)))
        with self._study(known, None) as study:
            return bool(optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS).prune(study, trial))

    @contextmanager
    def _study(self, trials: list[Any], sampler: Any) -> Iterator[Any]:
        logging = self._optuna.logging
        verbosity = logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        try:
            study = self._optuna.create_study(direction="maximize", sampler=sampler)
            study.add_trials(trials)
            yield study
        finally:
            logging.set_verbosity(verbosity)

    def _distribution(self, entry: Span | list[Any]) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(entry, Span):
            return kinds.CategoricalDistribution(range(len(entry)))  # by position, since a choice may be a list
        kind = kinds.IntDistribution if isinstance(entry.low, int) else kinds.FloatDistribution
        return kind(entry.low, entry.high, log=entry.log)

    def _parameters(self, trial: Trial) -> dict[str, Any] | None:
        """The trial as a point in the space, if it lies within it."""
        values = {**self._start, **trial.values}
        if not all(values[name] in entry for name, entry in self._space.items()):
            return None
        return {
            name: values[name] if isinstance(entry, Span) else entry.index(values[name])
            for name, entry in self._space.items()
        }


def _value(entry: Span | list[Any], drawn: Any) -> Any:
    if not isinstance(entry, Span):
        return entry[drawn]
    # People read and type these, so they keep three digits of the range.
    if isinstance(drawn, float):
        digits = 3 + max(len(str(int(max(abs(entry.low), abs(entry.high)) / (entry.high - entry.low)))) - 1, 0)
        return min(max(float(f"{drawn:.{digits}g}"), entry.low), entry.high)
    return drawn
