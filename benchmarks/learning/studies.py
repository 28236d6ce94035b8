"""What each design learns from a fixed budget, as sweeps."""

import re
from typing import Any

import elevon
from benchmarks.harness import REPOSITORY, Parser
from benchmarks.tasks import env_name

COURSE = "elevon/DroneCourse-v0"


def variants(preset: str, changes: dict[str, dict[str, Any]]) -> dict[str, elevon.Config]:
    return {label: elevon.preset(preset, **values) for label, values in changes.items()}


NO_BATCH_NORM = {"input_batch_norm": False, "actor_norm": "none", "critic_norm": "none"}
PAPER_ABLATION = {
    "targets and batch norm": {},
    "targets only": NO_BATCH_NORM,
    "batch norm only": {"tau": 1},
    "neither": NO_BATCH_NORM | {"tau": 1},
}

# Each study's envs, and the other arguments of its sweeps.
STUDIES: dict[str, tuple[list[str], dict[str, Any]]] = {
    "published": (["HalfCheetah-v5"], {"algorithm": ["td3", "sac"], "steps": 300_000}),
    "tqc": (["Hopper-v5"], {"algorithm": "tqc", "critics": 2, "hidden": (256, 256), "steps": 300_000}),
    "paper-ablation": (
        ["Pendulum-v1", "InvertedPendulum-v5", "Reacher-v5"],
        {"algorithm": variants("ddpg-paper", PAPER_ABLATION), "steps": 20_000, "eval_every": 2000},
    ),
    "ppo": (["Hopper-v5"], {"algorithm": "ppo", "steps": 1_000_000}),
    "drone": (
        [COURSE],
        {
            "algorithm": variants("ppo-drone", {"depth": {}, "blank": {"env_kwargs": {"blank_depth": True}}}),
            "score_episodes": 100,
        },
    ),
    "drone-off-policy": (
        [COURSE],
        {"algorithm": "auto", "env_kwargs": {"resolution": [18, 32]}, "steps": 40_000, "score_episodes": 100},
    ),
    "pixels": (
        ["Pendulum-v1", "dm_control/cartpole-swingup-v0"],
        {"algorithm": "auto", "pixels": True, "eval_every": 0},
    ),
    "depth-gru": ([COURSE], {"config": REPOSITORY / "examples" / "depth-gru.toml", "score_episodes": 100}),
    "depth-gru-published": (
        [COURSE],
        {"algorithm": "ppo-depth-gru", "steps": 20_000, "eval_every": 0, "score_episodes": 100},
    ),
    "memory": (
        [env_name("pendulums", "without_velocity")],
        {
            "algorithm": variants("ddpg", {"ddpg": {"steps": 30_000}}) | variants("ppo", {"ppo": {"steps": 400_000}}),
            "vary": {"history": [1, 3]},
            "eval_every": 0,
            "score_episodes": 100,
        },
    ),
}


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_seeds(3)
    parser.add_steps()
    parser.add_results("studies")
    parser.add_argument("--envs", nargs="+", help="in place of the study's")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    envs, arguments = STUDIES[options.study]
    if options.steps:
        arguments = arguments | {"steps": options.steps}
    for env in options.envs or envs:
        label = re.split("[/:]", env)[-1]
        elevon.sweep(
            {label: env},
            seeds=options.seeds,
            first_seed=options.first_seed,
            out=options.results / options.study / label,
            processes=options.processes,
            threads=1,
            **arguments,
        )


if __name__ == "__main__":
    main()
