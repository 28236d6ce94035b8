"""Train, evaluate, resume and both exports on published envs, each as a command of its own. It prints a table.

python benchmarks/published_envs.py [WORD...] [--results FILE]

Words choose the envs whose names hold one. The runs are tiny: they show that each command works, and not what is
learnt. Results are kept in the file as they come, and an env that passed there is not run again.

The other packages need an environment of their own, beside Elevon's `all` extra:
pip install gymnasium-robotics panda-gym highway-env gym-electric-motor "rotorpy[batched]" stable-baselines3
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

GYMNASIUM = """Pendulum-v1 MountainCarContinuous-v0 LunarLanderContinuous-v3 BipedalWalker-v3 BipedalWalkerHardcore-v3
CarRacing-v3 Ant-v5 HalfCheetah-v5 Hopper-v5 Humanoid-v5 HumanoidStandup-v5 InvertedDoublePendulum-v5
InvertedPendulum-v5 Pusher-v5 Reacher-v5 Swimmer-v5 Walker2d-v5 phys2d/Pendulum-v0"""
PACKAGES = {
    "gymnasium_robotics": """FetchReach-v4 FetchPickAndPlace-v4 HandReach-v3 PointMaze_UMaze-v3 AntMaze_UMaze-v5
    AdroitHandDoor-v1 FrankaKitchen-v1""",
    "panda_gym": "PandaReach-v3 PandaPush-v3 PandaPickAndPlace-v3",
    "highway_env": "parking-v0 racetrack-v0 lane-keeping-v0 highway-v0",
    "gym_electric_motor": "Cont-CC-PermExDc-v0 Cont-SC-PMSM-v0 Cont-TC-SCIM-v0",
}
ENVS = {
    **{name: name for name in GYMNASIUM.split()},
    **{name: f"{package}:{name}" for package, names in PACKAGES.items() for name in names.split()},
    "RotorPy": f"{Path(__file__).resolve()}:quadrotors",
}
OPTIONS = {
    "highway-v0": ["--env-arg", "config={'action': {'type': 'ContinuousAction'}, 'vehicles_count': 5}"],
    "CarRacing-v3": ["--batch-size", "8"],
}
TINY = "--steps 200 --warmup-steps 64 --random-steps 64 --update-every 16 --eval-every 200 --eval-episodes 1"
COLUMNS = ("train", "evaluate", "resume", "ONNX", "C")


def quadrotors() -> Any:
    import torch
    from rotorpy.learning.quadrotor_environments import make_default_vec_env
    from rotorpy.vehicles.crazyflie_params import quad_params

    return make_default_vec_env(4, quad_params, "cmd_ctbr", torch.device("cpu"))


def commands(label: str) -> list[list[str]]:
    env = ENVS[label]
    again = ["--env", env] if ":" in env else []  # as the run's last line says
    limit = [] if label == "RotorPy" else ["--max-episode-steps", "50"]
    return [
        ["train", env, "--out", "run", *TINY.split(), *limit, *OPTIONS.get(label, [])],
        ["evaluate", "run", *again, "--episodes", "2", "--json"],
        ["resume", "run", *again, "--steps", "240"],
        ["export", "run", "--out", "policy.onnx"],
        ["export", "run", "--out", "policy.c"],
    ]


def attempt(arguments: list[str], folder: str) -> dict[str, str]:
    """A refusal is Elevon's one line. Anything else that fails is a fault."""
    done = subprocess.run([sys.executable, "-m", "elevon", *arguments], cwd=folder, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    ours = " ".join(line for line in lines if line.startswith("elevon: "))
    if done.returncode:
        refused = done.returncode == 2 and "elevon: error" in ours
        return {"verdict": "refused" if refused else "FAILED", "said": ours if refused else " ".join(lines[-1:])}
    if "--json" in arguments and not (done.stdout.startswith("{") and done.stdout.count("\n") == 1):
        return {"verdict": "FAILED", "said": "Its output is not JSON alone."}
    if "unchecked" in done.stdout:
        return {"verdict": "unchecked", "said": ""}
    return {"verdict": "warned" if ours else "ok", "said": ours}


def try_env(label: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        train, *others = commands(label)
        first = attempt(train, folder)
        return [first, *(attempt(arguments, folder) for arguments in others if first["verdict"] in ("ok", "warned"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results/published_envs.json"))
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    options.results.parent.mkdir(parents=True, exist_ok=True)
    labels = [label for label, env in ENVS.items() if any(word in f"{label} {env}" for word in options.words)]
    print(f"| Env | {' | '.join(COLUMNS)} |\n{'|---' * (1 + len(COLUMNS))}|")
    for label in labels:
        if not {cell["verdict"] for cell in results.get(label, [{"verdict": ""}])} <= {"ok", "warned"}:
            results[label] = try_env(label)
            options.results.write_text(json.dumps(results, indent=1))
        verdicts = [cell["verdict"] for cell in results[label]] + [""] * (len(COLUMNS) - len(results[label]))
        print(f"| {label} | {' | '.join(verdicts)} |", flush=True)
    for label in labels:
        for said in dict.fromkeys(cell["said"] for cell in results[label] if cell["said"]):
            print(f"\n{label}: {said}")
    sys.exit(any(cell["verdict"] == "FAILED" for label in labels for cell in results[label]))


if __name__ == "__main__":
    main()
