"""A run's success rate when its exported C is the pilot, beside NumPy's on the same episodes.

python benchmarks/drone_from_c.py RUN [--best] [--episodes 100] [--seed 0]
"""

import argparse
import tempfile
from pathlib import Path

import elevon
from elevon.exporters.runners import CRunner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run's folder, or a policy file")
    parser.add_argument("--best", action="store_true")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    policy = elevon.load_policy(options.run, best=options.best)
    in_numpy = elevon.evaluate(policy, episodes=options.episodes, seed=options.seed)
    with tempfile.TemporaryDirectory() as folder:
        source, header = elevon.export(policy, Path(folder) / "pilot.c").files
        print(
            *(line[3:] for line in header.read_text().splitlines() if line[3:].startswith(("Memory", "Work"))), sep="\n"
        )
        with CRunner(policy, source) as pilot:
            in_c = elevon.evaluate(pilot, episodes=options.episodes, seed=options.seed)
    same = sum(ours == theirs for ours, theirs in zip(in_c.lengths, in_numpy.lengths, strict=True))
    print(f"NumPy  {in_numpy}\nC      {in_c}\n{same} of {options.episodes} episodes ended at the same step.")


if __name__ == "__main__":
    main()
