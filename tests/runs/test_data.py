"""Starting from recorded steps: the imitation, the critic's fit, the pull, and what is stored."""

import gymnasium
import numpy as np
import pytest
from algorithms.harness import intercept_batches
from experience.test_hindsight import Reach
from gymnasium.spaces import Box
from runs.records import assert_same_run
from sample_envs import resume, tiny, train

import elevon
from elevon import cli
from elevon.recipes.request import load_config


class Guess(gymnasium.Env):
    """One step, whose best action is 0.5 above the one that `teacher` takes."""

    observation_space, action_space = Box(99, 101, (1,)), Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(99, 101, 1).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        return self.shown, -float(abs(action - teacher(self.shown) - 0.5)[0]), True, False, {}


def teacher(observation):
    return observation - 100


SHOWN = np.float32([[99.3], [100], [100.7]])


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """The teacher's hand shakes, which shows the critic what other actions earn."""
    file, random = tmp_path_factory.mktemp("data") / "teacher.csv", np.random.default_rng(0)
    elevon.evaluate(lambda shown: teacher(shown) + random.uniform(-0.3, 0.3), Guess, episodes=400, trace=file)
    return file


def new_agent(algorithm, trace, **settings):
    settings = {"hidden": [32], "batch_size": 32, "random_steps": 0, "imitation_updates": 1500} | settings
    return elevon.Agent(Guess.observation_space, Guess.action_space, tiny(algorithm), data=trace, **settings)


def strays(policy):
    return np.array([policy(shown) - teacher(shown) for shown in SHOWN])


@pytest.mark.parametrize("algorithm", ["ddpg", "sac"])
def test_with_no_step_it_imitates_then_improves_as_far_as_the_pull_allows(algorithm, trace):
    agent = new_agent(algorithm, trace, imitation_weight=8, actor_lr=1e-3, critic_lr=3e-3, update_every=50)
    assert (agent.steps, agent.updates, agent.learn()) == (0, 3000, 0)
    np.testing.assert_allclose(strays(agent.policy), 0, atol=0.08)
    np.testing.assert_allclose([agent.value(shown, teacher(shown)) for shown in SHOWN], -0.5, atol=0.08)
    assert np.std([agent.act(SHOWN[1]) for _ in range(50)]) < 0.5
    assert agent.learn(updates=500) == 500
    np.testing.assert_allclose(strays(agent.policy), 2 / 8, atol=0.1)  # the bounds are 2 from their centre


def test_ppo_starts_from_the_imitation_and_the_command_takes_data(trace, tmp_path, capsys):
    flags = f"--preset ppo --hidden 32 --imitation-updates 600 --steps 5 --eval-episodes 20 --out {tmp_path}"
    assert cli.main(["train", f"{__file__}:Guess", "--data", str(trace), "--data", str(trace), *flags.split()]) == 0
    assert "800 steps in 800 episodes, mean return -0.48" in capsys.readouterr().out
    np.testing.assert_allclose(strays(elevon.load_policy(tmp_path)), 0, atol=0.08)
    config = load_config(tmp_path / "config.toml")
    assert (config.noise_sigma, config.started_from) == (0.1, f"{trace}, {trace}")


def test_the_data_stays_in_the_batches_while_its_pull_fades(trace, monkeypatch):
    blocks = intercept_batches(monkeypatch)
    agent = new_agent("ddpg", trace, imitation_updates=0, imitation_decay_steps=400, update_every=200, warmup_steps=200)
    for _ in range(2400):
        agent.observe([100], [0], 1.0, [100], True, False)
    recorded = [block.reward < 0 for block in blocks]
    assert [rows.sum(axis=1).max() for rows in recorded] == [16, 16, 16, 15, 13, 12, 11, 10, 10, 9, 8]
    assert [set(block.bc_weight[rows]) for block, rows in zip(blocks, recorded, strict=True)][:4] == [
        {20},
        {5},
        {0},
        {0},
    ]
    assert not any(block.bc_weight[~rows].any() for block, rows in zip(blocks, recorded, strict=True))


def test_an_agents_file_holds_its_data(trace, tmp_path):
    agent = new_agent("ddpg", trace, imitation_updates=0)
    agent.learn(updates=8)
    agent.save(tmp_path / "agent.safetensors")
    with elevon.Agent.load(tmp_path / "agent.safetensors", background=True) as loaded:
        assert loaded.learn(updates=8) == agent.learn(updates=8) == 8
    np.testing.assert_equal(loaded._learner.state(), agent._learner.state())


def test_a_run_resumes_bit_for_bit_without_the_users_file(tmp_path):
    file = tmp_path / "reach.csv"
    elevon.evaluate(lambda seen: seen["desired_goal"] - seen["achieved_goal"], Reach, episodes=3, trace=file)
    settings = {"hindsight": 0.8, "n_step": 2, "history": 2, "action_history": 2, "critic_only": ["achieved_goal"]}
    settings |= {"n_envs": 2, "policy_lag": 1, "priority": 0.6, "smoothness": 1, "checkpoint_every": 14}
    settings |= {"data": file, "imitation_updates": 8, "imitation_decay_steps": 60, "actor_warmup_steps": 8}
    train(Reach, "ddpg", steps=90, out=tmp_path / "whole", **settings)
    train(Reach, "ddpg", steps=50, out=tmp_path / "parts", **settings)
    file.unlink()
    resume(tmp_path / "parts", env=Reach, steps=90)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")

    (tmp_path / "parts/checkpoint/replay-000000.safetensors").unlink()
    with pytest.warns(elevon.ElevonWarning, match="goes on without its recorded data"):
        assert resume(tmp_path / "parts", env=Reach, steps=92).steps == 92


@pytest.mark.filterwarnings("ignore:.*The budget ended")
def test_a_sweep_gives_every_run_its_data_and_goes_on_with_no_other(trace, tmp_path):
    options = {"seeds": 1, "steps": 3, "imitation_updates": 0, "eval_every": 0, "out": tmp_path, "progress": False}
    (run,) = elevon.sweep(f"{__file__}:Guess", data=trace, **options).runs
    assert load_config(run.out / "config.toml").random_steps == 0
    assert (run.out / "checkpoint/replay-000000.safetensors").exists()
    assert elevon.sweep(f"{__file__}:Guess", data=trace, **options).runs == [run]
    with pytest.raises(elevon.ElevonError, match="whose runs had other data"):
        elevon.sweep(f"{__file__}:Guess", data=[trace, trace], **options)
    with pytest.raises(elevon.ElevonError, match=r"has no column obs\.1"):
        elevon.sweep("Pendulum-v1", data=trace, **options)


@pytest.mark.parametrize("algorithm", ["ddpg", "ppo"])
def test_minutes_count_the_imitation(trace, algorithm):
    run = train(Guess, algorithm, data=trace, imitation_updates=10**6, minutes=0.005)
    assert 0 < run.updates < 10**5
    assert run.steps == 0
