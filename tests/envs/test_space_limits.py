"""A space that is cheap to name but too large to learn in is refused before anything is made of it."""

from caps import capped

HUGE = """
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

small = Box(-1, 1, (2,))
spaces = [
    MultiBinary(10**9),
    MultiBinary(6 * 10**7),
    MultiBinary([10**5, 10**5]),
    MultiBinary([8000, 8000]),
    Discrete(10**12),
    Discrete(6 * 10**7),
    MultiDiscrete([2**62] * 4),
    Tuple([MultiBinary(10**6)] * 200),
    Dict(small=small, large=MultiBinary(10**9)),
]

class Env:
    def __init__(self, *spaces):
        self.observation_space, self.action_space = spaces
    def reset(self, seed=None): ...
    def step(self, action): ...

for space in spaces:
    for pair in ((space, small), (small, space)):
        for start in (elevon.Agent, lambda *pair: elevon.train(Env(*pair), action_delay=1)):
            try:
                start(*pair)
                print("accepted", pair)
            except elevon.ElevonError as error:
                print(error)
"""


def test_a_huge_observation_or_action_is_refused_at_a_stated_limit():
    lines = capped(HUGE).splitlines()
    assert len(lines) == 36
    assert [line for line in lines if "limit" not in line] == []
