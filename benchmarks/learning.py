"""What each design learns from a fixed budget, as sweeps.

    python benchmarks/learning.py STUDY [--seeds N] [--first-seed N] [--envs ID ...] [--processes N]

Each sweep goes to results/STUDY/, and the same command again finishes what is missing. Presets were tuned on seeds
from 100 up, and `auto` also saw seeds 0 and 1 of `mujoco`, so report on others.
"""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
from peers.zoo import ENV_KWARGS, MUJOCO_TASKS

import elevon

HERE = Path(__file__).resolve().parent
COURSE = "elevon/DroneCourse-v0"

# Return at 300,000 steps on the v4 tasks: the mean of the ten seeds in SimbaV2's result files.
PUBLISHED_SAC = {"HalfCheetah-v5": 8593, "Hopper-v5": 2160, "Walker2d-v5": 2470, "Ant-v5": 3532}


def pendulum_without_velocity() -> gymnasium.Env:
    space = gymnasium.spaces.Box(-1, 1, (2,))
    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), lambda obs: obs[:2], space)


def variants(preset: str, changes: dict[str, dict[str, Any]]) -> dict[str, elevon.Config]:
    return {label: elevon.preset(preset, **values) for label, values in changes.items()}


NO_BATCH_NORM = {"input_batch_norm": False, "actor_norm": "none", "critic_norm": "none"}
PAPER_ABLATION = {
    "targets and batch norm": {},
    "targets only": NO_BATCH_NORM,
    "batch norm only": {"tau": 1},
    "neither": NO_BATCH_NORM | {"tau": 1},
}
UNTUNED_TASKS = (
    "BipedalWalker-v3",
    "InvertedDoublePendulum-v5",
    "Reacher-v5",
    "Pusher-v5",
    "Swimmer-v5",
    "Humanoid-v5",
    "dm_control/walker-walk-v0",
    "dm_control/reacher-hard-v0",
)
HIDDEN_VELOCITY = {"hidden-velocity": f"{Path(__file__).resolve()}:pendulum_without_velocity"}

# Each study's envs, and the other arguments of its sweeps.
STUDIES: dict[str, tuple[Any, dict[str, Any]]] = {
    "mujoco": (MUJOCO_TASKS, {"algorithm": "auto", "steps": 300_000, "eval_every": 25_000}),
    "published": (["HalfCheetah-v5"], {"algorithm": ["td3", "sac"], "steps": 300_000}),
    "others": (["LunarLanderContinuous-v3", "dm_control/cheetah-run-v0"], {"algorithm": "auto", "steps": 100_000}),
    "small": (
        ["MountainCarContinuous-v0", "InvertedPendulum-v5", "dm_control/cartpole-swingup-v0"],
        {"algorithm": "auto"},
    ),
    "untuned": (UNTUNED_TASKS, {"algorithm": "auto", "steps": 100_000, "eval_every": 10_000, "eval_episodes": 3}),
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
    "depth-gru": ([COURSE], {"config": HERE.parent / "examples" / "depth-gru.toml", "score_episodes": 100}),
    "depth-gru-published": (
        [COURSE],
        {"algorithm": "ppo-depth-gru", "steps": 20_000, "eval_every": 0, "score_episodes": 100},
    ),
    "paper-pixels": (["Pendulum-v1"], {"algorithm": "ddpg-paper-pixels", "steps": 33_333, "eval_every": 5000}),
    "memory": (
        HIDDEN_VELOCITY,
        {
            "algorithm": variants("ddpg", {"ddpg": {"steps": 30_000}}) | variants("ppo", {"ppo": {"steps": 400_000}}),
            "vary": {"history": [1, 3]},
            "eval_every": 0,
            "score_episodes": 100,
        },
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--envs", nargs="+", help="only these of the study's envs")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--results", type=Path, default=HERE / "results")
    options = parser.parse_args()

    envs, arguments = STUDIES[options.study]
    ratios = {}
    for label in options.envs or envs:
        env = {label: envs[label] if isinstance(envs, dict) else label}
        sweep = elevon.sweep(
            env,
            seeds=options.seeds,
            first_seed=options.first_seed,
            out=options.results / options.study / label.rpartition("/")[2],
            processes=options.processes,
            threads=1,
            **({"env_kwargs": ENV_KWARGS[label]} if label in ENV_KWARGS else {}) | arguments,
        )
        if options.study == "mujoco":
            ratios[label] = sweep.summaries[0].mean / PUBLISHED_SAC[label]
    if ratios:
        listed = ", ".join(f"{label} {ratio:.2f}" for label, ratio in ratios.items())
        print(f"Mean return over SAC's published one: {listed}; average {sum(ratios.values()) / len(ratios):.2f}")


if __name__ == "__main__":
    main()
