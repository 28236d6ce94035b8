"""The lines at a run's start."""

from elevon.networks.network import Network
from elevon.settings.algorithms import OffPolicy
from elevon.settings.config import Config
from elevon.training.learner import Learner
from elevon.training.runtime import device_name


def opening(config: Config, learner: Learner, *, budget_was_given: bool) -> list[str]:
    algorithm, run, interface = learner.algorithm, config.run, learner.interface
    budget = " or ".join(f"{n:,} {unit}" for n, unit in ((run.steps, "steps"), (run.episodes, "episodes")) if n)
    sizes = {group: f"{algorithm.groups.size(group):,}" for group in ("encoder", "actor", "critic")}
    critics = f"{len(algorithm.critics)} of " if len(algorithm.critics) > 1 else ""
    rows = {
        "env": (config.env.id or "(an object)") + (f", {config.env.n_envs} copies" if config.env.n_envs > 1 else ""),
        "observes": "; ".join(leaf.describe() for leaf in interface.leaves)
        + (f"; the last {interface.history}" if interface.history > 1 else ""),
        "actions": interface.bounds.describe(),
        "preset": f"{config.preset}: {_recipe(config)}",
        "encoder": f"{_layers(algorithm.encoder)} ({sizes['encoder']} parameters)" if sizes["encoder"] != "0" else "",
        "actor": f"{_widths(config.algorithm.actor_layers)} ({sizes['actor']} parameters)",
        "critic": f"{critics}{_widths(config.algorithm.critic_layers)} ({sizes['critic']} parameters)",
        "budget": budget + ("" if budget_was_given else ", worked out from the spaces; --steps sets it"),
        "device": f"{device_name()}, {run.threads} thread{'' if run.threads == 1 else 's'}",
    }
    return [f"{label:9}{text}" for label, text in rows.items() if text]


def _recipe(config: Config) -> str:
    settings = config.algorithm
    parts = [type(settings).__name__, f"batch {settings.batch_size}"]
    parts.append(f"rates {settings.actor_lr:g} and {settings.critic_lr:g}")
    if isinstance(settings, OffPolicy):
        parts += [f"{settings.n_step}-step returns", f"{settings.updates_per_step:g} updates a step"]
        parts += ["prioritised replay"] * bool(settings.priority)
    parts += [f"{settings.critic_norm} norm"] * (settings.critic_norm != "none")
    return ", ".join(parts + ["scaled inputs"] * settings.scale_inputs + ["scaled rewards"] * settings.scale_rewards)


def _widths(widths: tuple[int, ...]) -> str:
    return "-".join(map(str, widths))


def _layers(network: Network) -> str:
    shown = [placed for placed in network.placed if placed.layer.kind in ("conv", "dense", "gru")]
    return ", ".join(f"{placed.layer.kind} {placed.output[-1]}" for placed in shown)
