"""The training loop. It knows no algorithm: it steps envs, lets the learner learn, evaluates and saves."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from types import MappingProxyType
from typing import Any

import numpy as np

from elevon.errors import DivergenceError, ElevonWarning
from elevon.evaluation import Evaluation
from elevon.settings.config import Config
from elevon.storage import Tree
from elevon.training.checkpoint import Checkpoints, describe_learner
from elevon.training.collector import Collector, Ended
from elevon.training.evaluator import Evaluator
from elevon.training.folder import RunFolder
from elevon.training.interrupts import Interrupts
from elevon.training.learner import Learner
from elevon.training.report import Progress, Report, Watcher

Callback = Callable[[Report], Any]

TICK_SECONDS = 0.25
SATURATION_ALARM, SATURATION_PATIENCE = 0.95, 2000  # a share of the actions, for this many steps


class Loop:
    def __init__(self, config: Config, learner: Learner, collector: Collector, evaluator: Evaluator | None) -> None:
        self.config, self.learner, self.collector, self.evaluator = config, learner, collector, evaluator
        self.has_eval_env = bool(evaluator and evaluator.was_given_env)
        self.watchers: list[Watcher] = []
        self.folder: RunFolder | None = None
        self.checkpoints: Checkpoints | None = None
        self.returns: list[float] = []
        self.evaluation: Evaluation | None = None
        self.saved_steps = learner.steps
        self._evaluated_at = 0
        self._began = time.monotonic()
        self._unsaturated_at: float = 0
        self._interrupts = Interrupts()
        self._whole = True  # whether everything is between two steps, and so can be saved

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def finished(self) -> bool:
        run = self.config.run
        return (
            self.learner.steps >= (run.steps or np.inf)
            or len(self.returns) >= (run.episodes or np.inf)
            or self.seconds >= 60 * (run.minutes or np.inf)
        )

    def run(self, callback: Callback | None) -> None:
        """Train until the budget is spent or the callback says stop. Whatever stops it sooner is saved first."""
        with self._interrupts:
            try:
                self._train(callback)
            except DivergenceError:
                raise
            except BaseException as failure:
                if self._whole or self.collector.in_env:
                    self.save(failure)
                raise
            self.save()
            # After the checkpoint, so that a resume drops this row and has the rows of a run that never stopped.
            if self._evaluated_at < self.learner.steps and self._can_evaluate():
                self._evaluate()
            self._interrupts.raise_pending()

    def save(self, failure: BaseException | None = None) -> None:
        if not self.checkpoints:
            return
        state = describe_learner(self.config, self.learner) | {
            "collector": self.collector.state(failure),
            "returns": np.array(self.returns),
            "evaluation": self.evaluation and asdict(self.evaluation),
            "evaluated_at": self._evaluated_at,
            "eval_env": self.has_eval_env,
            "seconds": self.seconds,
            "metrics_lines": self.folder.sync_metrics() if self.folder else 0,
        }
        self.checkpoints.save(state, self.learner.rings if self.learner.keeps_replay else None)
        self.saved_steps = self.learner.steps
        if self.folder:
            self.folder.save_policy(self.learner.policy())

    def load_state(self, state: Tree) -> None:
        self.returns = state["returns"].tolist()
        self.evaluation = state["evaluation"] and Evaluation(**state["evaluation"])
        self._evaluated_at, self._unsaturated_at = state["evaluated_at"], self.learner.steps
        self._began = time.monotonic() - state["seconds"]

    def _train(self, callback: Callback | None) -> None:
        learner, run, interrupts = self.learner, self.config.run, self._interrupts
        save_every = run.checkpoint_every if self.checkpoints else 0
        ticked_at = saved_at = time.monotonic()
        if self.collector.keeps_env_state:
            saved_at = -np.inf  # a state_dict that cannot be stored shows after one step, and not after a minute
        stop = False
        self._evaluate_if_due()
        while not (self.finished or stop or interrupts.pending):
            self._whole = False
            ended = self.collector.step()
            if learner.due:
                learner.learn()
                self._watch_saturation()
            reports = [self._announce(episode) for episode in ended] if ended else ()
            self._whole = True
            if callback:
                for verdict in map(callback, reports):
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
                for watcher in self.watchers:
                    watcher.on_tick(progress)

    def _announce(self, episode: Ended) -> Report:
        self.returns.append(episode.total)
        env, total, length, success = episode
        report = Report(**self._progress(), env=env, episode_return=total, episode_length=length, success=success)
        for watcher in self.watchers:
            watcher.on_episode(report)
        return report

    def _can_evaluate(self) -> bool:
        return self.evaluator is not None and (not self.evaluator.borrows or self.collector.between_episodes)

    def _evaluate_if_due(self) -> None:
        if _crossed(self._evaluated_at, self.learner.steps, self.config.run.eval_every) and self._can_evaluate():
            self._evaluate()

    def _evaluate(self) -> None:
        assert self.evaluator
        policy = self.learner.policy()
        with self._interrupts.at_once():  # a resume makes the evaluation again
            evaluation = self.evaluator(policy)
        self._whole = False
        self.evaluation, self._evaluated_at = evaluation, self.learner.steps
        progress = Progress(**self._progress())
        for watcher in self.watchers:
            # Only the folder is part of a checkpoint, so a display or a video that fails loses nothing.
            self._whole = watcher is not self.folder
            watcher.on_evaluation(progress, policy)
        self._whole = True

    def _progress(self) -> dict[str, Any]:
        learner = self.learner
        counters = {"steps": learner.steps, "updates": learner.updates, "episodes": len(self.returns)}
        latest = {"losses": MappingProxyType(learner.losses), "evaluation": self.evaluation}
        return {**counters, **latest, "seconds": self.seconds}

    def _watch_saturation(self) -> None:
        steps = self.learner.steps
        if self.learner.losses.get("saturation", 0) < SATURATION_ALARM:
            self._unsaturated_at = max(self._unsaturated_at, steps)
        elif steps - self._unsaturated_at > SATURATION_PATIENCE:
            self._unsaturated_at = np.inf  # once is enough
            cures = {"scale_inputs": "turn on scale_inputs", "saturation_penalty": "set saturation_penalty to 1e-3"}
            untried = [cure for name, cure in cures.items() if not getattr(self.config.algorithm, name, True)]
            warnings.warn(
                f"By step {steps:,} nearly every action is saturated at a bound. Unless full throttle is right for "
                f"this task, {' or '.join([*untried, 'lower actor_lr'])}.",
                ElevonWarning,
                stacklevel=2,
            )


def _crossed(before: int, now: int, interval: int | None) -> bool:
    return bool(interval and now // interval > before // interval)
