"""What a start from recorded data is worth: a controller's trace on three plants, and a Minari dataset on Hopper.

plants: 10,000 steps of the tuned controller, and then 10,000 live steps. The first ten live episodes, which explore,
are set against the controller on those very episodes.

hopper: `auto` trains until it first passes about half of its final return, and 100,000 of its steps are recorded.
It needs the mujoco and minari extras.
"""

import os
import tempfile
import warnings
from pathlib import Path
from statistics import fmean

import gymnasium

import elevon
from benchmarks.harness import Parser, listed, print_head, print_row, seeds
from benchmarks.learning.training import passes, train
from benchmarks.tasks import plants
from elevon.randomness import Stream, derived_seed

RECORDED_STEPS = LIVE_STEPS = 10_000
FIRST_EPISODES, SCORED_SEEDS = 10, range(30)

HOPPER, HALF_TRAINED = "Hopper-v5", 1400  # auto ends at about 3,300
HOPPER_STEPS, HOPPER_LIVE_STEPS, OFFLINE_UPDATES, HOPPER_EPISODES = 100_000, 30_000, 50_000, 20


def from_a_controller(name: str, seeds: range, scale: float, trace: Path) -> None:
    env = getattr(plants, name)
    episode_steps = plants.PLANTS[name].steps
    recorded_episodes = max(round(scale * RECORDED_STEPS) // episode_steps, 1)
    live_steps = max(round(scale * LIVE_STEPS), episode_steps)
    controller = plants.controller(name)
    elevon.evaluate(controller, env, episodes=recorded_episodes, seed=1000, trace=trace)
    first, same_episodes, final = [], [], []
    for seed in seeds:
        run = train(env, data=trace, steps=live_steps, seed=seed)
        first.append(fmean(run.returns[:FIRST_EPISODES]))
        episodes = [derived_seed(seed, Stream.EPISODES, 0, episode) for episode in range(FIRST_EPISODES)]
        same_episodes.append(plants.score(name, controller, episodes).mean_return)
        final.append(plants.score(name, run.policy, SCORED_SEEDS).mean_return)
    shortfalls = [(theirs - ours) / abs(theirs) for ours, theirs in zip(first, same_episodes, strict=True)]
    reference = plants.score(name, controller, SCORED_SEEDS)
    print_row(name, listed(shortfalls, ".0%"), listed(final), f"{reference.mean_return:.1f}")


def half_trained(steps: int) -> elevon.Policy:
    # The run learns on until its episode ends, which can double the return. The best policy is the one that passed.
    with tempfile.TemporaryDirectory() as folder:
        run = train(HOPPER, steps=steps, seed=1000, eval_every=500, out=Path(folder), callback=passes(HALF_TRAINED))
        return elevon.load_policy(run.out / "best.safetensors")


def record(policy: elevon.Policy, steps: int) -> object:
    import minari

    env = minari.DataCollector(gymnasium.make(HOPPER))
    seed = 10_000
    while steps > 0:
        observation, _ = env.reset(seed=seed)
        seed += 1
        over = False
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy(observation))
            over = terminated or truncated
            steps -= 1
    with warnings.catch_warnings(action="ignore"):  # Minari asks for an author and a link
        return env.create_dataset("hopper/half-trained-v0")


def from_a_dataset(seeds: range, scale: float) -> None:
    steps, live_steps, updates, fitting, episodes = (
        max(round(count * scale), 1)
        for count in (HOPPER_STEPS, HOPPER_LIVE_STEPS, OFFLINE_UPDATES, elevon.DDPG.imitation_updates, HOPPER_EPISODES)
    )

    def score(policy: elevon.Policy) -> str:
        return f"{elevon.evaluate(policy, HOPPER, episodes=episodes).mean:,.0f}"

    teacher = half_trained(steps)
    env = gymnasium.make(HOPPER)
    dataset = record(teacher, steps)
    print(f"The recorded policy scores {score(teacher)}.\n")
    print_head("Seed", "Imitation", "Offline", f"Data and {live_steps:,} live steps", f"{steps:,} from nothing")
    for seed in seeds:
        with_data = {"data": dataset, "imitation_updates": fitting, "seed": seed}
        agent = elevon.Agent(env.observation_space, env.action_space, **with_data)
        policies = [agent.policy]
        agent.learn(updates=updates)
        policies.append(agent.policy)
        for options in (with_data | {"steps": live_steps}, {"steps": steps, "seed": seed}):
            policies.append(train(HOPPER, **options).policy)
        print_row(seed, *map(score, policies))


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases([*(f"plants/{name}" for name in plants.PLANTS), "hopper"])
    parser.add_seeds(3)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the counts, to try the script")
    options = parser.parse_args()
    names = [case.removeprefix("plants/") for case in options.cases if case != "hopper"]
    with tempfile.TemporaryDirectory() as folder:
        if names:
            print_head("Plant", "First ten episodes, short of the controller by", "Policy at the end", "Controller")
        for name in names:
            from_a_controller(name, seeds(options), options.scale, Path(folder, f"{name}.csv"))
        if "hopper" in options.cases:
            os.environ["MINARI_DATASETS_PATH"] = folder
            from_a_dataset(seeds(options), options.scale)


if __name__ == "__main__":
    main()
