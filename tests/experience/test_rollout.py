import numpy as np
import pytest

from elevon.experience import rollout
from elevon.experience.rings import NO_STEP, STEP, TERMINAL_STEP, Rings
from elevon.observations import Leaf


@pytest.mark.parametrize(
    ("last", "decay", "expected"),
    [
        # With gamma 0.5 the errors are 1 + 2 - 2, 2 + 3 - 4, and 3 + 4 - 6 or, on termination, 3 - 6.
        (STEP, 0, [1, 1, 1]),
        (STEP, 0.5, [1.3125, 1.25, 1]),
        (STEP, 1, [1 + 1 + 0.75 + 1 - 2, 2 + 1.5 + 2 - 4, 1]),
        (TERMINAL_STEP, 0, [1, 1, -3]),
        (TERMINAL_STEP, 1, [1 + 1 + 0.75 - 2, 2 + 1.5 - 4, -3]),
    ],
)
def test_advantages_worked_out_on_paper(last, decay, expected):
    """The piece comes twice, and the reward that an old step left in its final row is not read."""
    reward, kind, value = np.tile([[1, 2, 3, 999], [STEP, STEP, last, NO_STEP], [2, 4, 6, 8]], 2)
    assert rollout.advantages(reward, kind, value, 0.5, decay).tolist() == [*expected, 0] * 2


@pytest.mark.parametrize("seed", range(10))
def test_a_restart_forgets_the_steps_but_not_the_history(seed):
    random = np.random.default_rng(seed)
    history = int(random.integers(1, 5))
    rings, episodes, taken = Rings((Leaf("obs", (), ()),), 1, 2, 2**40, history), {}, []
    for number in range(1, 80):
        env, frame = int(random.integers(2)), {"obs": np.float32(number)}
        if env not in episodes or random.random() < 0.2:
            rings.begin(env, frame)
            episodes[env] = [number] * history
        else:
            taken.append(episodes[env][-history:])
            rings.record(env, np.zeros(1), 0.0, frame, False)
            episodes[env].append(number)
        if random.random() < 0.2:
            rows = rollout.all_rows(rings)
            steps = rings.kind[rows.slots] != NO_STEP
            assert sorted(rings.windows(rows.env[steps], rows.indices[steps])["obs"].tolist()) == sorted(taken)
            rollout.restart(rings)
            taken.clear()
            assert max(rings.counts) <= history
