import gymnasium
import numpy as np
import pytest
from tasks.pilots import QUADCOPTERS, fly, landing_pilot, rotor_pilot, success_rate

from elevon.tasks.airframe import HOVER_SPEED
from elevon.tasks.quadcopter import flight_reward

TAKEOFF, HOVER, LAND, REACH = QUADCOPTERS
HOLD = np.full(4, HOVER_SPEED)


def placed(env_id, position, *, angles=(0, 0, 0), velocity=(0, 0, 0)):
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    env.unwrapped.airframe.place(position, angles)
    env.unwrapped.airframe.velocity[:] = velocity
    return env


def pilot_for(env_id):
    return landing_pilot if env_id == LAND else rotor_pilot


@pytest.mark.parametrize("env_id", QUADCOPTERS)
def test_a_scripted_pilot_succeeds_and_holding_hover_speed_does_not(env_id):
    env = gymnasium.make(env_id)
    assert success_rate(env, pilot_for(env_id), 20) == 1
    assert success_rate(env, lambda _: HOLD, 50) < 0.1


def test_an_episode_is_truncated_after_five_seconds():
    env = gymnasium.make(HOVER)
    assert fly(env, rotor_pilot, 0)[-1][2:4] == (False, True)
    assert env.unwrapped.airframe.data.time == pytest.approx(5.04)


@pytest.mark.parametrize("env_id", QUADCOPTERS)
def test_starts_and_targets_fill_their_ranges(env_id):
    env = gymnasium.make(env_id).unwrapped
    draws = []
    for seed in range(300):
        env.reset(seed=seed)
        draws.append([*env.airframe.position, *np.degrees(env.airframe.angles()), *env.target])
    centre, spread = np.array([0, 0, 10, 0, 0, 0, 0, 0, 10.0]), np.array([2, 2, 2, 20, 20, 20, 0, 0, 0.0])
    if env_id == TAKEOFF:
        centre[2], spread[2:5] = 0.1175, 0
    elif env_id == LAND:
        centre[8] = 0.1175
    elif env_id == REACH:
        spread[6:] = 5
    for reach in (np.max(draws, axis=0) - centre, centre - np.min(draws, axis=0)):
        assert np.all(reach <= spread + 1e-9) and np.all(reach >= 0.9 * spread - 1e-9)


def test_the_observation_is_in_the_body_frame():
    env = placed(HOVER, (-1, 0, 8), angles=(0, 0, np.pi / 2), velocity=(0.1, 0, 0))
    expected = [0, -1, 2, 0, -0.1, 0, 0, 0, 1, 0, 0, 0, 8]
    assert env.step(HOLD)[0] == pytest.approx(expected, abs=0.01)


def test_pose_history_holds_the_three_ticks_of_a_step():
    env = gymnasium.make(REACH, pose_history=True).unwrapped
    first = env.reset(seed=0)[0].reshape(3, 6)
    assert first == pytest.approx(np.tile([*(env.airframe.position - env.target), *env.airframe.angles()], (3, 1)))
    poses = env.step(np.zeros(4))[0].reshape(3, 6)
    assert first[:, 2] - poses[:, 2] == pytest.approx(9.81 * 0.02**2 * np.array([1, 3, 6]), rel=0.01)


def test_every_living_step_pays_and_rest_on_the_target_pays_most():
    rng = np.random.default_rng(0)
    assert flight_reward([0, 0, 0], [0, 0, 0], [0, 0, 0]) == pytest.approx(1)
    for scale in (0.01, 1, 100):
        for _ in range(200):
            offset, velocity, spin = (scale * rng.normal(size=(3, 3))).tolist()
            assert 0.05 <= flight_reward(offset, velocity, spin) < 1


@pytest.mark.parametrize("env_id", QUADCOPTERS)
@pytest.mark.parametrize("after", [0, 10, 40, 70])
def test_crashing_never_pays(env_id, after):
    env, pilot = gymnasium.make(env_id), pilot_for(env_id)
    script = iter(range(1000))
    crash = fly(env, lambda observation: pilot(observation) if next(script) < after else [900, 900, 0, 0], 0)
    flight = fly(env, pilot, 0)
    assert crash[-1][1:] == (0, True, False, {"is_success": False})
    assert min(step[1] for step in crash[:-1] + flight) > 0
    for gamma in (0.99, 1):
        crashed, flown = (sum(gamma**t * step[1] for t, step in enumerate(steps)) for steps in (crash, flight))
        assert crashed < flown


def test_sitting_on_the_ground_pays_more_than_a_crash_but_less_than_any_hop():
    env = gymnasium.make(TAKEOFF)
    sitting = [step[1] for step in fly(env, lambda _: np.zeros(4), 0)]
    env.reset(seed=0)
    assert len(sitting) == 84 and min(sitting) > 0
    assert sum(sitting) < env.step(1.5 * HOLD)[1]


def test_straying_too_far_ends_the_episode():
    assert not placed(HOVER, (19.9, 0, 10)).step(HOLD)[2]
    assert placed(HOVER, (20.1, 0, 10)).step(HOLD)[2]


def test_success_takes_a_whole_second_and_is_lost_at_once():
    env = placed(HOVER, (0.45, 0, 10))
    assert [env.step(HOLD)[4]["is_success"] for _ in range(17)] == [False] * 16 + [True]
    env.unwrapped.airframe.velocity[1] = 0.55
    assert not env.step(HOLD)[4]["is_success"]
    env = placed(HOVER, (0.55, 0, 10))
    assert not any(env.step(HOLD)[4]["is_success"] for _ in range(30))


@pytest.mark.parametrize(("speed", "tilt", "crashes"), [(0.9, 0, False), (1.1, 0, True), (0.3, 25, True)])
def test_a_touchdown_must_be_soft_and_upright(speed, tilt, crashes):
    env = placed(LAND, (0, 0, 0.25 if tilt else 0.14), angles=(np.radians(tilt), 0, 0), velocity=(0, 0, -speed))
    for step in range(30):
        _, _, terminated, _, info = env.step(HOLD if step < 2 else HOLD / 2)
        if terminated:
            break
    assert (terminated, info["is_success"]) == (crashes, not crashes)


def test_hovering_just_above_the_ground_is_no_landing_and_pays_less():
    above, down = placed(LAND, (0, 0, 0.13)), placed(LAND, (0, 0, 0.1175))
    for _ in range(20):
        hovering, landed = above.step(HOLD), down.step(HOLD / 2)
    assert landed[4]["is_success"] and not hovering[4]["is_success"]
    assert landed[1] > hovering[1] + 0.15
