"""Policies whose weights and statistics are far from their initial values, and what JAX makes of the same networks."""

from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np
from gymnasium import spaces

import elevon
from elevon.algorithms.backend import JAX
from elevon.envs.source import Source
from elevon.exporters.agreement import largest_difference
from elevon.exporters.runners import CRunner, OnnxRunner
from elevon.spaces.observations import as_batch, split

STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion")
SANITISED = (*STRICT, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")

ACTIONS = spaces.Box(np.float32([-1, 0, 300, 7]), np.float32([1, 0.01, 500, 7]))
NESTED = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(-5, 5, (2, 3)), spaces.Discrete(4, start=-1), spaces.MultiBinary(3)]),
    cameras=spaces.Dict(depth=spaces.Box(0, 10, (13, 14)), front=spaces.Box(0, 255, (3, 11, 9), np.uint8)),
    gears=spaces.MultiDiscrete([[2, 3], [4, 2]]),
    level=spaces.Box(1000, 1010, ()),
)


class Case(NamedTuple):
    agent: elevon.Agent
    episodes: list[list]  # of raw observations


def sampled_case(observation_space, action_space=ACTIONS, preset="ddpg", lengths=(7, 1, 5), **settings):
    observation_space.seed(0)
    episodes = [[observation_space.sample() for _ in range(length)] for length in lengths]
    small = {"hidden": (37, 8)} | ({} if preset == "ppo" else {"buffer_size": 200})
    agent = elevon.Agent(observation_space, action_space, preset, **small | settings)
    return _disturbed(agent, episodes)


def preset_case(preset, steps):
    """Real episodes, under random actions, of an env that suits the preset."""
    config = elevon.preset(preset, n_envs=1)
    env = "elevon/QuadcopterHover-v0" if "quadcopter" in preset else "Pendulum-v1"
    env = "elevon/DroneCourse-v0" if "depth" in preset or "drone" in preset else env
    env = "elevon/Multirotor-v0" if preset == "flight" else env
    with closing(Source(env, config.env, config.observation).open()) as pool:
        described, episodes, over = pool.description, [], True
        described.action_space.seed(0)
        for step in range(steps):
            if over:
                episodes.append([pool.reset({0: step})[0]])
                over = False
            else:
                steps = pool.step(described.action_space.sample()[None])
                episodes[-1].append(steps.observations[0])
                over = bool(steps.ended)
    small = {} if isinstance(config.algorithm, elevon.PPO) else {"buffer_size": 10_000}
    return _disturbed(elevon.Agent(described.observation_space, described.action_space, preset, **small), episodes)


def _disturbed(agent, episodes):
    learner, generator = agent._learner, np.random.default_rng(0)
    for observation in (observation for episode in episodes for observation in episode):
        frame = split(learner.spec.leaves, observation)
        for kept in learner.spec.carried:
            frame[kept.name] = np.float32(generator.uniform(-1, 1, kept.shape))
        learner.memory.inputs.add(as_batch(frame))
    state = learner.state() | {"scaling": learner.memory.inputs.weights()}
    for weights in (state["networks"]["online"], state["networks"]["target"]):
        for key, value in weights.items():
            if value.ndim > 1:
                new = generator.normal(size=value.shape) / np.sqrt(value.size / value.shape[-1])
            elif key.endswith((".variance", ".gain")):
                new = generator.uniform(0.5, 1.5, value.shape)
            else:
                new = generator.normal(size=value.shape) / 5
            weights[key] = new.astype(np.float32)
    learner.load_state(state)
    return Case(agent, episodes)


def jax_actions(case):
    """From the network that is trained, with batch norm unfolded and each history put together here."""
    learner = case.agent._learner
    spec, algorithm, weights = learner.spec, learner.algorithm, dict(learner.policy_weights())
    network = jax.jit(lambda weights, inputs: algorithm.acting_network()(JAX, weights, inputs))
    on_device, unit = jax.device_put(weights), []
    for episode in case.episodes:
        frames, last = [], np.zeros(spec.carried[0].shape if spec.carried else (0, spec.bounds.size), np.float32)
        for step, observation in enumerate(episode):
            frames.append(split(spec.leaves, observation) | {leaf.name: last for leaf in spec.carried})
            window = [frames[max(step - back, 0)] for back in reversed(range(spec.history))]
            inputs = {name: np.array([[frame[name] for frame in window]]) for name in frames[0]}
            output = np.asarray(network(on_device, inputs))
            unit.append(algorithm.explore(weights, output, np.zeros(1, np.float32))[0].clip(-1, 1))
            last = np.float32([*last, unit[-1]])[1:]
    unit = np.array(unit)
    assert np.ptp(unit, axis=0).max() > 0.01, "actions that hardly move would agree with anything"
    return spec.bounds.low + (unit + 1.0) / 2 * (spec.bounds.high - spec.bounds.low)


def actions_of(policy, episodes):
    actions = []
    for episode in episodes:
        policy.reset()
        actions += [policy(observation) for observation in episode]
    return np.array(actions)


def actions_from(target, case, folder, flags=SANITISED, stem="policy"):
    """`target` is numpy, onnx or c."""
    policy = case.agent.policy
    if target == "numpy":
        return actions_of(policy, case.episodes)
    path = elevon.export(policy, folder / f"{stem}.{target}", check=False).files[0]
    with CRunner(policy, path, flags) if target == "c" else OnnxRunner(policy, path) as runner:
        return actions_of(runner, case.episodes)


def difference(case, actions, expected):
    return largest_difference(case.agent.policy.spec.bounds, actions, expected)
