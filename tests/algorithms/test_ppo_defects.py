"""Defects that are common in implementations of PPO. Each test fails when its defect is put in."""

import jax
import numpy as np
import pytest
from algorithms.harness import build_algorithm, column, intercept_batches
from probe_envs import SMALL, UNIT, Constant, Counting, Drift, drive, networks, small_agent, train
from scipy.stats import norm

from elevon.algorithms.algorithm import RolloutBatch

OBS = {"obs": np.zeros((1, 1, 1), np.float32)}


def test_the_value_head_is_trained():
    agent = small_agent("ppo")
    before = networks(agent)["online"]
    drive(agent, Drift(), 128)
    after = networks(agent)["online"]
    critic = [key for key in before if key.startswith("critic")]
    assert len(critic) == 6
    assert all(np.any(before[key] != after[key]) for key in critic)


def test_the_ratio_is_clipped_jointly():
    """Each of three dimensions has become 1.1 times as likely: inside the clip alone, but 1.331 together."""
    algorithm, weights = build_algorithm(SMALL["ppo"].replace(actor_last_init=1e-12), UNIT, 3)
    old = 3 * np.log(norm.pdf(0, scale=0.4) / 1.1)
    batch = RolloutBatch(OBS, np.zeros((1, 3)), np.array([old]), np.ones(1), np.zeros(1))
    loss, found = jax.jit(algorithm.actor_loss)(weights, batch)
    assert (loss, found.metrics["clip_fraction"]) == pytest.approx((-1.2, 1))


def test_a_mean_past_the_bounds_still_has_a_gradient():
    algorithm, weights = build_algorithm(SMALL["ppo"], UNIT, 1)
    bias = algorithm.actor.layers[-1].name + ".bias"
    weights[bias] += 1.5
    batch = RolloutBatch(OBS, np.array([[0.9]]), norm.logpdf([0.9], 1.5, 0.4), np.ones(1), np.zeros(1))
    gradients = jax.jit(jax.grad(lambda weights: algorithm.actor_loss(weights, batch)[0]))(weights)
    assert gradients[bias][0] == pytest.approx(0.6 / 0.4**2, rel=0.05)


@pytest.mark.parametrize("terminates", [False, True])
def test_each_epoch_holds_every_step_of_its_own_rollout_and_no_other(monkeypatch, terminates):
    blocks = intercept_batches(monkeypatch)
    train(Counting(5, terminates), "ppo", 3 * 128, epochs=2)
    taken = [100 * (step // 5) + step % 5 for step in range(3 * 128)]
    assert len(blocks) == 6
    for epoch, block in enumerate(blocks):
        assert sorted(column([block], "obs")) == taken[epoch // 2 * 128 :][:128]


def test_equal_advantages_are_not_divided_by_zero(monkeypatch):
    blocks = intercept_batches(monkeypatch)
    train(Constant(1, terminated=True), "ppo", 128)
    np.testing.assert_allclose(column(blocks, "advantage"), 0, atol=1e-6)


def test_the_ratio_is_one_before_each_rollouts_first_update():
    """With everything that could set acting and learning apart: scaling, history, a norm and clipped actions."""
    settings = {"scale_inputs": True, "scale_rewards": True, "history": 3, "actor_norm": "layer", "noise_sigma": 1}
    agent = small_agent("ppo", **settings, hidden=8, rollout_steps=64, epochs=1, actor_lr=0.02, learn_sigma=False)
    learner, env, observation, densities = agent._learner, Drift(), None, []
    draw, update = learner.noise.next, learner.updater.start

    def watched_draw(*arguments):
        noise = draw(*arguments)
        densities.append(norm.logpdf(noise).sum())
        return noise

    def watched_update(batches, **options):
        np.testing.assert_allclose(np.sort(batches.log_probability[0]), np.sort(densities[-64:]), atol=1e-4)
        return update(batches, **options)

    learner.noise.next, learner.updater.start = watched_draw, watched_update
    for rollout in range(1, 4):
        _, observation = drive(agent, env, 64, observation)
        assert agent.updates == rollout
        assert agent.losses["kl"] == pytest.approx(0, abs=1e-6)
        assert agent.losses["clip_fraction"] == 0 < agent.losses["saturation"]


def test_a_truncated_episode_ignores_the_next_and_uses_its_final_value(monkeypatch):
    blocks, agent = intercept_batches(monkeypatch), small_agent("ppo", rollout_steps=4, gae_lambda=0.5)
    value = {x: agent.value([x]) for x in (0, 1, 2, 5, 6, 7)}
    for x, reward in ((0, 0), (1, 0), (5, 100), (6, 100)):
        agent.observe([x], agent.act([x]), reward, [x + 1], False, x in (1, 6))
    targets = dict(zip(column(blocks, "obs").tolist(), column(blocks, "value_target"), strict=True))
    for start, reward in ((0, 0), (5, 100)):
        last = reward + 0.9 * value[start + 2]
        assert targets[start + 1] == pytest.approx(last, abs=1e-4)
        assert targets[start] == pytest.approx(reward + 0.9 * (value[start + 1] + last) / 2, abs=1e-4)
    advantage = column(blocks, "advantage")
    assert (advantage.mean(), advantage.std()) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize(
    ("terminates", "decay", "expected"),
    [
        # With gamma 0.5 the errors are 1 + 2 - 2, 2 + 3 - 4, and 3 + 4 - 6 or, on termination, 3 - 6.
        (False, 0, [1, 1, 1]),
        (False, 0.5, [1.3125, 1.25, 1]),
        (False, 1, [1 + 1 + 0.75 + 1 - 2, 2 + 1.5 + 2 - 4, 1]),
        (True, 0, [1, 1, -3]),
        (True, 1, [1 + 1 + 0.75 - 2, 2 + 1.5 - 4, -3]),
    ],
)
def test_advantages_worked_out_on_paper(terminates, decay, expected):
    """The piece comes twice, and the reward that an old step left in its final row is not read."""
    algorithm, _ = build_algorithm(SMALL["ppo"].replace(gamma=0.5, gae_lambda=decay), UNIT, 1)
    reward, value = np.tile([[1, 2, 3, 999], [2, 4, 6, 8]], 2)
    has_step, terminated = np.tile([[True, True, True, False], [False, False, terminates, False]], 2)
    advantage, value_target = algorithm.advantages(reward, value, has_step, terminated)
    assert (value_target - value).tolist() == [*expected, 0] * 2
    standardised = (expected - np.mean(expected)) / (np.std(expected) or 1)
    np.testing.assert_allclose(advantage[has_step], np.tile(standardised, 2), atol=1e-6)
