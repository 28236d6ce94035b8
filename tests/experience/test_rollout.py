import numpy as np
import pytest
from experience.feeding import Feeder

from elevon.experience import rollout
from elevon.experience.rings import NO_STEP, Rings
from elevon.observations import Leaf


@pytest.mark.parametrize("seed", range(10))
def test_a_restart_forgets_the_steps_but_not_the_history(seed):
    random = np.random.default_rng(seed)
    history = int(random.integers(1, 5))
    memory, episodes, taken = Feeder(Rings((Leaf("obs", (), ()),), 1, 2, 2**40, history)), {}, []
    for number in range(1, 80):
        env, frame = int(random.integers(2)), {"obs": np.float32(number)}
        if env not in episodes or random.random() < 0.2:
            memory.begin(env, frame)
            episodes[env] = [number] * history
        else:
            taken.append(episodes[env][-history:])
            memory.record(env, np.zeros(1), 0.0, frame, False)
            episodes[env].append(number)
        if random.random() < 0.2:
            rows = rollout.all_rows(rings := memory.rings)
            steps = rings.kind[rows.slots] != NO_STEP
            assert sorted(rings.windows(rows.env[steps], rows.indices[steps])["obs"].tolist()) == sorted(taken)
            rollout.restart(rings)
            taken.clear()
            assert max(rings.counts) <= history
