"""What a start from recorded data is worth: a controller's trace on three plants, and a Minari dataset on Hopper.

    python benchmarks/recorded_data.py plants [PLANT ...] [--seeds N]
    python benchmarks/recorded_data.py hopper [--seeds N] [--scale X]

plants: 10,000 steps of the tuned controller, and then 10,000 live steps. The first ten live episodes, which explore,
are set against the controller on those very episodes.

hopper: `auto` trains until it first passes about half of its final return, and 100,000 of its steps are recorded.
It needs the mujoco and minari extras. `--scale` shrinks every count, to try the script.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path
from statistics import fmean

import gymnasium
import plants

import elevon
from elevon.randomness import Stream, derived_seed

RECORDED_STEPS = LIVE_STEPS = 10_000
FIRST_EPISODES, SCORED_SEEDS = 10, range(30)

HOPPER, HALF_TRAINED = "Hopper-v5", 1400  # auto ends at about 3,300
HOPPER_STEPS, HOPPER_LIVE_STEPS, OFFLINE_UPDATES, HOPPER_EPISODES = 100_000, 30_000, 50_000, 20


def from_a_controller(name: str, seeds: range, folder: Path) -> None:
    plant, env, trace = plants.PLANTS[name], getattr(plants, name), folder / f"{name}.csv"
    controller = plants.controller(name)
    elevon.evaluate(controller, env, episodes=RECORDED_STEPS // plant.steps, seed=1000, trace=trace)
    first, same_episodes, final = [], [], []
    for seed in seeds:
        run = elevon.train(env, data=trace, steps=LIVE_STEPS, seed=seed, eval_every=0, threads=1, progress=False)
        first.append(fmean(run.returns[:FIRST_EPISODES]))
        episodes = [derived_seed(seed, Stream.EPISODES, 0, episode) for episode in range(FIRST_EPISODES)]
        same_episodes.append(plants.score(name, controller, episodes).mean_return)
        final.append(plants.score(name, run.policy, SCORED_SEEDS).mean_return)
    shortfalls = "; ".join(
        f"{(theirs - ours) / abs(theirs):.0%}" for ours, theirs in zip(first, same_episodes, strict=True)
    )
    finals, reference = "; ".join(f"{score:.1f}" for score in final), plants.score(name, controller, SCORED_SEEDS)
    print(f"| {name} | {shortfalls} | {finals} | {reference.mean_return:.1f} |", flush=True)


def half_trained(steps: int) -> elevon.Policy:
    def is_half_trained(report: elevon.Report) -> bool:
        return report.evaluation is not None and report.evaluation.mean >= HALF_TRAINED

    # The run learns on until its episode ends, which can double the return. The best policy is the one that passed.
    with tempfile.TemporaryDirectory() as folder:
        settings = {"steps": steps, "seed": 1000, "eval_every": 500, "out": Path(folder, "run")}
        run = elevon.train(HOPPER, callback=is_half_trained, progress=False, **settings)
        return elevon.load_policy(run.out / "best.safetensors")


def record(policy: elevon.Policy, steps: int) -> object:
    import minari

    env, seed = minari.DataCollector(gymnasium.make(HOPPER)), 10_000
    while steps > 0:
        (observation, _), over, seed = env.reset(seed=seed), False, seed + 1
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy(observation))
            over, steps = terminated or truncated, steps - 1
    with warnings.catch_warnings(action="ignore"):  # Minari asks for an author and a link
        return env.create_dataset("hopper/half-trained-v0")


def from_a_dataset(seeds: range, scale: float) -> None:
    steps, live_steps, updates, fitting, episodes = (
        max(round(count * scale), 1)
        for count in (HOPPER_STEPS, HOPPER_LIVE_STEPS, OFFLINE_UPDATES, elevon.DDPG.imitation_updates, HOPPER_EPISODES)
    )

    def score(policy: elevon.Policy) -> str:
        return f"{elevon.evaluate(policy, HOPPER, episodes=episodes).mean:,.0f}"

    teacher, env = half_trained(steps), gymnasium.make(HOPPER)
    dataset = record(teacher, steps)
    print(f"The recorded policy scores {score(teacher)}.\n")
    print(f"| Seed | Imitation | Offline | Data and {live_steps:,} live steps | {steps:,} from nothing |")
    print("|---|---|---|---|---|")
    for seed in seeds:
        with_data = {"data": dataset, "imitation_updates": fitting, "seed": seed}
        agent = elevon.Agent(env.observation_space, env.action_space, **with_data)
        policies = [agent.policy]
        agent.learn(updates=updates)
        policies.append(agent.policy)
        for options in (with_data | {"steps": live_steps}, {"steps": steps, "seed": seed}):
            policies.append(elevon.train(HOPPER, eval_every=0, progress=False, **options).policy)
        print(f"| {seed} | {' | '.join(map(score, policies))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["plants", "hopper"])
    parser.add_argument("plants", nargs="*", default=list(plants.PLANTS), help=", ".join(plants.PLANTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.study == "hopper":
            os.environ["MINARI_DATASETS_PATH"] = folder
            from_a_dataset(range(options.seeds), options.scale)
            return
        print("| Plant | First ten episodes, short of the controller by | Policy at the end | Controller |")
        print("|---|---|---|---|")
        for name in options.plants:
            from_a_controller(name, range(options.seeds), Path(folder))


if __name__ == "__main__":
    main()
