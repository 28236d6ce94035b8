"""Four plain tasks, and other ways to write each that leave its best behaviour as it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import Continuous_MountainCarEnv, PendulumEnv
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward

from benchmarks.tasks.plants import Motor


class Rewriting(NamedTuple):
    constant_inputs: int = 0
    noise_inputs: int = 0
    reward_scale: float = 1
    reward_offset: float = 0
    rate: int = 1  # steps in the time of a plain one
    has_time_limit: bool = True
    n_envs: int = 1

    @property
    def as_scored(self) -> "Rewriting":
        """With the plain task's returns."""
        return self._replace(reward_scale=1, reward_offset=0, has_time_limit=True)


REWRITINGS = {
    "4-constants": Rewriting(constant_inputs=4),
    "20-constants": Rewriting(constant_inputs=20),
    "4-noises": Rewriting(noise_inputs=4),
    "times-1000": Rewriting(reward_scale=1000),
    "times-0.001": Rewriting(reward_scale=0.001),
    "plus-10": Rewriting(reward_offset=10),
    "plus-1000": Rewriting(reward_offset=1000),
    "five-times-the-rate": Rewriting(rate=5),
    "no-time-limit": Rewriting(has_time_limit=False),
    "16-envs": Rewriting(n_envs=16),
}


class MountainCar(Continuous_MountainCarEnv):
    """Gymnasium's, whose equations have no time step, at any rate."""

    def __init__(self, rate: int) -> None:
        super().__init__()
        self.dt = 1 / rate

    def step(self, action):
        position, velocity = map(float, self.state)
        force = min(max(float(action[0]), self.min_action), self.max_action)
        velocity += self.dt * (force * self.power - 0.0025 * math.cos(3 * position))
        velocity = min(max(velocity, -self.max_speed), self.max_speed)
        position = min(max(position + self.dt * velocity, self.min_position), self.max_position)
        if position == self.min_position:
            velocity = max(velocity, 0)
        arrived = position >= self.goal_position and velocity >= self.goal_velocity
        self.state = np.float32([position, velocity])
        return self.state, (100 if arrived else 0) - 0.1 * self.dt * force**2, arrived, False, {}


class EndlessMotor(Motor):
    """Its dead time and its set-points last as many seconds at any rate."""

    def __init__(self, rate: int) -> None:
        super().__init__()
        self.period /= rate
        self.delay *= rate
        self.steps *= rate
        self.hold = tuple(rate * steps for steps in self.hold)

    def step(self, action):
        observation, reward, terminated, has_run_out, info = super().step(action)
        if has_run_out:
            self.draw_schedule()
        return observation, reward, terminated, False, info


def pendulum(rate: int) -> gymnasium.Env:
    env = PendulumEnv()
    env.dt /= rate
    return _paid_by_time(env, rate)


def motor(rate: int) -> gymnasium.Env:
    return _paid_by_time(EndlessMotor(rate), rate)


def hover(rate: int) -> gymnasium.Env:
    env = gymnasium.make("elevon:elevon/QuadcopterHover-v0").unwrapped
    env.airframe.model.opt.timestep /= rate
    return _paid_by_time(env, rate)


def _paid_by_time(env: gymnasium.Env, rate: int) -> gymnasium.Env:
    return TransformReward(env, lambda reward: reward / rate)


class Task(NamedTuple):
    at_rate: Callable[[int], gymnasium.Env]  # with no time limit, and about the same returns at any rate
    episode_steps: int
    terminates: bool

    def allows(self, rewriting: Rewriting) -> bool:
        """Where episodes end by themselves, an offset changes what is best, and they need no time limit."""
        return not self.terminates or (rewriting.has_time_limit and not rewriting.reward_offset)


TASKS = {
    "pendulum": Task(pendulum, 200, terminates=False),
    "mountain-car": Task(MountainCar, 999, terminates=True),
    "motor": Task(motor, Motor.steps, terminates=False),
    "hover": Task(hover, 84, terminates=True),
}


def make(task: Task, rewriting: Rewriting) -> gymnasium.Env:
    env = task.at_rate(rewriting.rate)
    if rewriting.constant_inputs or rewriting.noise_inputs:
        env = _with_more_inputs(env, rewriting.constant_inputs, rewriting.noise_inputs)
    env = TransformReward(env, lambda reward: rewriting.reward_scale * reward + rewriting.reward_offset)
    return TimeLimit(env, task.episode_steps * rewriting.rate) if rewriting.has_time_limit else env


def _with_more_inputs(env: gymnasium.Env, constants: int, noises: int) -> gymnasium.Env:
    def extended(observation: np.ndarray) -> np.ndarray:
        noise = env.np_random.uniform(-1, 1, noises)
        return np.concatenate([observation, np.zeros(constants), noise], dtype=np.float32)

    reach = np.ones(constants + noises, np.float32)
    space = gymnasium.spaces.Box(
        np.concatenate([env.observation_space.low, -reach]), np.concatenate([env.observation_space.high, reach])
    )
    return TransformObservation(env, extended, space)
