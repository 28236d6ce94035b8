"""What the plants' classical controllers score.

`--tune` finds each controller's gains again, by searching for the best return on seeds from 100 up, and starts from a
textbook design.
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.harness import Parser, listed, print_head, print_row
from benchmarks.tasks.plants import PLANTS, controller, score

TUNING_SEEDS = range(100, 130)


def tune(name: str) -> np.ndarray:
    """Nelder and Mead's search over a factor on each gain, begun twice, since a simplex can collapse early."""
    design = np.array(PLANTS[name].design)

    def cost(factors: np.ndarray) -> float:
        return -score(name, controller(name, design * factors), TUNING_SEEDS).mean_return

    factors = np.ones(len(design))
    for _ in range(2):
        simplex = factors + 0.3 * np.eye(len(design) + 1, len(design))
        options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 0.01}
        factors = minimize(cost, factors, method="Nelder-Mead", options=options).x
    return design * factors


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(PLANTS)
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    print_head("Plant", "Gains", "Return", "Change of action in a step")
    for name in options.cases:
        gains = tune(name) if options.tune else PLANTS[name].gains
        result = score(name, controller(name, gains))
        print_row(name, listed(gains, ".3g"), f"{result.mean_return:.1f}", f"{result.action_change:.3g}")


if __name__ == "__main__":
    main()
