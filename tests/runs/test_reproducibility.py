import random

import numpy as np
import pytest
from runs.records import checkpoint
from sample_envs import Point, train

import elevon


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "ppo"])
def test_evaluating_saving_and_global_generators_change_nothing(algorithm, tmp_path):
    def disturb(report):
        random.seed(report.steps)
        np.random.seed(report.steps)  # noqa: NPY002

    plain = train(Point, algorithm, steps=60)
    busy = {"eval_every": 13, "eval_episodes": 1, "checkpoint_every": 17, "callback": disturb, "progress": True}
    train(Point, algorithm, steps=60, out=tmp_path, **busy)
    np.testing.assert_equal(checkpoint(tmp_path)["learner"], plain._learner.state())


def test_training_leaves_the_global_generators_alone():
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    train(Point, "ddpg", steps=40, eval_every=20, eval_episodes=1)
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)  # noqa: NPY002


def test_no_two_episodes_share_a_seed_across_runs_envs_and_evaluation():
    envs = []
    for seed in (0, 1):
        train(lambda: envs.append(Point(2)) or envs[-1], steps=24, n_envs=3, seed=seed, eval_every=24)
    seeds = [seed for env in envs for seed in env.calls("reset")]
    assert len(set(seeds)) == len(seeds) == 2 * (12 + 5)


def test_best_is_the_policy_of_the_highest_evaluation(tmp_path):
    scores = {}

    class Moody(Point):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, [1, 3, 2][len(self.calls("reset")) - 1], *rest

    def keep(report):
        if report.evaluation:
            scores[report.evaluation.mean] = elevon.load_policy(tmp_path)([1, 1])

    run = train(Point, "ddpg", steps=60, out=tmp_path, eval_env=Moody(), eval_every=20, eval_episodes=1, callback=keep)
    np.testing.assert_array_equal(elevon.load_policy(tmp_path, best=True)([1, 1]), scores[33])
    np.testing.assert_array_equal(elevon.load_policy(tmp_path)([1, 1]), run.policy([1, 1]))
    assert not np.array_equal(scores[33], run.policy([1, 1]))


def test_fine_tuning_learns_soon_unless_told_otherwise():
    earlier = train(Point, steps=3)
    for algorithm, given, expected in [
        (None, {}, (0, 1000)),
        (None, {"random_steps": 7, "warmup_steps": 3000}, (7, 3000)),
        (earlier.config.algorithm, {}, (10, 10**9)),
    ]:
        config = elevon.train(Point, algorithm, start_from=earlier, steps=1, progress=False, **given).config
        assert (config.random_steps, config.warmup_steps) == expected
