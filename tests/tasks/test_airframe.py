import numpy as np
import pytest

from elevon.tasks.airframe import HOVER_SPEED, THRUST_PER_SPEED_SQUARED, Airframe
from elevon.tasks.autopilot import steer


@pytest.fixture
def airframe():
    airframe = Airframe("", visible=False)
    airframe.place((0, 0, 100))
    return airframe


def run(airframe, speeds, ticks):
    airframe.thrusts[:] = THRUST_PER_SPEED_SQUARED * np.square(speeds)
    return [airframe.tick() for _ in range(ticks)]


def test_hover_speed_holds_the_weight(airframe):
    assert pytest.approx(403.9, abs=0.05) == HOVER_SPEED
    run(airframe, HOVER_SPEED, 250)
    assert airframe.position == pytest.approx([0, 0, 100], abs=1e-6)


def test_thrust_grows_with_the_square_of_the_speed(airframe):
    run(airframe, 900, 1)
    assert airframe.velocity[2] == pytest.approx(0.02 * (4 * 0.12 * 1.2 * 900**2 * 0.1**4 / 0.958 - 9.81))


def test_free_fall_starts_at_g_and_ends_at_the_speed_where_drag_matches_weight(airframe):
    run(airframe, 0, 1)
    assert airframe.velocity == pytest.approx([0, 0, -9.81 * 0.02])
    run(airframe, 0, 250)
    assert airframe.velocity[2] == pytest.approx(-np.sqrt(0.958 * 9.81 / (0.5 * 1.2 * 0.51**2)), rel=1e-3)


@pytest.mark.parametrize("axis", range(6))
@pytest.mark.parametrize("start", [-3.0, 3.0])
def test_drag_opposes_every_motion(airframe, axis, start):
    airframe.data.qvel[axis] = start
    run(airframe, HOVER_SPEED, 3)
    assert 0.8 < airframe.data.qvel[axis] / start < 0.9999


@pytest.mark.parametrize(
    ("rotor", "signs"), [(0, [1, -1, 1]), (1, [1, 1, -1]), (2, [-1, 1, 1]), (3, [-1, -1, -1])], ids=str
)
def test_a_faster_rotor_lifts_its_corner_and_turns_the_body(airframe, rotor, signs):
    run(airframe, 500 * np.eye(4)[rotor], 1)
    thrust = 0.12 * 1.2 * 500**2 * 0.1**4
    tilt = thrust * 0.4 / np.sqrt(2) / (0.958 * (0.51**2 + 0.235**2) / 12)
    yaw = thrust * 0.016 / (0.958 * 0.51**2 / 6)
    assert airframe.spin == pytest.approx(0.02 * np.multiply(signs, [tilt, tilt, yaw]))


def test_the_ground_holds_the_airframe(airframe):
    airframe.place((0, 0, 0.5))
    touching = run(airframe, 0, 100)
    assert touching[-1] and not touching[0]
    assert airframe.position[2] == pytest.approx(0.235 / 2, abs=0.005)


@pytest.mark.parametrize("angles", [(0, 0, 0), (-1e-4, 1e-4, -1e-4), (0.3, -0.2, 2.5)])
def test_angles_read_back_without_a_jump_at_level_flight(airframe, angles):
    airframe.place((0, 0, 5), angles)
    assert airframe.angles() == pytest.approx(angles)


@pytest.mark.parametrize("wanted", [(1.5, 1.75, 1.5), (-1.5, 0.25, -1.5), (0, 1, 0)])
def test_the_autopilot_reaches_a_velocity_and_faces_forward(airframe, wanted):
    airframe.place((0, 0, 100), (0.2, -0.2, 0.3))
    for _ in range(150):
        steer(airframe, wanted)
        airframe.tick()
    assert airframe.velocity == pytest.approx(wanted, abs=0.15)
    assert airframe.angles()[2] == pytest.approx(0, abs=0.03)
