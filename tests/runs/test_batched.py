"""Many envs at once: a registered vector version, groups of workers, and arrays that are not NumPy's."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.vector import VectorWrapper
from runs.records import assert_same_run
from sample_envs import Counting, Point, resume, train

from elevon import cli
from elevon.cli.arguments import given_settings

DRONES = "elevon/Multirotor-v0"


@pytest.mark.filterwarnings("error::elevon.ElevonWarning")
@pytest.mark.parametrize("stop", [30, 55, 60])  # inside episodes, as all end, and as all have just reset
@pytest.mark.parametrize(("algorithm", "added"), [("ddpg", {"action_delay": 1, "sensor_noise": 0.01}), ("ppo", {})])
def test_a_run_on_the_built_in_vector_env_resumes_bit_for_bit(algorithm, added, stop, tmp_path, monkeypatch):
    monkeypatch.delattr("elevon.envs.source.SingleEnv")  # no single env is ever built
    settings = {"n_envs": 5, "max_episode_steps": 11, "critic_only": ["hidden"], "action_history": 2, **added}
    train(DRONES, algorithm, steps=130, out=tmp_path / "whole", **settings)
    train(DRONES, algorithm, steps=stop, out=tmp_path / "parts", **settings)
    resume(tmp_path / "parts", steps=130)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_a_vector_env_may_return_jax_arrays(tmp_path):
    class InJax(VectorWrapper):
        def step(self, actions):
            *arrays, _ = self.env.step(actions)
            return *map(jnp.asarray, arrays), {"is_success": jnp.ones(self.num_envs, bool)}

    reports = []
    plain = train(gymnasium.vector.SyncVectorEnv([Point] * 3), steps=60)
    in_jax = train(InJax(gymnasium.vector.SyncVectorEnv([Point] * 3)), steps=60, callback=reports.append)
    np.testing.assert_equal(in_jax._learner.buffer.export(), plain._learner.buffer.export())
    assert [report.success for report in reports] == [True] * 3


def test_groups_of_workers_give_the_run_that_local_envs_give(tmp_path):
    for workers in (False, 2):
        train(lambda: Point(length=4), steps=40, n_envs=5, workers=workers, out=tmp_path / str(workers))
    assert_same_run(tmp_path / "False", tmp_path / "2")


@pytest.mark.parametrize(
    ("words", "workers"),
    [
        ("--workers Pendulum-v1", "true"),
        ("Pendulum-v1 --workers 4", "4"),
        ("Pendulum-v1 --workers true", "true"),
        ("--workers False Pendulum-v1", "False"),
    ],
)
def test_the_flag_takes_a_count_or_none(words, workers):
    options = cli.build_parser().parse(["train", *words.split()])
    assert (options.env, given_settings(options)) == ("Pendulum-v1", {"workers": workers})


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_a_vector_envs_info_may_be_a_list(mode):
    reports, envs = [], gymnasium.vector.SyncVectorEnv([Counting] * 2, autoreset_mode=mode)
    train(gymnasium.wrappers.vector.DictInfoToList(envs), steps=6, callback=reports.append)
    assert [(report.episode_return, report.success) for report in reports] == [(6, True)] * 2
