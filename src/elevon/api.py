"""`train` and `resume`: they join the parts, and attach the reports."""

import dataclasses
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from elevon.data.recordings import read_data
from elevon.envs.fit import check_fit
from elevon.envs.names import is_code
from elevon.envs.pools import Pool
from elevon.envs.source import EnvLike, Source, stored_env
from elevon.envs.withheld import passed_again
from elevon.errors import DivergenceError, ElevonWarning, EnvError, SettingError
from elevon.evaluation.scoring import Evaluation, format_return
from elevon.experience.buffer import NO_STEP, ReplayBuffer
from elevon.experience.noise import NoiseFunction
from elevon.experience.recorded_steps import recorded_steps
from elevon.learning.learner import Learner
from elevon.learning.off_policy import OffPolicyLearner
from elevon.learning.user_code import UserCode
from elevon.networks.custom import Networks
from elevon.policy import Policy
from elevon.reports.progress import ProgressCallback
from elevon.reports.streams import say
from elevon.reports.summary import closing_line, opening, resume_advice, row
from elevon.runs.advice import Advisor, recent_motion
from elevon.runs.agent import estimate_value
from elevon.runs.checkpoint import Checkpoints, Stored, read_stored
from elevon.runs.collector import Collector
from elevon.runs.config_file import CONFIG_FILE, edited_budget
from elevon.runs.configuration import complete_config, gather_config
from elevon.runs.evaluator import Evaluator
from elevon.runs.factory import new_learner, revive
from elevon.runs.fine_tuning import read_start
from elevon.runs.folder import RunFolder, claim, command_for, discard, refuse_taken
from elevon.runs.footprint import check_size
from elevon.runs.history import History, describe_run
from elevon.runs.loop import EpisodeHook, Loop, is_spent
from elevon.runs.report import Callback
from elevon.settings.config import Config
from elevon.settings.files import AlgorithmLike
from elevon.settings.sizing import choose_pixel_recipe, choose_schedule
from elevon.spaces.observations import as_batch, split
from elevon.storage import PathLike, reading
from elevon.storage.folders import Folder

MINUTES_SLACK = 0.5  # a run ends only after the step, update or evaluation in which its time ran out


class Run:
    """A finished run."""

    def __init__(self, loop: Loop) -> None:
        self._learner = loop.learner
        self.config: Config = loop.config
        self.out: Path | None = loop.folder.path if loop.folder else None
        self.steps: int = loop.learner.steps
        self.updates: int = loop.learner.updates
        self.seconds: float = loop.seconds
        self.returns: list[float] = loop.returns  # of the training episodes
        self.evaluation: Evaluation | None = loop.evaluation  # the latest
        self.policy: Policy = loop.learner.policy()

    def value(self, observation: Any, action: Any = None) -> float:
        """The critic's estimate, in the task's reward units. PPO's needs no action."""
        spec = self._learner.spec
        return estimate_value(self._learner, spec.first_carry(as_batch(split(spec.leaves, observation))), action)

    def __repr__(self) -> str:
        return f"<Run of {self.steps:,} steps, evaluation {self.evaluation}>"


def train(
    env: EnvLike,
    algorithm: AlgorithmLike | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    start_from: Any = None,
    data: Any = None,
    eval_env: EnvLike = None,
    noise: NoiseFunction | None = None,
    networks: Networks | None = None,
    implementation: type | None = None,
    callback: EpisodeHook | None = None,
    progress: bool = True,
    ray: str | None = None,
    **settings: Any,
) -> Run:
    """Train a controller.

    `algorithm` is a preset's name, `preset(...)`, `DDPG(...)`, `SAC(...)` or `PPO(...)`; the default is "auto".
    `config` is a TOML file, and any setting can be given by name, such as `steps`, `seed` or `env_kwargs`.
    `data` is recorded steps to start from: a trace's path, a Minari dataset or its id, or a list of these.
    `networks` are modules of your own, and `implementation` is a subclass of the algorithm.
    `callback` gets a `Report` at each episode's end, and stops the run by returning True.
    Nothing is written unless `out` names a folder.
    """
    out = None if out is None else Folder(out)
    _check_callback(callback)
    start, recordings = read_start(start_from), read_data(data)
    resolved = choose_pixel_recipe(gather_config(algorithm, config, settings, start))
    if env is None and (not resolved.env.id or is_code(resolved.env.id)):
        raise EnvError(f"Name the env, as in: elevon train {shlex.quote(resolved.env.id or 'Pendulum-v1')}")
    env = resolved.env.id if env is None else env
    resolved = resolved.replace(id=env if isinstance(env, str) else "")
    if out is not None:
        refuse_taken(out, resolved.env.id)
    elif resolved.run.record or resolved.run.tensorboard:
        raise SettingError("record and tensorboard write to the run's folder, so they need out.")
    tell = _speaker(progress)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))  # acting is tiny, and BLAS's idle threads spin
        # A preset's env arguments, unlike the user's, yield to an env that is already built.
        source = (Source if "env_kwargs" in resolved.chosen else Source.again)(env, resolved.env, resolved.observation)
        pool = stack.enter_context(closing(source.open(show=resolved.run.render, ray=ray)))
        evaluator = _open_evaluator(stack, resolved, source, pool, eval_env)
        resolved, spec = complete_config(resolved.replace(n_envs=pool.size), pool.description, start, recordings)
        budget_was_given, episode_limit = resolved.run.has_budget, pool.description.episode_limit
        resolved = choose_schedule(resolved, spec.leaves, spec.bounds.size, episode_limit)
        check_size(resolved, spec, episode_limit)
        recorded = recorded_steps(recordings, spec) if recordings else None
        del recordings  # or their memory would be held for the whole run
        learner = new_learner(resolved, spec, UserCode(noise, networks, implementation), start, pool)
        resolved = resolved.replace(threads=learner.engine.threads)
        collector, history = Collector(pool, learner, resumable=out is not None), History(eval_env is not None)
        if evaluator:
            evaluator.check(learner.policy())
        callbacks = _optional_callbacks(resolved, source, evaluator, out)
        if recorded:
            history.seconds = _learn_from(recorded, learner, tell)
        checkpoints = folder = None
        if out is not None:
            stack.enter_context(claim(out))
            refuse_taken(out, resolved.env.id)  # another job may have come and gone meanwhile
            checkpoints = Checkpoints(out)
            if learner.recorded:
                checkpoints.save_recorded(learner.recorded)
            # Before any other file, so that whatever looks like a run can be resumed.
            checkpoints.save(describe_run(resolved, learner, collector, history), None)
            folder = RunFolder(out, resolved, metrics_lines=0)
        tell("\n".join(opening(resolved, learner, budget_was_given=budget_was_given)))
        callbacks = [*filter(None, [folder]), *callbacks, *_own_callbacks(resolved, learner, history, progress)]
        loop = Loop(resolved, learner, collector, evaluator, history, checkpoints, folder, callbacks)
        return _run(loop, callbacks, callback, progress, is_new=True)


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    env: EnvLike = None,
    env_kwargs: Mapping[str, Any] | None = None,
    eval_env: EnvLike = None,
    noise: NoiseFunction | None = None,
    networks: Networks | None = None,
    implementation: type | None = None,
    callback: EpisodeHook | None = None,
    progress: bool = True,
    ray: str | None = None,
) -> Run:
    """Go on from a run's last checkpoint. `steps`, `episodes` or `minutes` is the new total.

    What is code is not stored, so pass again whichever of `env`, `eval_env`, `noise`, `networks` and
    `implementation` the run had. The same goes for `env_kwargs` that are secret or no plain data.
    """
    run = Folder(run)
    _check_callback(callback)
    read_stored(run, "checkpoint")  # a wrong path must not gain a lock file
    tell = _speaker(progress)
    with ExitStack() as stack:
        stack.enter_context(claim(run))
        stack.enter_context(threadpool_limits(1, "blas"))
        stored = read_stored(run, "checkpoint")
        totals = {"steps": steps, "episodes": episodes, "minutes": minutes}
        budget = {name: total for name, total in totals.items() if total is not None}
        config = stored.config.replace(env_kwargs=passed_again(stored.config.env, env_kwargs))
        env = stored_env(config.env, command_for("resume", run)) if env is None else env
        if isinstance(env, str):  # its file may have moved
            config = config.replace(id=env)
        edited = edited_budget(Path(run, CONFIG_FILE), stored.config, config)
        budget = budget or edited
        config = config.replace(**budget)
        if isinstance(env, str):
            stored = dataclasses.replace(stored, spec=dataclasses.replace(stored.spec, env=config.env))
        source = Source.again(env, config.env, config.observation)
        pool = stack.enter_context(closing(source.open(show=config.run.render, ray=ray)))
        _check_same_task(run, stored, pool, eval_env)
        evaluator = _open_evaluator(stack, config, source, pool, eval_env)
        check_size(config, stored.spec, pool.description.episode_limit)
        learner = revive(stored, config, UserCode(noise, networks, implementation), pool)
        collector, checkpoints = Collector(pool, learner, resumable=True), Checkpoints(run)
        if evaluator:
            evaluator.check(learner.policy())
        with reading(stored.path):
            history = History.from_tree(stored.tree, has_eval_env=eval_env is not None)
            episodes_under_way, metrics_lines = stored.tree["collector"], stored.tree["metrics_lines"]
            if isinstance(learner, OffPolicyLearner) and not checkpoints.restore_replay(stored.tree, learner.buffer):
                learner.forget_replay()
                episodes_under_way |= {"episodes": {}}
        if stored.tree.get("has_recorded") and (recorded := checkpoints.load_recorded(stored.spec)):
            assert isinstance(learner, OffPolicyLearner)
            learner.keep_recorded(recorded)
        if budget:
            _refuse_smaller_budget(run, config, learner.steps, history)
        tell("\n".join(opening(config, learner, budget_was_given=True)))
        spent = is_spent(config.run, learner.steps, len(history.returns), history.seconds)
        advice = " Its budget is spent; --steps, --episodes or --minutes sets a new total." if spent else ""
        tell(f"Resuming at step {learner.steps:,}.{advice}")
        for note in collector.restore(episodes_under_way):
            if note.exact:
                tell(note.text)
            else:
                warnings.warn(note.text, ElevonWarning, stacklevel=2)
        callbacks = _optional_callbacks(config, source, evaluator, run)
        folder = RunFolder(run, config, metrics_lines, learner.steps)
        callbacks = [folder, *callbacks, *_own_callbacks(config, learner, history, progress)]
        loop = Loop(config, learner, collector, evaluator, history, checkpoints, folder, callbacks)
        if budget:
            loop.save()  # so that the new total survives a kill
        return _run(loop, callbacks, callback, progress)


def _learn_from(recorded: ReplayBuffer, learner: Learner, tell: Callable[[str], None]) -> float:
    """Gives the seconds that it took."""
    began, steps = time.monotonic(), int((recorded.kind != NO_STEP).sum())
    episodes = recorded.counts.item() - steps
    score = format_return(float(recorded.reward.sum(dtype=float)) / episodes)
    tell(row("data", f"{steps:,} steps in {episodes:,} episode{'s' * (episodes != 1)}, mean return {score}"))
    learner.learn_from(recorded)
    return time.monotonic() - began


def _check_callback(callback: Any) -> None:
    if not (callback is None or callable(callback)):
        raise SettingError(
            f"callback must be one function, which takes a Report, not a {type(callback).__name__}. "
            "To have several, call them from one."
        )


def _refuse_smaller_budget(run: PathLike, config: Config, steps: int, history: History) -> None:
    episodes, slack = len(history.returns), config.env.n_envs - 1  # the last step of several envs can pass the budget
    if is_spent(config.run, steps - slack - 1, episodes - slack - 1, history.seconds - MINUTES_SLACK * 60):
        raise SettingError(
            f"{run} has already made {steps:,} steps in {episodes:,} episodes and {history.seconds / 60:.3g} minutes. "
            "The budget is the new total, so it cannot be less."
        )


def _check_same_task(run: PathLike, stored: Stored, pool: Pool, eval_env: EnvLike) -> None:
    check_fit(stored.spec, pool, str(run))
    if pool.size != stored.config.env.n_envs:
        raise EnvError(f"{run} was trained on {stored.config.env.n_envs} envs, not {pool.size}.")
    if stored.tree.get("eval_env") and eval_env is None:
        message = f"{run} had an eval_env, which is code. Without it, scores now come from the training env."
        warnings.warn(message, ElevonWarning, stacklevel=3)


def _open_evaluator(stack: ExitStack, config: Config, source: Source, pool: Pool, env: EnvLike) -> Evaluator | None:
    """Called before JAX starts, since a user's vector env may fork."""
    if config.run.eval_every == 0:
        return None
    evaluator = stack.enter_context(closing(Evaluator(source, pool, env, config.run)))
    return evaluator if evaluator.possible else None


def _optional_callbacks(
    config: Config, source: Source, evaluator: Evaluator | None, out: PathLike | None
) -> list[Callback]:
    """Made before anything is written, so that a missing extra leaves no folder behind."""
    from elevon.reports import tensorboard, video

    run = config.run
    callbacks: list[Callback] = [tensorboard.TensorBoardCallback(out)] if run.tensorboard and out is not None else []
    if run.record and out is not None:
        callbacks.append(video.Recorder(source, evaluator, out, run.seed))
    return callbacks


def _own_callbacks(config: Config, learner: Learner, history: History, progress: bool) -> list[Callback]:
    motion, only_chooses = partial(recent_motion, learner), bool(learner.spec.bounds.chosen.all())
    advisor = Advisor(config.algorithm, learner.first_update_step, history.returns, motion, only_chooses=only_chooses)
    return [advisor, ProgressCallback(config.run, history.returns)] if progress else [advisor]


def _run(
    loop: Loop, callbacks: list[Callback], callback: EpisodeHook | None, progress: bool, *, is_new: bool = False
) -> Run:
    tell, folder = _speaker(progress), loop.folder
    if folder:
        tell(row("folder", str(folder.path)))
    try:
        with ExitStack() as watching:
            for each in callbacks:
                watching.enter_context(closing(each))
            loop.run(callback)
    except BaseException as error:
        if folder and is_new and not loop.learner.steps and isinstance(error, Exception):
            discard(folder.path)
        elif folder and not isinstance(error, DivergenceError):
            if isinstance(error, Exception):
                error.add_note(resume_advice(loop))
            else:
                say(resume_advice(loop), sys.stderr)
        raise
    if loop.finished and not loop.learner.updates:
        warnings.warn(
            f"The budget ended after {loop.learner.steps:,} steps, before the first update, so the policy has learnt "
            f"nothing. Learning starts after {loop.learner.first_update_step:,}.",
            ElevonWarning,
            stacklevel=3,
        )
    tell(closing_line(loop))
    return Run(loop)


def _speaker(progress: bool) -> Callable[[str], None]:
    return say if progress else (lambda text: None)
