"""The training loop. It knows no algorithm: it steps envs, lets the learner learn, evaluates and saves."""

import time
from collections.abc import Callable, Sequence
from math import inf
from types import MappingProxyType
from typing import Any

import numpy as np

from elevon.errors import DivergenceError
from elevon.evaluation.scoring import Evaluation
from elevon.processes.interrupts import Interrupts
from elevon.runs.assembly import Assembly
from elevon.runs.checkpoint import Checkpoints
from elevon.runs.collector import Collector, Ended
from elevon.runs.evaluator import Evaluator
from elevon.runs.folder import RunFolder
from elevon.runs.history import History, describe_run
from elevon.runs.report import Callback, Progress, Report
from elevon.settings.tables import RunSettings

EpisodeHook = Callable[[Report], Any]

TICK_SECONDS = 0.25


class Loop:
    """`folder` comes with `checkpoints`, or else nothing is written."""

    def __init__(
        self,
        assembly: Assembly,
        collector: Collector,
        evaluator: Evaluator | None,
        history: History,
        checkpoints: Checkpoints | None = None,
        folder: RunFolder | None = None,
    ) -> None:
        self.assembly = assembly
        self.config = assembly.config
        self.learner = assembly.learner
        self.collector = collector
        self.evaluator = evaluator
        self.history = history
        self.checkpoints = checkpoints
        self.folder = folder
        self.saved_steps = self.learner.steps
        self._callbacks: list[Callback] = [folder] if folder else []
        self._began = time.monotonic() - history.seconds
        self._interrupts = Interrupts()
        self._whole = True  # whether everything is between two steps, and so can be saved

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def evaluation(self) -> Evaluation | None:
        return self.history.evaluation

    @property
    def returns(self) -> list[float]:
        return self.history.returns

    @property
    def finished(self) -> bool:
        return is_spent(self.config.run, self.learner.steps, len(self.history.returns), self.seconds)

    def run(self, callbacks: Sequence[Callback], hook: EpisodeHook | None) -> None:
        """Train until the budget is spent or the hook says stop. Whatever stops it sooner is saved first."""
        self._callbacks += callbacks
        with self._interrupts:
            try:
                self._train(hook)
            except DivergenceError:
                raise
            except BaseException as failure:
                if self._whole or self.collector.in_env:
                    self.save(failure)
                raise
            self.learner.memory.store_backlog()
            self.save()
            # After the checkpoint, so that a resume drops this row and has the rows of a run that never stopped.
            if self.history.evaluated_at < self.learner.steps and self._can_evaluate():
                self._evaluate()
            self._interrupts.raise_pending()

    def save(self, failure: BaseException | None = None) -> None:
        if not (self.checkpoints and self.folder):
            return
        learner = self.learner
        self.history.seconds = self.seconds
        state = describe_run(self.assembly, self.collector, self.history, self.folder.sync_metrics(), failure)
        self.checkpoints.save(state, learner.replay_buffer)
        self.saved_steps = learner.steps
        self.folder.save_policy(learner.policy())

    def _train(self, hook: EpisodeHook | None) -> None:
        learner, run, interrupts = self.learner, self.config.run, self._interrupts
        save_every = run.checkpoint_every if self.checkpoints else 0
        ticked_at = saved_at = time.monotonic()
        if self.collector.restorer.keeps_env_state:
            saved_at = -np.inf  # a state_dict that cannot be stored shows after one step, and not after a minute
        stop = False
        self._evaluate_if_due()
        while not (self.finished or stop or interrupts.pending):
            self._whole = False
            ended = self.collector.step()
            try:
                if learner.due:
                    learner.learn()
            except BaseException:
                if learner.in_env:  # the run is saved, so it must not lack these episodes
                    for episode in ended:
                        self._announce(episode)
                    self._whole = True
                raise
            reports = [self._announce(episode) for episode in ended] if ended else ()
            self._whole = True
            if hook:
                for verdict in map(hook, reports):
                    stop |= isinstance(verdict, bool | np.bool_) and bool(verdict)
            self._evaluate_if_due()
            now = time.monotonic()
            if now - saved_at > run.checkpoint_seconds or (
                save_every and _crossed(self.saved_steps, learner.steps, save_every)
            ):
                self._whole = False  # a save that fails is not tried again
                self.save()
                self._whole, saved_at = True, time.monotonic()
            if now - ticked_at > TICK_SECONDS:
                ticked_at, progress = now, Progress(**self._progress())
                for callback in self._callbacks:
                    callback.on_tick(progress)

    def _announce(self, episode: Ended) -> Report:
        self.returns.append(episode.total)
        env, total, length, success, info = episode
        ending: dict[str, Any] = {"env": env, "episode_return": total, "episode_length": length, "success": success}
        report = Report(**self._progress(), **ending, info=MappingProxyType(dict(info)))
        for callback in self._callbacks:
            callback.on_episode(report)
        return report

    def _can_evaluate(self) -> bool:
        return self.evaluator is not None and (not self.evaluator.borrows or self.collector.between_episodes)

    def _evaluate_if_due(self) -> None:
        every, steps, history = self.config.run.eval_every, self.learner.steps, self.history
        if not (self.evaluator and every):
            return
        if history.evaluation is None and not steps and self.config.run.started_from:
            self._evaluate()  # so that the best policy is never worse than the one that the run began with
        elif (overdue := steps - (history.evaluated_at // every + 1) * every) >= 0 and (
            self.collector.between_episodes or overdue >= self.evaluator.patience
        ):
            self._evaluate()

    def _evaluate(self) -> None:
        assert self.evaluator
        policy = self.learner.policy()
        with self._interrupts.at_once():  # a resume makes the evaluation again
            evaluation = self.evaluator(policy)
        self._whole = False
        self.history.evaluation, self.history.evaluated_at = evaluation, self.learner.steps
        progress = Progress(**self._progress())
        for callback in self._callbacks:
            # Only the folder is part of a checkpoint, so a display or a video that fails loses nothing.
            self._whole = callback is not self.folder
            callback.on_evaluation(progress, policy)
        self._whole = True

    def _progress(self) -> dict[str, Any]:
        learner = self.learner
        counters = {"steps": learner.steps, "updates": learner.updates, "episodes": len(self.returns)}
        latest = {"losses": MappingProxyType(learner.losses), "evaluation": self.evaluation}
        return {**counters, **latest, "seconds": self.seconds}


def is_spent(run: RunSettings, steps: int, episodes: int, seconds: float) -> bool:
    return steps >= (run.steps or inf) or episodes >= (run.episodes or inf) or seconds >= 60 * (run.minutes or inf)


def _crossed(before: int, now: int, interval: int | None) -> bool:
    return bool(interval and now // interval > before // interval)
