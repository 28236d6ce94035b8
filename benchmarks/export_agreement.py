"""How far NumPy, onnxruntime and compiled C are from the JAX network, as a share of the action range.

python benchmarks/export_agreement.py [PRESET...] [--steps 1000]

The test suite makes the same comparison, but gives the presets with large images fewer steps.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from elevon.settings.files import preset_descriptions

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from exporters.cases import STRICT, actions_from, difference, jax_actions, preset_case

TARGETS = ("numpy", "onnx", "c")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(preset_descriptions()))
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    print(f"{'preset':20}" + "".join(f"{target:>10}" for target in TARGETS))
    for preset in options.presets:
        case = preset_case(preset, options.steps)
        expected = jax_actions(case)
        with tempfile.TemporaryDirectory() as folder:
            actions = [actions_from(target, case, Path(folder), (*STRICT, "-O2")) for target in TARGETS]
        print(f"{preset:20}" + "".join(f"{difference(case, each, expected):10.1e}" for each in actions), flush=True)


if __name__ == "__main__":
    main()
