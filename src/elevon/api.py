"""`train` and `resume`: they join the parts, and attach the reports."""

import shlex
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from elevon.envs.names import is_code
from elevon.envs.pools import Pool
from elevon.envs.source import EnvLike, Source, stored_env
from elevon.errors import DivergenceError, ElevonWarning, EnvError, SettingError
from elevon.evaluation import Evaluation, format_return
from elevon.experience.noise import NoiseFunction
from elevon.observations import begin_window, read_space, split
from elevon.policy import Policy
from elevon.reports.progress import ProgressWatcher
from elevon.reports.summary import opening
from elevon.settings.config import Config
from elevon.settings.files import AlgorithmLike, plain_env_kwargs
from elevon.settings.sizing import choose_pixel_recipe, choose_schedule
from elevon.storage import PathLike, reading
from elevon.training.agent import estimate_value
from elevon.training.assembly import check_memory
from elevon.training.checkpoint import Checkpoints, read_stored
from elevon.training.collector import Collector
from elevon.training.evaluator import Evaluator
from elevon.training.folder import RunFolder, claim, command_for, refuse_taken
from elevon.training.learner import Learner
from elevon.training.loop import Callback, Loop
from elevon.training.report import Watcher
from elevon.training.setup import gather_config, prepare, read_start, revive


class Run:
    """A finished run."""

    def __init__(self, loop: Loop) -> None:
        self._learner = loop.learner
        self.config: Config = loop.config
        self.out: Path | None = loop.folder and loop.folder.path
        self.steps: int = loop.learner.steps
        self.updates: int = loop.learner.updates
        self.seconds: float = loop.seconds
        self.returns: list[float] = loop.returns  # of the training episodes
        self.evaluation: Evaluation | None = loop.evaluation  # the latest
        self.policy: Policy = loop.learner.policy()

    def value(self, observation: Any, action: Any = None) -> float:
        """The critic's estimate, in the task's reward units. PPO's needs no action."""
        interface = self._learner.interface
        window = begin_window(split(interface.leaves, observation), interface.history)
        return estimate_value(self._learner, window, action)

    def __repr__(self) -> str:
        return f"<Run of {self.steps:,} steps, evaluation {self.evaluation}>"


def train(
    env: EnvLike,
    algorithm: AlgorithmLike | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    start_from: Any = None,
    eval_env: EnvLike = None,
    noise: NoiseFunction | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    ray: str | None = None,
    **settings: Any,
) -> Run:
    """Train a controller.

    `algorithm` is a preset's name, `preset(...)`, `DDPG(...)`, `SAC(...)` or `PPO(...)`; the default is "auto".
    `config` is a TOML file, and any setting can be given by name, such as `steps`, `seed` or `env_kwargs`.
    `callback` gets a `Report` at each episode's end, and stops the run by returning True.
    Nothing is written unless `out` names a folder.
    """
    start = read_start(start_from)
    resolved = choose_pixel_recipe(gather_config(algorithm, config, settings, start))
    if env is None and (not resolved.env.id or is_code(resolved.env.id)):
        raise EnvError(f"Name the env, as in: elevon train {shlex.quote(resolved.env.id or 'Pendulum-v1')}")
    env = resolved.env.id if env is None else env
    resolved = resolved.replace(id=env if isinstance(env, str) else "")
    if out is not None:
        refuse_taken(out, resolved.env.id)
    elif resolved.run.record or resolved.run.tensorboard:
        raise SettingError("record and tensorboard write to the run's folder, so they need out.")
    say = _speaker(progress)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))  # acting is tiny, and BLAS's idle threads spin
        source = Source(env, resolved.env, resolved.observation)
        pool = stack.enter_context(closing(source.open(show=resolved.run.render, ray=ray)))
        learner, resolved = prepare(resolved.replace(n_envs=pool.size), pool.description, noise, start)
        budget_was_given = bool(resolved.run.steps or resolved.run.episodes)
        interface = learner.interface
        resolved = choose_schedule(resolved, interface.leaves, interface.bounds.size, pool.description.episode_limit)
        _warn_of_lost_context(resolved, learner, stored=out is not None)
        loop = _build_loop(stack, resolved, learner, source, pool, eval_env)
        extra_watchers = _optional_watchers(loop, source, out)
        if out is not None:
            stack.enter_context(claim(out))
            refuse_taken(out, resolved.env.id)  # another job may have come and gone meanwhile
            loop.checkpoints = Checkpoints(out)
            loop.save()  # before any other file, so that whatever looks like a run can be resumed
            loop.folder = RunFolder(out, resolved, metrics_bytes=0)
        say("\n".join(opening(resolved, learner, budget_was_given=budget_was_given)))
        return _run(loop, extra_watchers, callback, progress)


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    env: EnvLike = None,
    eval_env: EnvLike = None,
    noise: NoiseFunction | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    ray: str | None = None,
) -> Run:
    """Go on from a run's last checkpoint. `steps` or `episodes` is the new total.

    What is code is not stored, so pass `env`, `eval_env` and `noise` again if the run had its own.
    """
    read_stored(run, "checkpoint")  # a wrong path must not gain a lock file
    say = _speaker(progress)
    with ExitStack() as stack:
        stack.enter_context(claim(run))
        stack.enter_context(threadpool_limits(1, "blas"))
        stored = read_stored(run, "checkpoint")
        budget = {name: total for name, total in (("steps", steps), ("episodes", episodes)) if total is not None}
        config = stored.config.replace(**budget)
        env = stored_env(config.env, command_for("resume", run)) if env is None else env
        source = Source.again(env, config.env, config.observation)
        pool = stack.enter_context(closing(source.open(show=config.run.render, ray=ray)))
        leaves = read_space(pool.description.observation_space, config.observation.read_as)
        if cause := stored.interface.mismatch(leaves, pool.description.action_space.shape):
            raise EnvError(f"{run} does not fit this env: {cause}.")
        if pool.size != config.env.n_envs:
            raise EnvError(f"{run} was trained on {config.env.n_envs} envs, not {pool.size}.")
        learner = revive(stored, config, noise)
        loop = _build_loop(stack, config, learner, source, pool, eval_env)
        loop.checkpoints = Checkpoints(run)
        with reading(stored.path):
            loop.load_state(stored.tree)
            loop.checkpoints.restore_replay(stored.tree, learner.rings)
        total = config.run
        if budget and (
            learner.steps >= (total.steps or inf) + pool.size or len(loop.returns) > (total.episodes or inf)
        ):
            raise SettingError(
                f"{run} has already made {learner.steps:,} steps in {len(loop.returns):,} episodes. "
                "The budget is the new total, so it cannot be less."
            )
        say("\n".join(opening(config, learner, budget_was_given=True)))
        say(f"Resuming at step {learner.steps:,}.")
        for note in loop.collector.restore(stored.tree["collector"]):
            if note.exact:
                say(note.text)
            else:
                warnings.warn(note.text, ElevonWarning, stacklevel=2)
        extra_watchers = _optional_watchers(loop, source, run)
        loop.folder = RunFolder(run, config, stored.tree["metrics_bytes"])
        return _run(loop, extra_watchers, callback, progress)


def _build_loop(
    stack: ExitStack, config: Config, learner: Learner, source: Source, pool: Pool, eval_env: EnvLike
) -> Loop:
    run, limit = config.run, pool.description.episode_limit
    check_memory(config, learner, run.steps or (run.episodes and limit and run.episodes * limit))
    evaluator = None
    if run.eval_every:
        evaluator = stack.enter_context(closing(Evaluator(source, pool, eval_env, run, learner.policy())))
    return Loop(config, learner, Collector(pool, learner), evaluator if evaluator and evaluator.possible else None)


def _optional_watchers(loop: Loop, source: Source, out: PathLike | None) -> list[Watcher]:
    """Made before anything is written, so that a missing extra leaves no folder behind."""
    return []


def _run(loop: Loop, watchers: list[Watcher], callback: Callback | None, progress: bool) -> Run:
    say, folder, env_id = _speaker(progress), loop.folder, loop.config.env.id
    if folder:
        say(f"{'folder':9}{folder.path}")
    try:
        with ExitStack() as watching:
            display = [ProgressWatcher(loop.config.run, loop.returns)] if progress else []
            for watcher in [*([folder] if folder else []), *watchers, *display]:
                loop.watchers.append(watching.enter_context(closing(watcher)))
            loop.run(callback)
    except BaseException as error:
        if folder and not isinstance(error, DivergenceError):
            how = (
                command_for("resume", folder.path, env_id)
                if env_id
                else f"elevon.resume({str(folder.path)!r}, env=...)"
            )
            advice = f"The run is saved at step {loop.saved_steps:,}. Continue it with: {how}"
            if isinstance(error, Exception):
                error.add_note(advice)
            else:
                print(advice, file=sys.stderr)
        raise
    say(_closing_line(loop))
    return Run(loop)


def _closing_line(loop: Loop) -> str:
    line = f"Trained {loop.learner.steps:,} steps in {loop.seconds:.1f} s."
    if loop.evaluation:
        line += f" Score {loop.evaluation}."
    elif loop.returns:
        line += f" The last episode's return was {format_return(loop.returns[-1])}."
    if loop.folder and loop.config.env.id:
        line += f" Next: {command_for('evaluate', loop.folder.path, loop.config.env.id)}"
    return line


def _warn_of_lost_context(config: Config, learner: Learner, *, stored: bool) -> None:
    if "NormalizeObservation" in learner.interface.wrappers:
        warnings.warn(
            "The env is wrapped in NormalizeObservation, whose statistics no policy file holds. Remove it and use "
            "Elevon's own scaling, scale_inputs, which travels with the policy.",
            ElevonWarning,
            stacklevel=3,
        )
    if stored and (lost := config.env.env_kwargs.keys() - plain_env_kwargs(config.env.env_kwargs).keys()):
        warnings.warn(
            f"The env arguments {sorted(lost)} are not plain data, so they are not stored. To resume or evaluate this "
            "run, pass an env that has them.",
            ElevonWarning,
            stacklevel=3,
        )


def _speaker(progress: bool) -> Callable[[str], None]:
    return (lambda text: print(text, flush=True)) if progress else (lambda text: None)
