"""One reward that dwarfs all others."""

import pytest
from probe_envs import Aim

import elevon


def test_auto_learns_in_spite_of_one_huge_reward():
    class Glitch(Aim):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, -1e6 if len(self.actions) == 500 else reward - 1, *rest

    with pytest.warns(elevon.ElevonWarning, match=r"At step 500 the reward is -1e\+06"):
        run = elevon.train(Glitch(), steps=3000, eval_every=0, progress=False)
    assert [run.policy([sign])[0] for sign in (-1, 1)] == pytest.approx([-0.5, 0.5], abs=0.12)
