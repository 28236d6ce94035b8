"""How closely exports act like their policy.

presets: how far NumPy, onnxruntime and compiled C are from the JAX network, as a share of the action range. The tests
make the same comparison, but give the presets with large images fewer steps.
run: a run's score when its exported C is in the loop, beside NumPy's on the same episodes.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import elevon
from benchmarks.harness import Parser, print_head, print_row, use_test_helpers
from elevon.exporters.runners import open_runner
from elevon.recipes.presets import preset_descriptions

TARGETS = ("numpy", "onnx", "c")


@contextmanager
def exported(policy: elevon.Policy, suffix: str = "c") -> Iterator[tuple[Any, Any]]:
    """The export as something that acts, and what `export` gave."""
    with tempfile.TemporaryDirectory() as folder:
        export = elevon.export(policy, Path(folder, f"policy.{suffix}"))
        with open_runner(policy, export.files[0]) as runner:
            yield runner, export


def compare_presets(cases: list[str], steps: int) -> None:
    use_test_helpers()
    from exporters.cases import STRICT, actions_from, difference, jax_actions, preset_case

    print_head("Preset", *TARGETS)
    for preset in cases:
        case = preset_case(preset, steps)
        expected = jax_actions(case)
        with tempfile.TemporaryDirectory() as folder:
            actions = [actions_from(target, case, Path(folder), (*STRICT, "-O2")) for target in TARGETS]
        print_row(preset, *(f"{difference(case, each, expected):.1e}" for each in actions))


def compare_episodes(run: str, best: bool, episodes: int, seed: int) -> None:
    policy = elevon.load_policy(run, best=best)
    in_numpy = elevon.evaluate(policy, episodes=episodes, seed=seed)
    with exported(policy) as (runner, export):
        for line in export.files[1].read_text().splitlines():
            if line[3:].startswith(("Memory", "Work")):
                print(line[3:])
        in_c = elevon.evaluate(runner, episodes=episodes, seed=seed)
    same = sum(ours == theirs for ours, theirs in zip(in_c.lengths, in_numpy.lengths, strict=True))
    print(f"NumPy  {in_numpy}\nC      {in_c}\n{same} of {episodes} episodes ended at the same step.")


def main() -> None:
    parser = Parser(__doc__)
    presets = parser.add_command("presets", compare_presets)
    presets.add_cases(list(preset_descriptions()))
    presets.add_argument("--steps", type=int, default=1000)
    run = parser.add_command("run", compare_episodes)
    run.add_argument("run", help="a run's folder, or a policy file")
    run.add_argument("--best", action="store_true")
    run.add_argument("--episodes", type=int, default=100)
    run.add_argument("--seed", type=int, default=0)
    parser.run_command()


if __name__ == "__main__":
    main()
