"""Inputs that are constant, nearly so, far from zero or once wild."""

import numpy as np
import pytest
from exporters.cases import STRICT, Case, actions_from
from exporters.needs import TARGETS
from exporters.test_safe_action import EXPORTS, start_episode
from gymnasium import spaces
from probe_envs import UNIT, Aim, Drift, small_agent, train

import elevon
from elevon import storage
from elevon.storage.upgrades import constant_inputs

KINDS = ("constant", "jittering", "offset", "once wild")
STEPS = 300


class Drawn:
    """Eight values, two of each kind, in a drawn order and with drawn sizes."""

    def __init__(self, seed, kinds):
        self.random = np.random.default_rng(seed)
        self.kinds = self.random.permutation(np.resize(kinds, 8))
        self.centre = self.random.choice([-1, 1], 8) * 10 ** self.random.uniform(-2, 2, 8)
        self.wild_step = self.random.choice([0, 50])
        self.space = [
            spaces.Box(-np.inf, np.inf, (8,)),
            spaces.Box(-np.inf, np.inf, (2, 4)),
            spaces.Dict(a=spaces.Box(-np.inf, np.inf, (7,)), b=spaces.Box(-np.inf, np.inf, ())),
        ][seed % 3]

    def values(self, step=None):
        spread = np.select([self.kinds == kind for kind in KINDS], [0, 1e-7, 1e-4, 1])
        values = self.centre * (1 + spread * self.random.normal(size=8))
        if step == self.wild_step:
            values[self.kinds == "once wild"] = 1e9
        return values

    def observation(self, values):
        return spaces.unflatten(self.space, np.float32(values))

    def trained(self, algorithm, **settings):
        agent = small_agent(algorithm, self.space, UNIT, safe_action=0.25, **settings)
        observation = self.observation(self.values(0))
        for step in range(1, STEPS + 1):
            action, following = agent.act(observation), self.observation(self.values(step))
            agent.observe(observation, action, -abs(action[0]), following, False, False)
            observation = following
        assert agent.updates
        return agent


@pytest.fixture(
    scope="module", params=[(0, "ddpg", True), (1, "ddpg", False), (2, "ppo", True), (5, "ppo", False)], ids=str
)
def trained(request):
    seed, algorithm, scaled = request.param
    drawn = Drawn(seed, KINDS if scaled else KINDS[:3])
    return drawn, drawn.trained(algorithm, scale_inputs=scaled)


@pytest.mark.parametrize("target", TARGETS)
def test_moving_a_constant_moves_no_action_while_every_other_input_does(trained, target, tmp_path):
    drawn, agent = trained
    values = drawn.values()
    moved = [values * (1 + 0.01 * (np.arange(8) == index)) for index in range(8)]
    case = Case(agent, [[drawn.observation(each)] for each in (values, *moved)])
    first, *others = actions_from(target, case, tmp_path, STRICT)
    assert [action != first for action in others] == [kind in KINDS[2:] for kind in drawn.kinds]


@pytest.mark.parametrize("target", EXPORTS[:2])
def test_a_nan_or_an_infinity_in_any_place_gives_the_safe_action_and_says_so(trained, target, tmp_path):
    drawn, agent = trained
    act, values = start_episode(agent.policy, target, tmp_path), drawn.values()
    for place in range(8):
        for fault in (np.nan, np.inf, -np.inf):
            assert act(np.where(np.arange(8) == place, fault, values)) == ([0.25], False)
    assert act(values) == (pytest.approx(agent.policy(drawn.observation(values)), abs=1e-4), True)


def test_a_policy_that_holds_constants_acts_as_its_networks_do_and_is_a_start(trained):
    drawn, agent = trained
    observation = drawn.observation(drawn.values())
    assert agent.policy(observation) == pytest.approx(agent.act(observation, explore=False), abs=1e-4)
    tuned = elevon.Agent(drawn.space, UNIT, start_from=agent.policy)
    moved = drawn.observation(1.01 * drawn.values())
    assert tuned.policy(moved) == agent.policy(moved)


def test_auto_learns_in_spite_of_one_wild_reading():
    class Glitch(Aim):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation + 1e9 * (len(self.actions) == 50), *rest

    run = elevon.train(Glitch(), steps=3000, eval_every=0, progress=False)
    assert [run.policy([sign])[0] for sign in (-1, 1)] == pytest.approx([-0.5, 0.5], abs=0.12)


def test_unscaled_inputs_are_learnt_from_in_spite_of_one_wild_reading():
    class Glitch(Drift):
        steps = 0

        def step(self, action):
            observation, *rest = super().step(action)
            self.steps += 1
            return observation + 1e9 * (self.steps == 53), *rest

    run = train(Glitch(), "ddpg", 3000)
    assert [run.policy([place])[0] for place in (-1, 1)] == pytest.approx([1, -1], abs=0.05)


def test_what_version_2_stored_loses_the_fault(tmp_path):
    drawn = Drawn(0, KINDS[:3])
    frames = np.float32([drawn.values() for _ in range(STEPS)]).astype(np.float64)
    mean, mean_square = frames.mean(axis=0), np.square(frames).mean(axis=0)
    scale = np.float32((np.maximum(mean_square - mean**2, 0) + 1e-10 * mean_square + 1e-12) ** -0.5)
    scaling = {"scaling.0.mean": np.float32(mean), "scaling.0.scale": scale}
    inputs = {"count": STEPS, "sums": {"scaling.0": STEPS * np.array([mean, mean_square, np.ones(8)])}}
    expected = scale * (drawn.kinds == "offset")

    agent = small_agent("ddpg", drawn.space, scale_inputs=True)
    agent.policy.save(tmp_path / "policy")
    tree = storage.load(tmp_path / "policy", "policy")
    tree["weights"] |= scaling
    constant_inputs.policy(tree)
    assert tree["weights"]["scaling.0.scale"].tolist() == expected.tolist()

    agent.save(tmp_path / "agent")
    tree = storage.load(tmp_path / "agent", "agent")
    tree["learner"] |= {"scaling": scaling, "inputs": inputs}
    constant_inputs.learner(tree)
    storage.save(tmp_path / "agent", "agent", tree)
    upgraded = elevon.Agent.load(tmp_path / "agent")
    assert upgraded.policy.weights["scaling.0.scale"].tolist() == expected.tolist()
    assert upgraded._learner.memory.inputs.weights()["scaling.0.scale"] == pytest.approx(expected, rel=0.01)
