"""Steps a second of Elevon's own tasks on one core, under random actions and with resets included."""

import itertools
import time

import gymnasium

import elevon  # noqa: F401  (it registers the tasks)
from benchmarks.harness import Parser, print_head, print_row

CASES = [
    ("elevon/QuadcopterHover-v0", {}),
    ("elevon/QuadcopterHover-v0", {"pose_history": True}),
    ("elevon/DroneCourse-v0", {}),
    ("elevon/DroneCourse-v0", {"resolution": (36, 64)}),
    ("elevon/DroneCourse-v0", {"resolution": (18, 32)}),
    ("elevon/DroneCourse-v0", {"blank_depth": True}),
]


def steps_per_second(env: gymnasium.Env, seconds: float) -> float:
    """Timed on the process's own CPU clock, so that other work on the machine counts less."""
    env.action_space.seed(0)
    actions = itertools.cycle([env.action_space.sample() for _ in range(1000)])
    env.reset(seed=0)
    steps, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        for action in itertools.islice(actions, 100):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        steps += 100
    return steps / elapsed


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to time each case")
    seconds = parser.parse_args().seconds
    print_head("Task", "Arguments", "Steps a second")
    for env_id, options in CASES:
        with gymnasium.make(env_id, **options) as env:
            print_row(env_id, options or "", f"{steps_per_second(env, seconds):,.0f}")


if __name__ == "__main__":
    main()
