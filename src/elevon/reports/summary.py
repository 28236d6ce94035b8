"""The lines at a run's start and at its end."""

import textwrap

from elevon.engine.runtime import device_name
from elevon.envs.names import is_code
from elevon.envs.source import describe_env
from elevon.evaluation.scoring import format_return
from elevon.learning.learner import Learner
from elevon.networks.network import Network
from elevon.runs.folder import STATE_FILE, command_for
from elevon.runs.loop import Loop
from elevon.settings.algorithms import PPO
from elevon.settings.config import Config

WIDTH, LABEL_WIDTH = 79, 9

_CODE_FLAGS = {
    "eval_env": "--eval-env ENV",
    "networks": "--networks FILE.py:NAME",
    "implementation": "--implementation FILE.py:NAME",
}


def opening(config: Config, learner: Learner, *, budget_was_given: bool) -> list[str]:
    algorithm, run, spec, engine = learner.algorithm, config.run, learner.spec, learner.engine
    totals = {"steps": run.steps, "episodes": run.episodes, "minutes": run.minutes}
    budget = " or ".join(f"{total:,.15g} {unit}" for unit, total in totals.items() if total)
    sizes = {group: f"{algorithm.layout.size(group):,}" for group in ("encoder", "actor", "critic")}
    critics = f"{len(algorithm.critics)} of " if len(algorithm.critics) > 1 else ""
    critic = _widths(algorithm.critics[0], config.algorithm.critic_layers)
    rows = {
        "env": describe_env(config.env) + (f", {config.env.n_envs} copies" if config.env.n_envs > 1 else ""),
        "observes": "; ".join(leaf.describe() for leaf in spec.leaves)
        + (f"; the last {spec.history}" if spec.history > 1 else ""),
        "actions": spec.bounds.describe(),
        "preset": f"{config.preset}: {_recipe(config, algorithm.critics[0])}",
        "encoder": f"{_layers(algorithm.encoder)} ({sizes['encoder']} parameters)" if sizes["encoder"] != "0" else "",
        "actor": f"{_widths(algorithm.actor, config.algorithm.actor_layers)} ({sizes['actor']} parameters)",
        "critic": f"{critics}{critic} ({sizes['critic']} parameters)",
        "budget": budget + ("" if budget_was_given else ", worked out from the spaces; --steps sets it"),
        "engine": f"{engine.name} on {device_name()}, {engine.threads} thread{'s' * (engine.threads != 1)}"
        + (f". {engine.advice}" if engine.advice else ""),
    }
    return [row(label, text) for label, text in rows.items() if text]


def row(label: str, text: str) -> str:
    first, later = label.ljust(LABEL_WIDTH), " " * LABEL_WIDTH
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def closing_line(loop: Loop) -> str:
    line = f"Trained {loop.learner.steps:,} steps in {loop.seconds:.1f} s."
    if loop.evaluation:
        line += f" Score {loop.evaluation}."
    elif loop.returns:
        line += f" The last episode's return was {format_return(loop.returns[-1])}."
    if loop.folder and (name := loop.config.env.id):
        line += f" Next: {command_for('evaluate', loop.folder.path, name)}"
    return line


def resume_advice(loop: Loop) -> str:
    """The command that resumes a stopped run, or the call if it needs code that no command can give."""
    assert loop.folder
    path, name = loop.folder.path, loop.config.env.id
    if not (path / STATE_FILE).exists():
        return f"The run cannot be continued from {path}, which holds its checkpoint no more."
    code = {"env": not name or is_code(name), "eval_env": loop.has_eval_env, **vars(loop.learner.code)}
    needed = [key for key in code if code[key]]
    how = command_for("resume", path, name)
    how += "".join(f" {flag}" for key, flag in _CODE_FLAGS.items() if key in needed)
    if not name or "noise" in needed:
        how = f"elevon.resume({', '.join([repr(str(path)), *(f'{key}=...' for key in needed)])})"
    return f"The run is saved at step {loop.saved_steps:,}. Continue it with: {how}"


def _recipe(config: Config, critic: object) -> str:
    settings = config.algorithm
    parts = [type(settings).__name__, f"batch {settings.batch_size}"]
    parts.append(f"rates {settings.actor_lr:g} and {settings.critic_lr:g}")
    parts += [f"gamma {settings.gamma:g}"] * (settings.gamma != 0.99)
    parts += [f"smoothness {settings.smoothness:g}"] * bool(settings.smoothness)
    if isinstance(settings, PPO):
        parts += [f"rollouts of {settings.rollout_steps:,}"]
    else:
        parts += [f"{settings.quantiles} quantiles"] * bool(settings.quantiles)
        parts += [f"{settings.n_step}-step returns"]
        parts += [f"{settings.updates_per_step:g} updates a step"] * (settings.updates_per_step != 1)
        parts += ["hindsight replay"] * bool(settings.hindsight)
        parts += ["prioritised replay"] * bool(settings.priority) + ["recent steps favoured"] * (settings.newest_of > 1)
        parts += ["predicting critics"] * bool(settings.prediction_weight)
    parts += [f"{settings.critic_norm} norm"] * (settings.critic_norm != "none" and isinstance(critic, Network))
    return ", ".join(parts + ["scaled inputs"] * settings.scale_inputs + ["scaled rewards"] * settings.scale_rewards)


def _widths(network: object, widths: tuple[int, ...]) -> str:
    return "-".join(map(str, widths)) if isinstance(network, Network) else "your own"


def _layers(network: object) -> str:
    if not isinstance(network, Network):
        return "your own"
    shown = [placed for placed in network.placed if placed.layer.kind in ("conv", "dense", "gru")]
    return ", ".join(f"{placed.layer.kind} {placed.output[-1]}" for placed in shown)
