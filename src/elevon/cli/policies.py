"""The commands that use a trained policy."""

import dataclasses
import json
from typing import Any

import elevon
from elevon.cli.arguments import Commands, Options, Parser, add_command, read_pairs
from elevon.envs.source import stored_env
from elevon.policy import Policy


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, evaluate)
    _add_policy_arguments(parser)
    _add_episode_arguments(parser, episodes=20)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def evaluate(options: Options) -> None:
    """Score a policy, without noise."""
    policy = elevon.load_policy(options.run, best=options.best)
    result = elevon.evaluate(policy, _env(options, policy), **_episode_options(options))
    summary = {"mean": result.mean, "std": result.std, **dataclasses.asdict(result)}
    print(json.dumps(summary) if options.json else f"Score {result}.")


def _add_policy_arguments(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run's folder, or a policy file.")
    parser.add_argument("--best", action="store_true", help="Take the run's best policy instead of its latest.")


def _add_episode_arguments(parser: Parser, episodes: int) -> None:
    parser.add_argument("--episodes", metavar="N", default=episodes, help=f"The default is {episodes}.")
    parser.add_argument("--seed", metavar="N", default=0, help="Seed of the episodes.")
    parser.add_argument("--env", help="Another env, or the run's own again if it is code.")
    parser.add_argument("--env-arg", action="append", default=[], metavar="NAME=VALUE", help="An argument for the env.")
    parser.add_argument("--max-episode-steps", metavar="N", help="Cut episodes off after this many steps.")


def _episode_options(options: Options) -> dict[str, Any]:
    return {
        "episodes": options.episodes,
        "seed": options.seed,
        "env_kwargs": read_pairs(options.env_arg),
        "max_episode_steps": options.max_episode_steps,
    }


def _env(options: Options, policy: Policy) -> str:
    return options.env or stored_env(policy._interface.env, options.typed)
