"""A velocity controller for the airframe. It runs at every tick, so it works on plain floats, not arrays."""

import math
from collections.abc import Sequence

from elevon.tasks.airframe import GRAVITY, LEVER, MASS, ROLL_INERTIA, YAW_INERTIA, YAW_TORQUE_PER_THRUST, Airframe

VELOCITY_GAIN = 4.0
MAX_ACCELERATION = 7.0
TILT_GAIN, TILT_DAMPING = 220.0, 22.0
YAW_GAIN, YAW_DAMPING = 4.0, 3.0


def steer(airframe: Airframe, wanted: Sequence[float]) -> None:
    """Set the rotors' thrusts for one tick, to reach the world-frame velocity `wanted` with the nose along +y."""
    w, x, y, z = airframe.orientation.tolist()
    vx, vy, vz = airframe.velocity.tolist()
    spin_x, spin_y, spin_z = airframe.spin.tolist()

    ax, ay, az = wanted[0] - vx, wanted[1] - vy, wanted[2] - vz
    gain = MAX_ACCELERATION / max(math.hypot(ax, ay, az), MAX_ACCELERATION / VELOCITY_GAIN)
    ax, ay, az = gain * ax, gain * ay, gain * az + GRAVITY

    # The acceleration that the rotors must give, turned into the body's frame.
    tx, ty, tz = 2 * (z * ay - y * az), 2 * (x * az - z * ax), 2 * (y * ax - x * ay)
    right, front, up = ax + w * tx + z * ty - y * tz, ay + w * ty + x * tz - z * tx, az + w * tz + y * tx - x * ty
    lean = TILT_GAIN / math.hypot(ax, ay, az)

    lift = MASS / 4 * up
    about_x = ROLL_INERTIA / (4 * LEVER) * (-lean * front - TILT_DAMPING * spin_x)
    about_y = ROLL_INERTIA / (4 * LEVER) * (lean * right - TILT_DAMPING * spin_y)
    about_z = YAW_INERTIA / (4 * YAW_TORQUE_PER_THRUST) * (-YAW_GAIN * 2 * w * z - YAW_DAMPING * spin_z)
    airframe.thrusts[:] = (
        lift + about_x - about_y + about_z,
        lift + about_x + about_y - about_z,
        lift - about_x + about_y + about_z,
        lift - about_x - about_y - about_z,
    )
