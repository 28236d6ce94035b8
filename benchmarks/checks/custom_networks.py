"""Users' own networks: whether they learn, how closely they export, and how fast they run.

learning: the additive critic of examples/, in each library, on Pendulum under `auto`.
exports:  the residual actor and the attending encoder of examples/, trained, and then run from ONNX and from C.
speed:    steps a second of the preset td3 (256-256) on HalfCheetah with engine="jax", built in and in Equinox. The two
          take turns, and timing starts after compilation.
"""

import os
import statistics
import time

import equinox as eqx
import gymnasium
import jax.numpy as jnp
import numpy as np

import elevon
from benchmarks.checks.exports import exported
from benchmarks.harness import Parser, seeds, use_test_helpers

os.environ["KERAS_BACKEND"] = "jax"
use_test_helpers()
from modules.samples import Obstacles, example  # noqa: E402

QUIET = {"eval_every": 0, "progress": False}
EPISODES = 100
WARMUP_STEPS, TIMED_SECONDS = 300, 3


def learning(seeds: range, steps: int) -> None:
    print(f"Mean return over {EPISODES} episodes after {steps:,} steps, by seed")
    for library in ("equinox", "flax", "keras"):
        options = {"networks": example(library, "additive"), "steps": steps, **QUIET}
        runs = (elevon.train("Pendulum-v1", seed=seed, **options) for seed in seeds)
        print(library, *(f"{elevon.evaluate(run.policy, 'Pendulum-v1', episodes=EPISODES).mean:.0f}" for run in runs))


def exports(seeds: range, steps: int) -> None:
    print("Mean return, and the largest difference from NumPy's actions over 1,000 steps of real episodes")
    cases = ("flax", "residual", lambda: gymnasium.make("Pendulum-v1")), ("equinox", "attentive", Obstacles)
    for library, name, make in cases:
        for seed in seeds:
            policy = elevon.train(make, networks=example(library, name), steps=steps, seed=seed, **QUIET).policy
            gaps = {suffix: f"{largest_gap(policy, make(), suffix):.1e}" for suffix in ("onnx", "c")}
            print(name, f"seed {seed}: {elevon.evaluate(policy, make, episodes=EPISODES).mean:.1f}", gaps)


def largest_gap(policy: elevon.Policy, env: gymnasium.Env, suffix: str) -> float:
    gap = 0.0
    observation, _ = env.reset(seed=0)
    with exported(policy, suffix) as (runner, _):
        for _ in range(1000):
            action = policy(observation)
            gap = max(gap, np.abs(action - runner(observation)).max())
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                observation, _ = env.reset()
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


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(["learning", "exports", "speed"])
    parser.add_seeds(3)
    parser.add_repeats()
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    if "learning" in options.cases:
        learning(seeds(options), options.steps)
    if "exports" in options.cases:
        exports(seeds(options), options.steps)
    if "speed" in options.cases:
        speed(options.repeats)


if __name__ == "__main__":
    main()
