"""An agent inside a control loop: learning in the background or within limits, from sensors that are read anew."""

import threading

import numpy as np
import pytest
from algorithms.harness import column, intercept_batches
from probe_envs import SMALL, UNIT, Drift, drive, networks, small_agent
from runs.records import transitions

import elevon
from elevon.errors import DivergenceError
from elevon.learning.updater import Updater


def test_a_background_agent_acts_and_saves_while_an_update_is_under_way(monkeypatch, tmp_path):
    began, may_end, start = threading.Event(), threading.Event(), Updater.start

    def slow(updater, *arguments, **options):
        began.set()
        assert may_end.wait(60)
        return start(updater, *arguments, **options)

    with small_agent("ddpg", background=True) as agent:
        first = agent.act([0.5], explore=False)
        monkeypatch.setattr(Updater, "start", slow)
        drive(agent, Drift(), 250)
        assert began.wait(60)
        drive(agent, Drift(), 400)
        assert (agent.updates, agent.act([0.5], explore=False)) == (0, first)
        may_end.set()
        agent.save(tmp_path / "agent")
        agent.learn()
        assert agent.updates == 450
        assert agent.act([0.5], explore=False) == agent.policy([0.5]) != first
    loaded = elevon.Agent.load(tmp_path / "agent")
    assert loaded.steps == 650 and loaded.updates == networks(loaded)["moments"]["critic"]["steps"] > 0
    assert loaded.learn() == 450 - networks(elevon.Agent.load(tmp_path / "agent"))["moments"]["critic"]["steps"]
    assert "elevon-learner" not in str(threading.enumerate())


def test_a_background_agent_has_compiled_before_its_first_step(compilations):
    with small_agent("td3", background=True) as agent:
        compiled = len(compilations)
        drive(agent, Drift(), 250)
        agent.learn()
    assert (agent.updates, len(compilations)) == (50, compiled)


@pytest.mark.filterwarnings("error")
def test_it_compiles_with_no_statistics_yet_and_no_warning():
    with elevon.Agent(UNIT, UNIT, background=True, progress=False) as agent:
        assert agent.steps == 0


def test_an_error_in_the_background_reaches_the_next_call():
    agent = small_agent("ddpg", hidden=8, actor_lr=1, critic_lr=1, background=True)
    drive(agent, Drift(), 250)
    agent._runner._thread.submit(int).result()
    with pytest.raises(DivergenceError):
        agent.act([0])
    with pytest.raises(DivergenceError):
        agent.close()


def test_ppo_cannot_learn_in_the_background():
    with pytest.raises(elevon.ElevonError, match="background is for DDPG and SAC"):
        small_agent("ppo", background=True)


def test_learning_stops_after_the_block_that_reaches_a_limit():
    agent = small_agent("ddpg")
    drive(agent, Drift(), 450, learn=False)
    limits = {"updates": 0}, {"seconds": 0}, {"updates": 60}, {"seconds": 1e-4}, {"seconds": 600}
    assert [agent.learn(**limit) for limit in limits] == [0, 0, 100, 50, 100]
    with pytest.raises(elevon.ElevonError, match="seconds must be"):
        agent.learn(seconds="soon")


def read_anew(agent, steps):
    """Each observation is a little later than the next_observation before it."""
    for step in range(steps):
        agent.observe([step + 0.25], agent.act([step + 0.25]), 0, [step + 1], False, step % 50 == 49)


@pytest.mark.filterwarnings("error")
def test_only_the_caller_ends_an_episode(monkeypatch, tmp_path):
    blocks = intercept_batches(monkeypatch)
    elevon.Agent(UNIT, UNIT, SMALL["ddpg"], n_step=3, history=2).save(tmp_path / "agent")
    read_anew(elevon.Agent.load(tmp_path / "agent"), 250)
    obs = column(blocks, "obs")
    end = np.minimum(obs + 3, obs // 50 * 50 + 50)
    np.testing.assert_array_equal(column(blocks, "next_obs"), end)
    np.testing.assert_array_equal(blocks[0].obs["obs"][:, :, 0].ravel(), np.maximum(obs - 1, obs // 50 * 50 + 0.25))


@pytest.mark.parametrize("has_acted", [False, True])
def test_a_step_that_was_refused_or_never_passed_is_not_stored_as_part_of_another(has_acted):
    agent = small_agent("ddpg")
    agent.observe([0], [0], 0, [1], False, False)
    if has_acted:
        agent.act([1.25])
        agent.act([2.25])
    else:
        with pytest.raises(elevon.ElevonError):
            agent.observe([1.25], [0], 0, [np.nan], False, False)
    agent.observe([2.25], [0], 0, [3], False, False)
    assert [(step[0], step[2]) for step in transitions(agent)] == [(0, 1), (2.25, 3)]


def test_acting_alone_in_the_middle_of_an_episode_moves_the_history_on():
    agent = small_agent("ddpg", history=3)
    policy = agent.policy
    agent.observe([0.1], policy([0.1]), 0, [0.2], False, False)
    for x in (0.25, 0.5, -0.9, 0.3):
        assert agent.act([x], explore=False) == policy([x])
