"""Envs that draw from `np.random` or `random`."""

# ruff: noqa: NPY002

import random
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from runs.records import assert_same_run
from sample_envs import Point, Saving, resume, train

import elevon
from elevon.envs import global_random

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")


class Gambler(Point):
    def __init__(self, draw=np.random.normal, after=0):
        super().__init__(gain=np.random.uniform())
        self.draw, self.after = draw, after

    def step(self, action):
        return super().step(action + (self.draw() if self.total_steps >= self.after else 0))


class SavingGambler(Gambler, Saving):
    pass


class Respawning(Point):
    """Draws once, long after its first steps, as an env does that moves a goal which has been reached."""

    def step(self, action):
        if self.total_steps == 500:
            self.position = self.elsewhere()
        return super().step(action)


class RespawningByItself(Respawning):
    def elsewhere(self):
        return np.random.uniform(-1, 1, 2)


class RespawningByHelper(Respawning):
    def elsewhere(self):
        return anywhere()


def anywhere():
    return np.array([random.random() for _ in range(2)])


def next_draws():
    return np.random.normal(), np.random.rand(), random.random()


@pytest.mark.parametrize(
    "env",
    [Gambler, partial(Gambler, lambda: random.gauss(0, 1)), lambda: SyncVectorEnv([Gambler] * 2)],
    ids=["numpy", "python", "vector"],
)
def test_one_seed_gives_one_run_and_the_callers_generators_stay_as_they_were(env):
    runs = []
    for seed in (1, 2):
        np.random.seed(seed), random.seed(seed), next_draws()
        expected = next_draws()
        np.random.seed(seed), random.seed(seed), next_draws()
        run = train(env, steps=250, eval_every=100, eval_episodes=1)
        runs.append((run.returns, run.evaluation))
        assert next_draws() == expected
    assert runs[0] == runs[1]


@pytest.mark.parametrize("env", [RespawningByItself, lambda: SyncVectorEnv([RespawningByHelper])])
def test_a_rare_draw_is_seeded_too(env):
    before = np.random.get_state()[2], random.getstate()
    assert train(env, steps=520).returns == train(env, steps=520).returns
    assert (np.random.get_state()[2], random.getstate()) == before


def test_each_episode_draws_other_numbers():
    drawn = []
    train(partial(Gambler, lambda: drawn.append(np.random.rand()) or 0), steps=44, n_envs=2)
    assert len(set(drawn)) == 44


@pytest.mark.parametrize("env", [Gambler, SavingGambler], ids=["replayed", "saving"])
def test_copies_resume_exactly_whatever_a_callback_draws(env, tmp_path):
    train(env, steps=60, n_envs=2, out=tmp_path / "whole", callback=lambda report: next_draws())
    train(env, steps=30, n_envs=2, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=env, steps=60)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_an_env_that_does_not_draw_is_left_alone_even_if_its_library_draws_on_import(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/drawing_library.py").write_text("import random\nrandom.random()")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    swaps = []
    monkeypatch.setattr(global_random, "_write", swaps.append)
    train(partial(Gambler, lambda: __import__("drawing_library") and 0), steps=900)
    assert len(swaps) <= global_random.WATCHED_CALLS + 1


def test_a_first_draw_that_comes_late_is_noticed():
    with pytest.warns(elevon.ElevonWarning, match="only after its first steps"):
        train(partial(Gambler, after=500), steps=1200)


def test_importing_jax_for_the_first_run_moves_no_generator():
    code = "import elevon, numpy.random as r; r.seed(0); elevon.train; assert r.rand() == r.RandomState(0).rand()"
    subprocess.run([sys.executable, "-c", code], check=True)
