"""Users' own networks: whether they learn, how closely they export, and how fast they run.

    python benchmarks/custom_networks.py {learning,exports,speed} [--seeds 3]

learning: the additive critic of examples/, in each library, on Pendulum under `auto`.
exports:  the residual actor and the attending encoder of examples/, trained, and then run from ONNX and from C.
speed:    steps a second of the preset td3 (256-256) on HalfCheetah with engine="jax", built in and in Equinox. The two
          take turns, and timing starts after compilation.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import equinox as eqx
import gymnasium
import jax.numpy as jnp
import numpy as np

import elevon
from elevon.exporters.runners import open_runner

os.environ["KERAS_BACKEND"] = "jax"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from modules.samples import Obstacles, example

QUIET = {"eval_every": 0, "progress": False}
LEARNING_STEPS, EPISODES = 10_000, 100
WARMUP_STEPS, TIMED_SECONDS = 300, 3


def learning(seeds: int) -> None:
    print(f"Mean return over {EPISODES} episodes after {LEARNING_STEPS:,} steps, by seed")
    for library in ("equinox", "flax", "keras"):
        options = {"networks": example(library, "additive"), "steps": LEARNING_STEPS, **QUIET}
        runs = (elevon.train("Pendulum-v1", seed=seed, **options) for seed in range(seeds))
        print(library, *(f"{elevon.evaluate(run.policy, 'Pendulum-v1', episodes=EPISODES).mean:.0f}" for run in runs))


def exports(seeds: int) -> None:
    print("Mean return, and the largest difference from NumPy's actions over 1,000 steps of real episodes")
    cases = ("flax", "residual", lambda: gymnasium.make("Pendulum-v1")), ("equinox", "attentive", Obstacles)
    for library, name, make in cases:
        for seed in range(seeds):
            policy = elevon.train(
                make, networks=example(library, name), steps=LEARNING_STEPS, seed=seed, **QUIET
            ).policy
            gaps = {suffix: f"{largest_gap(policy, make(), suffix):.1e}" for suffix in ("onnx", "c")}
            print(name, f"seed {seed}: {elevon.evaluate(policy, make, episodes=EPISODES).mean:.1f}", gaps)


def largest_gap(policy: elevon.Policy, env: gymnasium.Env, suffix: str) -> float:
    gap, (observation, _) = 0.0, env.reset(seed=0)
    with tempfile.TemporaryDirectory() as folder:
        runner = open_runner(policy, elevon.export(policy, Path(folder, f"policy.{suffix}")).files[0])
        assert runner
        with runner:
            for _ in range(1000):
                gap = max(gap, np.abs((action := policy(observation)) - runner(observation)).max())
                observation, _, terminated, truncated, _ = env.step(action)
                observation = env.reset()[0] if terminated or truncated else observation
    return gap


class Critic(eqx.Module):
    layers: eqx.nn.MLP

    def __init__(self, inputs, actions, outputs, key):
        self.layers = eqx.nn.MLP(inputs + actions, outputs, 256, depth=2, key=key)

    def __call__(self, features, action):
        return self.layers(jnp.concatenate([features, action]))


def rate(in_equinox: bool) -> float:
    networks = elevon.Networks(actor=lambda n, m, key: eqx.nn.MLP(n, m, 256, depth=2, key=key), critic=Critic)
    marks: list[tuple[float, int]] = []

    def mark(report: elevon.Report) -> bool:
        if report.steps > WARMUP_STEPS + 50:
            marks.append((time.perf_counter(), report.steps))
        return bool(marks) and marks[-1][0] - marks[0][0] > TIMED_SECONDS

    options = {"warmup_steps": WARMUP_STEPS, "random_steps": WARMUP_STEPS, "max_episode_steps": 50, "engine": "jax"}
    elevon.train("HalfCheetah-v5", "td3", networks=networks if in_equinox else None, callback=mark, **options | QUIET)
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def speed(repeats: int) -> None:
    built_in, equinox = [], []
    for _ in range(repeats):
        built_in.append(rate(in_equinox=False))
        equinox.append(rate(in_equinox=True))
        print(f"built in {built_in[-1]:.0f}, Equinox {equinox[-1]:.0f}", flush=True)
    print(f"ratio of medians {statistics.median(equinox) / statistics.median(built_in):.2f}")


if __name__ == "__main__":
    measures = {"learning": learning, "exports": exports, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--seeds", type=int, default=3, help="or repeats, for speed")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments.seeds)
