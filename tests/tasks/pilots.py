"""Scripted pilots that know the true state, and a loop that flies an episode."""

import numpy as np

from elevon.tasks.airframe import GRAVITY, LEVER, MASS, ROLL_INERTIA, ROTORS, THRUST_PER_SPEED_SQUARED

QUADCOPTERS = [f"elevon/Quadcopter{task}-v0" for task in ("Takeoff", "Hover", "Land", "Reach")]
COURSE = "elevon/DroneCourse-v0"


def fly(env, pilot, seed):
    """Every (observation, reward, terminated, truncated, info) of one episode."""
    observation, _ = env.reset(seed=seed)
    steps = []
    while not steps or not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(pilot(observation)))
        observation = steps[-1][0]
    return steps


def success_rate(env, pilot, episodes):
    return np.mean([fly(env, pilot, seed)[-1][4]["is_success"] for seed in range(episodes)])


def rotor_pilot(observation, *, sink=0.0):
    """Flies to `sink` metres below the target, from the default observation alone."""
    offset, velocity, up, spin = observation[:12].reshape(4, 3).astype(float)
    offset = offset - sink * up
    climb = offset @ up
    across = offset - climb * up
    wanted = sum(gap * 12 / (np.sqrt(12 * np.linalg.norm(gap) + 9) + 3) for gap in (across, climb * up))
    acceleration = 5 * (wanted - velocity)
    lift = np.clip(acceleration @ up + GRAVITY, 2.0, 25.0)
    sideways = acceleration - (acceleration @ up) * up
    push = lift * up + sideways * min(1.0, lift / (np.linalg.norm(sideways) + 1e-9))
    torque = ROLL_INERTIA * (130 * np.array([-push[1], push[0]]) / np.linalg.norm(push) - 16 * spin[:2])
    thrusts = [MASS * push[2] / 4 + (y * torque[0] - x * torque[1]) / (4 * LEVER) for x, y, _ in ROTORS]
    return np.sqrt(np.maximum(thrusts, 0) / THRUST_PER_SPEED_SQUARED)


def landing_pilot(observation):
    return rotor_pilot(observation, sink=0.15)


def course_pilot(env):
    """Heads for the next opening of the layout, and slows down until it is lined up."""
    course = env.unwrapped

    def pilot(_):
        position = course.airframe.position
        ahead = [opening for opening in course.layout.openings if opening[1] + 1 > position[1]]
        x, _, z = np.subtract((ahead or course.layout.openings)[0 if ahead else -1], position)
        return np.array([1.2 * x, 1.75 - np.hypot(x, z), 1.2 * z])

    return pilot
