"""Why `ddpg-paper-pixels` saturates on Pendulum-v1.

    python benchmarks/paper_pixels.py first-steps | learning [--seeds N]

`first-steps` changes one thing at a time, and looks inside after 300 steps: at the mean of the encoder's features, and
at the actor's output before tanh, with its spread over the observations. `learning` scores several changes together.
"""

import argparse
from typing import Any

import numpy as np

import elevon
from elevon.networks.backend import NUMPY

BATCH_NORM: dict[str, Any] = {"input_batch_norm": True, "actor_norm": "batch"}
FIRST_STEPS: dict[str, dict[str, Any]] = {
    "as published": {},
    "no L2": {"critic_l2": 0},
    "He's weights": {"init": "he"},
    "scaled inputs": {"scale_inputs": True},
    "normed features": {"image_encoder": [*elevon.preset("ddpg-paper-pixels").image_encoder, "dense 50", "layer_norm"]},
    "batch norm": BATCH_NORM,
}
LEARNING = BATCH_NORM | {"scale_inputs": True, "saturation_penalty": 1e-3, "tau": 0.01}


def train(steps: int, seed: int, changes: dict[str, Any]) -> Any:
    settings = {"steps": steps, "seed": seed, "threads": 1, "eval_every": 0, "progress": False}
    return elevon.train("Pendulum-v1", "ddpg-paper-pixels", **settings, **changes)


def look_inside(run: Any) -> str:
    learner = run._learner
    weights, algorithm = learner.updater.weights(), learner.algorithm
    features = algorithm.encoder(NUMPY, weights, learner.buffer.windows(0, np.arange(min(run.steps, 128))))
    output = algorithm.actor(NUMPY, weights, {"features": features})
    return f"features {features.mean():.2g}, output {output.mean():.3g} ± {output.std():.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["first-steps", "learning"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(options.seeds)
    if options.study == "learning":
        for seed in seeds:
            print(f"{elevon.evaluate(train(11_000, seed, LEARNING).policy, episodes=10).mean:,.0f}", flush=True)
        return
    print("after one update:", "; ".join(look_inside(train(17, seed, {})) for seed in seeds))
    for name, changes in FIRST_STEPS.items():
        print(f"{name}:", "; ".join(look_inside(train(300, seed, changes)) for seed in seeds), flush=True)


if __name__ == "__main__":
    main()
