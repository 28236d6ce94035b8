"""Each algorithm learns the right values and actions on envs that isolate one thing."""

import warnings

import numpy as np
import pytest
from gymnasium.spaces import Box
from probe_envs import SMALL, Aim, Constant, Delayed, FullThrottle, Recall, train

import elevon
from elevon.errors import DivergenceError

every_algorithm = pytest.mark.parametrize("algorithm", SMALL)
UNEVEN = Box(np.float32([-1, 0, 300, 7]), np.float32([1, 0.01, 500, 7]))


@every_algorithm
def test_a_time_limit_does_not_stop_the_bootstrap(algorithm):
    assert train(Constant(), algorithm, 3000).value([1], [0]) == pytest.approx(10, abs=0.3)


@every_algorithm
def test_termination_wins_when_both_flags_are_set(algorithm):
    run = train(Constant(1, terminated=True, truncated=True), algorithm, 800)
    assert run.value([1], [0]) == pytest.approx(1, abs=0.05)


@every_algorithm
def test_a_later_reward_is_discounted_once(algorithm):
    run = train(Delayed(), algorithm, 1000)
    assert [run.value([-1], [0]), run.value([1], [0])] == pytest.approx([0.9, 1], abs=0.04)


@every_algorithm
def test_the_best_action_follows_the_observation(algorithm):
    run = train(Aim(), algorithm)
    assert [run.policy([sign])[0] for sign in (-1, 1)] == pytest.approx([-0.5, 0.5], abs=0.12)
    assert run.value([1], [0.5]) == pytest.approx(1, abs=0.1)
    if algorithm != "ppo":
        assert run.value([1], [0]) == pytest.approx(0.75, abs=0.1)


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "ppo"])
def test_an_optimum_off_the_centre_of_uneven_bounds(algorithm):
    env = Aim(centre=[0.4, -0.6, 0.5], slope=0, action_space=UNEVEN)
    action = train(env, algorithm, 3000).policy([1])
    assert np.all(np.abs(action - [0.4, 0.002, 450, 7]) <= 0.075 * (UNEVEN.high - UNEVEN.low))
    assert np.all((np.array(env.actions) >= UNEVEN.low) & (np.array(env.actions) <= UNEVEN.high))


@pytest.mark.parametrize(("algorithm", "encoder"), [("ddpg", ()), ("ppo", ("gru 8",))])
def test_history_gives_a_memory(algorithm, encoder):
    policy = train(Recall(), algorithm, 3000, history=2, vector_encoder=encoder).policy
    for sign in (-1, 1):
        policy.reset()
        policy([sign])
        assert policy([0])[0] == pytest.approx(sign / 2, abs=0.15)


@pytest.mark.parametrize(("observations", "rewards"), [(1000, 1), (1, 1e-3), (1, 1e4)])
def test_the_default_learns_at_any_scale(observations, rewards):
    with warnings.catch_warnings():
        warnings.simplefilter("error", elevon.ElevonWarning)
        run = train(Aim(0.3, 0, observation_scale=observations, reward_scale=rewards), None, 4000)
    assert [run.policy([sign * observations])[0] for sign in (-1, 1)] == pytest.approx([0.3, 0.3], abs=0.12)
    assert run.value([observations], [0.3]) == pytest.approx(rewards, rel=0.1)


class Copy(Constant):
    """The best action is the observation, which is drawn anew at every step."""

    def step(self, action):
        reward = -(float(action[0] - self.shown[0]) ** 2)
        self.shown = self.np_random.uniform(-0.8, 0.8, 1).astype(np.float32)
        self.steps += 1
        return self.shown, reward, False, self.steps == 50, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.steps = np.zeros(1, np.float32), 0
        return self.shown, {}


def test_the_defaults_smoothness_lets_an_action_jump_with_the_task():
    run = train(Copy(), None, 4000)
    # The best swing is 1.2. Smoothness that counted every step would leave about 0.4.
    assert 0.8 < run.policy([0.6])[0] - run.policy([-0.6])[0] < 1.4


def test_the_default_finds_a_reward_that_takes_a_long_push():
    run = elevon.train("MountainCarContinuous-v0", eval_every=0, progress=False)
    assert elevon.evaluate(run.policy, episodes=3).mean > 80


def test_unscaled_large_observations_saturate_with_a_warning():
    with pytest.warns(elevon.ElevonWarning, match="saturated.*scale_inputs or set saturation_penalty") as caught:
        run = train(Aim(0.3, 0, observation_scale=1000), "ddpg", 2600)
    assert len(caught) == 1
    assert run._learner.losses["saturation"] == 1


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "ppo"])
@pytest.mark.parametrize("rates", [(1, 1), (1e-3, 1e30)])
def test_an_absurd_learning_rate_is_reported_and_spoils_nothing(algorithm, rates, tmp_path):
    env = Aim()
    with pytest.raises(DivergenceError, match=r"diverged.*Lower actor_lr"):
        train(env, algorithm, hidden=8, actor_lr=rates[0], critic_lr=rates[1], out=tmp_path, checkpoint_every=100)
    assert np.all(np.abs(env.actions) <= 1)
    weights = elevon.load_policy(tmp_path).weights
    assert max(np.abs(array).max() for array in weights.values()) < 1.5


def test_an_entropy_bonus_leaves_the_spread_bounded():
    run = train(FullThrottle(), "ppo", 3000, entropy_weight=1, actor_lr=0.01)
    losses = run._learner.losses
    assert losses["entropy"] == pytest.approx(0.5 * np.log(2 * np.pi * np.e), abs=0.02)  # a spread of 1
    assert losses["saturation"] > 0.5
    assert run.policy([1])[0] == 1


def test_the_temperature_brings_the_entropy_to_its_target():
    run = train(Aim(), "sac", 2500, temperature=1, temperature_lr=0.02, target_entropy=-0.5)
    assert run._learner.losses["entropy"] == pytest.approx(-0.5, abs=0.1)
