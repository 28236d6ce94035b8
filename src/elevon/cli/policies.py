"""The commands that use a trained policy."""

import dataclasses
import json
from typing import Any

import elevon
from elevon.cli.arguments import Commands, Options, Parser, add_command, read_pairs
from elevon.envs.source import stored_env
from elevon.policy import Policy
from elevon.settings.fields import read_count
from elevon.settings.tables import SEED


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, evaluate)
    _add_policy_arguments(parser)
    _add_episode_arguments(parser, episodes=20)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")

    parser = add_command(commands, play)
    _add_policy_arguments(parser)
    _add_episode_arguments(parser, episodes=1)
    parser.add_argument("--video", metavar="FILE", help="Write this .mp4 or .gif instead of opening a window.")

    parser = add_command(commands, export)
    _add_policy_arguments(parser)
    parser.add_argument("--out", metavar="FILE", required=True, help="NAME.onnx, or NAME.c, which comes with NAME.h.")
    parser.add_argument("--no-check", action="store_true", help="Do not run the result before writing it.")


def evaluate(options: Options) -> None:
    """Score a policy, without noise."""
    policy = elevon.load_policy(options.run, best=options.best)
    result = elevon.evaluate(policy, _env(options, policy), **_episode_options(options))
    summary = {"mean": result.mean, "std": result.std, **dataclasses.asdict(result)}
    print(json.dumps(summary) if options.json else f"Score {result}.")


def play(options: Options) -> None:
    """Watch a policy, in a window or as a video."""
    from elevon.evaluation import source_for
    from elevon.reports import video

    episodes, seed = read_count("episodes", options.episodes), read_count("seed", options.seed, SEED)
    policy = elevon.load_policy(options.run, best=options.best)
    source = source_for(policy, _env(options, policy), read_pairs(options.env_arg), options.max_episode_steps)
    result = video.play(policy, source, episodes, seed, options.video)
    print(f"Score {result}." + (f" Wrote {options.video}." if options.video else ""))


def export(options: Options) -> None:
    """Write a policy as ONNX or as C."""
    policy = elevon.load_policy(options.run, best=options.best)
    result = elevon.export(policy, options.out, check=not options.no_check)
    print(f"Wrote {' and '.join(map(str, result.files))}.")
    if result.difference is not None:
        print(f"Its largest difference from the policy is {result.difference:.2g} of the action range.")
    elif not options.no_check:
        print(f"It is unchecked, since there is no {'C compiler' if len(result.files) > 1 else 'onnxruntime'} here.")
    if policy.action_repeat > 1:
        print(f"Hold each action for {policy.action_repeat} of the env's steps.")
    if policy.wrappers:
        print(f"The target must reproduce these wrappers: {', '.join(policy.wrappers)}.")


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
    return options.env or stored_env(policy._spec.env, options.typed)
