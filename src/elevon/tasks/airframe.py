"""The quadcopter that every task flies, as a MuJoCo model. Its nose points along +y and its rotors push along +z."""

import itertools
import math

import mujoco
import numpy as np
from numpy.typing import ArrayLike

GRAVITY = 9.81
AIR_DENSITY = 1.2
TICK = 0.02

MASS = 0.958
WIDTH, HEIGHT = 0.51, 0.235
ROLL_INERTIA = MASS * (WIDTH**2 + HEIGHT**2) / 12
YAW_INERTIA = MASS * 2 * WIDTH**2 / 12
ARM = 0.4
LEVER = ARM / math.sqrt(2)  # the arms lie on the box's diagonals
GUARD_RADIUS = 0.12

MAX_ROTOR_SPEED = 900.0
THRUST_PER_SPEED_SQUARED = 0.12 * AIR_DENSITY * 0.1**4
MAX_THRUST = THRUST_PER_SPEED_SQUARED * MAX_ROTOR_SPEED**2
HOVER_SPEED = math.sqrt(MASS * GRAVITY / 4 / THRUST_PER_SPEED_SQUARED)
YAW_TORQUE_PER_THRUST = 0.016

# The signs of x, y and the yaw torque: front right, front left, rear left, rear right.
ROTORS = ((1, 1, 1), (-1, 1, -1), (-1, -1, 1), (1, -1, -1))

_LOOK = """
<statistic extent="10"/>
<visual>
  <global fovy="60" offwidth="960" offheight="540"/>
  <headlight ambient=".5 .5 .52" diffuse=".2 .2 .2" specular="0 0 0"/>
  <map znear=".02" zfar="30" shadowclip="2.5" haze=".1"/>
  <rgba haze=".85 .91 .97 1"/>
  <quality shadowsize="4096" offsamples="4"/>
</visual>
<asset>
  <texture type="skybox" builtin="gradient" rgb1=".25 .5 .9" rgb2="1 1 1" width="64" height="384"/>
  <texture name="tiles" type="2d" builtin="checker" rgb1=".36 .43 .5" rgb2=".41 .48 .55" mark="edge"
           markrgb=".56 .62 .68" width="256" height="256"/>
  <material name="tiles" texture="tiles" texuniform="true" specular="0"/>
  <texture name="panels" type="2d" builtin="flat" rgb1=".93 .95 .98" rgb2=".93 .95 .98" mark="edge"
           markrgb=".72 .77 .84" width="128" height="128"/>
  <material name="panels" texture="panels" texuniform="true" texrepeat=".8 .8" emission=".33" specular="0"/>
</asset>
<worldbody>
  <body name="sun" mocap="true">
    <light directional="true" dir=".12 .6 -1" pos="0 0 0" diffuse=".55 .53 .48" specular=".1 .1 .1"/>
  </body>
</worldbody>
"""


class Airframe:
    """The quadcopter above the ground, in a scene. Its sensors and contacts always describe the present state."""

    def __init__(self, scene: str, *, visible: bool) -> None:
        """`scene` is top-level MJCF. What only serves the eye slows each tick, so it needs `visible`."""
        self.model = mujoco.MjModel.from_xml_string(_model_xml(scene, visible))
        self.data = mujoco.MjData(self.model)
        # Views into the simulation, kept because each look-up through the bindings builds a new array.
        self.position, self.orientation = self.data.qpos[:3], self.data.qpos[3:]
        self.velocity, self.spin = self.data.qvel[:3], self.data.qvel[3:]
        self.thrusts = self.data.ctrl

    def place(self, position: ArrayLike, angles: ArrayLike = (0.0, 0.0, 0.0)) -> None:
        """Forget the past and start at rest, turned by `angles` about the world's x, y and z in that order."""
        mujoco.mj_resetData(self.model, self.data)
        self.position[:] = position
        mujoco.mju_euler2Quat(self.orientation, np.asarray(angles, float), "XYZ")
        mujoco.mj_step1(self.model, self.data)

    def tick(self) -> bool:
        """Fly one tick under `thrusts` and say whether anything is touched. A new contact has not yet slowed us."""
        mujoco.mj_step2(self.model, self.data)
        mujoco.mj_step1(self.model, self.data)
        return self.data.ncon > 0

    def angles(self) -> tuple[float, float, float]:
        """The inverse of `place`'s angles: zero in level flight, and continuous around it."""
        w, x, y, z = self.orientation.tolist()
        return (
            math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
            math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x)))),
            math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
        )


def _model_xml(scene: str, visible: bool) -> str:
    rotors = motors = ""
    for index, (right, front, turn) in enumerate(ROTORS):
        hub = f"{right * LEVER} {front * LEVER} .05"
        rotors += f"""
            <site name="rotor{index}" pos="{hub}" group="3"/>
            <geom class="hull" type="cylinder" pos="{hub}" size="{GUARD_RADIUS} .015"/>"""
        motors += f'<motor site="rotor{index}" gear="0 0 1 0 0 {turn * YAW_TORQUE_PER_THRUST}"/>'
    # MuJoCo's drag comes from the air's density and the box that has the body's inertia.
    # Its mid-phase trees are fixed when compiling, so they would miss obstacles that a reset moves.
    return f"""
    <mujoco>
      <option timestep="{TICK}" gravity="0 0 {-GRAVITY}" density="{AIR_DENSITY}"><flag midphase="disable"/></option>
      <size memory="1M"/>
      <default>
        <motor ctrlrange="0 {MAX_THRUST}"/>
        <default class="hull"><geom group="3"/></default>
        <default class="paint"><geom group="2" contype="0" conaffinity="0"/></default>
      </default>
      {_LOOK if visible else ""}
      <worldbody>
        <geom name="ground" type="plane" size="0 0 1" {'material="tiles"' if visible else ""}/>
        <body name="drone">
          <freejoint/>
          <inertial pos="0 0 0" mass="{MASS}" diaginertia="{ROLL_INERTIA} {ROLL_INERTIA} {YAW_INERTIA}"/>
          <site name="centre" group="3"/>
          <geom class="hull" type="box" size="{WIDTH / 2} {WIDTH / 2} {HEIGHT / 2}"/>
          {rotors}
          {_bodywork() if visible else ""}
        </body>
      </worldbody>
      <actuator>{motors}</actuator>
      {scene}
    </mujoco>"""


def _bodywork() -> str:
    white, dark, orange, blue = ".97 .97 .97 1", ".1 .11 .13 1", "1 .36 .1 1", ".1 .75 1 1"
    parts = [
        f'type="ellipsoid" size=".11 .17 .06" pos="0 0 .02" rgba="{white}"',
        f'type="ellipsoid" size=".06 .12 .04" pos="0 0 .055" rgba="{orange}"',
        f'type="sphere" size=".04" pos="0 .15 -.03" rgba="{dark}"',
    ]

    def rod(radius: float, colour: str, *ends: float) -> None:
        parts.append(f'type="capsule" size="{radius}" fromto="{" ".join(map(str, ends))}" rgba="{colour}"')

    for right, front, _ in ROTORS:
        x, y = right * LEVER, front * LEVER
        rod(0.018, dark, 0, 0, 0.01, x, y, 0.01)
        rod(0.026, dark, x, y, 0.0, x, y, 0.04)
        rod(0.009, dark, x / 2, y / 2, 0.01, 0.7 * x, 0.7 * y, 0.009 - HEIGHT / 2)
        parts.append(f'type="cylinder" size="{GUARD_RADIUS} .002" pos="{x} {y} .05" rgba="1 1 1 .35"')
        ring = x + 1j * y + (GUARD_RADIUS - 0.01) * np.exp(2j * np.pi * np.arange(17) / 16)
        for start, end in itertools.pairwise(ring):
            rod(0.011, orange if front > 0 else blue, start.real, start.imag, 0.05, end.real, end.imag, 0.05)
    return "".join(f'<geom class="paint" {part}/>' for part in parts)
