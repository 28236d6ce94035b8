"""Why `ddpg-paper-pixels` saturates on Pendulum-v1, and what makes it learn.

    python benchmarks/paper_pixels.py first-steps | learning [--seed N] [--steps N] [--only NAME ...]

`first-steps` changes one thing at a time, and looks inside after 400 steps. The spread is that of each of the encoder's
features over the run's observations, as a share of the features' mean. `learning` tries the last two changes alone and
together, with targets ten times as fast so that a short run can tell.
"""

import argparse
from typing import Any

import numpy as np

import elevon
from elevon.networks.backend import NUMPY

SCALED: dict[str, Any] = {"scale_inputs": True}
NORMED: dict[str, Any] = {"input_batch_norm": True, "actor_norm": "batch"}
FAST: dict[str, Any] = {"tau": 0.01}
FIRST_STEPS: dict[str, dict[str, Any]] = {
    "as published": {},
    "no L2": {"critic_l2": 0},
    "He's weights": {"init": "he"},
    "scaled rewards": {"scale_rewards": True},
    "scaled inputs": SCALED,
    "batch norm": NORMED,
}
LEARNING = {"both": SCALED | NORMED | FAST, "scaled inputs": SCALED | FAST, "batch norm": NORMED | FAST}


def train(steps: int, seed: int, changes: dict[str, Any]) -> Any:
    settings = {"steps": steps, "seed": seed, "threads": 1, "eval_every": 0, "progress": False}
    return elevon.train("Pendulum-v1", "ddpg-paper-pixels", **settings, **changes)


def look_inside(run: Any) -> str:
    learner = run._learner
    features = learner.algorithm.encoder(NUMPY, learner.updater.weights(), learner.rings.windows(0, np.arange(128)))
    mean, spread = features.mean(), features.std(axis=0).mean()
    return f"features {mean:.2g}, spread {spread / mean:.1%}, saturated {learner.losses['saturation']:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["first-steps", "learning"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--only", nargs="+", choices=[*FIRST_STEPS, *LEARNING])
    options = parser.parse_args()
    learns = options.study == "learning"
    for name, changes in (LEARNING if learns else FIRST_STEPS).items():
        if name in (options.only or [name]):
            run = train(options.steps or (8000 if learns else 400), options.seed, changes)
            score = f", return {elevon.evaluate(run.policy, episodes=10).mean:,.0f}" if learns else ""
            print(f"{name}: {look_inside(run)}{score}", flush=True)


if __name__ == "__main__":
    main()
