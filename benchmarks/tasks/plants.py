"""Three plants with dead time, sensor noise, a random load and a moving set-point, each beside a tuned controller.

    elevon train benchmarks/tasks/plants.py:motor

A plant's observation is all that its classical controller reads, the error's integral included, so that the two sides
know the same. The reward counts the true tracking error alone.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

Controller = Callable[[np.ndarray], Any]


class Plant(gymnasium.Env):
    """The observation begins with the measured error and its integral, which rests while the actuator is at a limit."""

    period: float  # seconds
    delay: int  # steps
    steps: int  # of an episode
    limits: tuple[float, float]  # of the actuator
    goals: tuple[float, float]
    loads: tuple[float, float]
    hold: tuple[int, int]  # steps for which a set-point or a load lasts
    noise: tuple[float, ...]  # the spread of each sensor
    observed: int
    design: tuple[float, ...]  # a textbook's gains on the observation
    gains: tuple[float, ...]  # the tuned ones

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.observed,))
        self.action_space = gymnasium.spaces.Box(*self.limits, (1,))

    def start(self) -> None:
        raise NotImplementedError

    def advance(self, command: float, load: float) -> None:
        raise NotImplementedError

    def outputs(self) -> tuple[float, ...]:
        """What the sensors measure, the controlled value first."""
        raise NotImplementedError

    def signals(self, measured: list[float], goal: float) -> list[float]:
        """The observation after the error and its integral."""
        return measured[1:]

    def outcome(self, error: float) -> tuple[float, bool]:
        return -abs(error), False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.draw_schedule()
        self._pending = deque([0.0] * self.delay)
        self._integral = 0.0
        self.start()
        return self._observe(integrate=False), {}

    def draw_schedule(self) -> None:
        """The set-points, loads and sensor noise of the next `steps` steps."""
        self._goals = self._steps_within(self.goals)
        self._loads = self._steps_within(self.loads)
        self._noise = self.np_random.normal(0, self.noise, (self.steps + 1, len(self.noise))).tolist()
        self._time = 0

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        low, high = self.limits
        command = min(max(float(action[0]), low), high)
        self._pending.append(command)
        self.advance(self._pending.popleft(), self._loads[self._time])
        reward, fallen = self.outcome(self._goals[self._time] - self.outputs()[0])
        self._time += 1
        margin = 0.01 * (high - low)
        return self._observe(low + margin < command < high - margin), reward, fallen, self._time == self.steps, {}

    def _observe(self, integrate: bool) -> np.ndarray:
        measured = [value + noise for value, noise in zip(self.outputs(), self._noise[self._time], strict=True)]
        goal = self._goals[self._time]
        error = goal - measured[0]
        self._integral += integrate * error * self.period
        return np.array([error, self._integral, *self.signals(measured, goal)], np.float32)

    def _steps_within(self, bounds: tuple[float, float]) -> list[float]:
        count = self.steps // self.hold[0] + 1
        return self.np_random.uniform(*bounds, count).repeat(self.np_random.integers(*self.hold, count)).tolist()


class Motor(Plant):
    """Fast: the angle of a 12 V geared motor with dry friction, at 50 Hz. It observes its speed. PID."""

    period, delay, steps, hold = 0.02, 2, 250, (50, 100)
    limits, goals, loads = (-12.0, 12.0), (-1.5, 1.5), (-3.0, 3.0)  # V, rad, and the volts that would hold the load
    noise, observed = (0.01, 0.2), 3
    design, gains = (12.0, 10.0, -0.9), (27.3, 115.0, -2.16)

    LAG, SPEED_PER_VOLT, FRICTION_VOLTS = 0.15, 1.5, 0.5

    def start(self) -> None:
        self.angle = self.speed = 0.0

    def advance(self, command: float, load: float) -> None:
        for _ in range(4):
            volts = command - load - self.FRICTION_VOLTS * math.tanh(self.speed / 0.1)
            self.speed += (self.SPEED_PER_VOLT * volts - self.speed) / self.LAG * self.period / 4
            self.angle += self.speed * self.period / 4

    def outputs(self) -> tuple[float, ...]:
        return self.angle, self.speed


class Heater(Plant):
    """Slow: 5 litres of water, a 3 kW element and a cold inflow, every 5 s.

    It observes the temperature's filtered slope and the set-point's rise over the inflow. PID with feed-forward.
    """

    period, delay, steps, hold = 5.0, 4, 400, (100, 200)
    limits, goals, loads = (0.0, 3.0), (35.0, 50.0), (0.005, 0.012)  # kW, degrees Celsius, and kg/s of inflow
    noise, observed = (0.1,), 4
    design, gains = (0.25, 0.0006, -4.0, 0.035), (0.656, 0.00536, -14.8, 0.014)

    MASS, HEAT_CAPACITY, ELEMENT_LAG, INFLOW, SLOPE_LAG = 5.0, 4.19, 30.0, 15.0, 20.0

    def start(self) -> None:
        self.temperature = self._filtered = self.np_random.uniform(*self.goals)
        self.power = 0.0

    def advance(self, command: float, load: float) -> None:
        self.power += (command - self.power) * -math.expm1(-self.period / self.ELEMENT_LAG)
        warming = self.power / self.HEAT_CAPACITY - load * (self.temperature - self.INFLOW)
        self.temperature += warming / self.MASS * self.period

    def outputs(self) -> tuple[float, ...]:
        return (self.temperature,)

    def signals(self, measured: list[float], goal: float) -> list[float]:
        slope = (measured[0] - self._filtered) / self.SLOPE_LAG
        self._filtered += slope * self.period
        return [slope, goal - self.INFLOW]


class Cart(Plant):
    """Unstable: the place of a cart that balances a pole, pushed by a side force, at 50 Hz.

    It observes its speed, and the pole's angle and rate. LQR with integral action. A step earns 1 less the error in
    metres, or nothing, and a fall ends the episode.
    """

    period, delay, steps, hold = 0.02, 2, 500, (125, 250)
    limits, goals, loads = (-15.0, 15.0), (-0.5, 0.5), (-1.5, 1.5)  # N, m, N
    noise, observed = (0.002, 0.02, 0.002, 0.02), 5
    design = (-8.3, -3.0, 7.3, 46.3, 10.2)  # LQR, weighing place 25, its integral 9, angle 25 and force 1
    gains = (-35.4, -0.463, 26.9, 104.0, 26.2)

    CART_MASS, POLE_MASS, LENGTH, GRAVITY, FALLEN = 1.0, 0.1, 0.5, 9.81, 0.6  # a point mass on a light rod

    def start(self) -> None:
        self.place = self.speed = self.rate = 0.0
        self.angle = self.np_random.uniform(-0.05, 0.05)

    def advance(self, command: float, load: float) -> None:
        tick = self.period / 2
        for _ in range(2):
            sin, cos = math.sin(self.angle), math.cos(self.angle)
            force = command + load + self.POLE_MASS * sin * (self.LENGTH * self.rate**2 - self.GRAVITY * cos)
            acceleration = force / (self.CART_MASS + self.POLE_MASS * sin**2)
            self.rate += (self.GRAVITY * sin - acceleration * cos) / self.LENGTH * tick
            self.speed += acceleration * tick
            self.angle += self.rate * tick
            self.place += self.speed * tick

    def outputs(self) -> tuple[float, ...]:
        return self.place, self.speed, self.angle, self.rate

    def outcome(self, error: float) -> tuple[float, bool]:
        return max(1 - abs(error), 0), abs(self.angle) > self.FALLEN


PLANTS: dict[str, type[Plant]] = {"motor": Motor, "heater": Heater, "cart": Cart}


def make(name: str) -> gymnasium.Env:
    plant = PLANTS[name]
    return gymnasium.make(gymnasium.envs.registration.EnvSpec(name, plant, max_episode_steps=plant.steps))


def motor() -> gymnasium.Env:
    return make("motor")


def heater() -> gymnasium.Env:
    return make("heater")


def cart() -> gymnasium.Env:
    return make("cart")


def controller(name: str, gains: Iterable[float] | None = None) -> Controller:
    """A plant's tuned controller, as a function of the observation."""
    plant = PLANTS[name]
    row, (low, high) = np.array(plant.gains if gains is None else gains), plant.limits
    return lambda obs: np.array([min(max(row @ obs, low), high)], np.float32)


class Score(NamedTuple):
    mean_return: float
    action_change: float  # its mean size from one step to the next, in the actuator's units


def score(name: str, act: Controller, seeds: Iterable[int] = range(50)) -> Score:
    plant, returns, changes = PLANTS[name](), [], []
    for seed in seeds:
        (obs, _), total, actions, over = plant.reset(seed=seed), 0.0, [], False
        if hasattr(act, "reset"):  # a policy with a history
            act.reset()
        while not over:
            actions.append(act(obs))
            obs, reward, fallen, out_of_time, _ = plant.step(actions[-1])
            total, over = total + reward, fallen or out_of_time
        returns.append(total)
        changes.append(np.abs(np.diff(np.ravel(actions))))
    return Score(float(np.mean(returns)), float(np.concatenate(changes).mean()))
