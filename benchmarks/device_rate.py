"""Steps per second after warm-up on JAX's default device, such as a GPU, beside the same machine's CPU.

python benchmarks/device_rate.py
"""

import os
import subprocess
import sys
import time

SECONDS = 4
COURSE = "elevon/DroneCourse-v0"
CASES = {
    "auto, Pendulum-v1": ("Pendulum-v1", "auto", {}),
    "auto, HalfCheetah-v5": ("HalfCheetah-v5", "auto", {"warmup_steps": 500}),
    "td3, HalfCheetah-v5": ("HalfCheetah-v5", "td3", {"warmup_steps": 500, "random_steps": 500, "update_every": 32}),
    "auto, the course at 72x128": (COURSE, "auto", {"warmup_steps": 200, "random_steps": 200}),
}


def measure(case: str) -> float:
    import elevon

    env, preset, settings = CASES[case]
    marks = []

    def timed_enough(report: elevon.Report) -> bool:
        if report.updates:
            marks.append((report.steps, time.perf_counter()))
        return bool(marks) and marks[-1][1] - marks[0][1] > SECONDS

    elevon.train(env, preset, steps=100_000, eval_every=0, callback=timed_enough, progress=False, **settings)
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def main() -> None:
    if sys.argv[1:]:
        print(measure(sys.argv[1]))
        return
    for case in CASES:
        rates = [
            float(subprocess.check_output([sys.executable, __file__, case], env=os.environ | platform))
            for platform in ({}, {"JAX_PLATFORMS": "cpu"})
        ]
        print(f"{case:28} default device {rates[0]:7,.0f}   CPU {rates[1]:7,.0f}", flush=True)


if __name__ == "__main__":
    main()
