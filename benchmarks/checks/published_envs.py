"""Train, evaluate, resume and both exports on published envs, each as a command of its own. It prints a table.

The runs are tiny: they show that each command works, and not what is learnt. An env that passed is not run again.

The other packages need an environment of their own, beside Elevon's `all` extra:
pip install gymnasium-robotics panda-gym highway-env gym-electric-motor "rotorpy[batched]" stable-baselines3
"""

import shutil
import subprocess
import sys
import tempfile

from benchmarks.harness import Parser, Result, kept, print_head, print_row
from benchmarks.tasks import env_name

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
    **{f"gymnasium/{name}": name for name in GYMNASIUM.split()},
    **{f"{package}/{name}": f"{package}:{name}" for package, names in PACKAGES.items() for name in names.split()},
    "rotorpy": env_name("rotorpy_quadrotors", "make"),
}
OPTIONS = {
    "highway_env/highway-v0": ["--env-arg", "config={'action': {'type': 'ContinuousAction'}, 'vehicles_count': 5}"],
    "gymnasium/CarRacing-v3": ["--batch-size", "8"],
}
TINY = "--steps 200 --warmup-steps 64 --random-steps 64 --update-every 16 --eval-every 200 --eval-episodes 1"
COLUMNS = ("train", "evaluate", "resume", "ONNX", "C")


def commands(label: str) -> list[list[str]]:
    env = ENVS[label]
    again = ["--env", env] if ":" in env else []  # as the run's last line says
    limit = [] if label == "rotorpy" else ["--max-episode-steps", "50"]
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


def works(cell: dict[str, str]) -> bool:
    return cell["verdict"] in ("ok", "warned")


def try_env(label: str) -> Result:
    train, *others = commands(label)
    with tempfile.TemporaryDirectory() as folder:
        cells = [attempt(train, folder)]
        if works(cells[0]):
            cells += [attempt(arguments, folder) for arguments in others]
    return dict(zip(COLUMNS, cells, strict=False))


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(ENVS)
    parser.add_results("published-envs")
    options = parser.parse_args()
    results = {}
    print_head("Env", *COLUMNS)
    for label in options.cases:
        results[label] = cells = kept(options.results / label, try_env, label)
        if not all(map(works, cells.values())):
            shutil.rmtree(options.results / label)
        print_row(label, *(cells[name]["verdict"] if name in cells else "" for name in COLUMNS))
    for label, cells in results.items():
        for said in dict.fromkeys(cell["said"] for cell in cells.values() if cell["said"]):
            print(f"\n{label}: {said}")
    sys.exit(any(cell["verdict"] == "FAILED" for cells in results.values() for cell in cells.values()))


if __name__ == "__main__":
    main()
