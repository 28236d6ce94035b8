"""What every task owes to Gymnasium's users."""

import ctypes.util
import os
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from tasks.pilots import COURSE, QUADCOPTERS, fly

from elevon.errors import ElevonError
from elevon.tasks import register

CASES = [(env_id, {}) for env_id in [*QUADCOPTERS, COURSE]] + [(QUADCOPTERS[3], {"pose_history": True})]
every_task = pytest.mark.parametrize(("env_id", "options"), CASES)
needs_osmesa = pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="the OSMesa library is missing")


def run_python(code, *, prefix=(), **variables):
    inherited = {key: value for key, value in os.environ.items() if key not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    script = f"import sys, gymnasium, numpy as np, elevon.tasks\nelevon.tasks.register()\n{code}"
    return subprocess.run(
        [*prefix, sys.executable, "-c", script], env=inherited | variables, capture_output=True, text=True, timeout=120
    )


@pytest.mark.filterwarnings("error")
def test_registering_again_is_harmless():
    spec = gymnasium.spec(COURSE)
    register()
    assert gymnasium.spec(COURSE) is spec


def test_registering_imports_no_mujoco():
    result = run_python("assert 'mujoco' not in sys.modules")
    assert result.returncode == 0, result.stderr


@every_task
# The checker advises actions in [-1, 1], and these are in the published units.
@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized space")
def test_gymnasiums_checker_passes(env_id, options):
    check_env(gymnasium.make(env_id, **options).unwrapped, skip_render_check=True)


@every_task
def test_a_seeded_reset_erases_the_past(env_id, options):
    def episode(env, seed):
        env.action_space.seed(seed)
        return [env.reset(seed=seed), *fly(env, lambda _: env.action_space.sample(), seed)]

    used = gymnasium.make(env_id, **options)
    for seed in range(8):
        steps = episode(used, seed)
        assert data_equivalence(steps, episode(gymnasium.make(env_id, **options), seed), exact=True)
        assert all(step[0] in used.observation_space for step in steps)


@pytest.mark.parametrize("env_id", [QUADCOPTERS[1], COURSE])
def test_actions_are_clipped_and_malformed_ones_refused(env_id):
    env, twin = gymnasium.make(env_id), gymnasium.make(env_id)
    env.reset(seed=0), twin.reset(seed=0)
    low, high = env.action_space.low, env.action_space.high
    for action in (low * np.nan, high * np.inf, high[:-1], high[None], 1.0):
        with pytest.raises(ElevonError, match="finite numbers"):
            env.unwrapped.step(action)
    assert data_equivalence(env.step(high + 50), twin.step(high), exact=True)
    assert data_equivalence(env.step(low - 50), twin.step(low), exact=True)


@needs_osmesa
def test_frames_show_the_flight_and_do_not_change_it():
    code = f"""
from gymnasium.utils.env_checker import data_equivalence
from elevon.tasks.depth import colourise
envs = [gymnasium.make(env_id, render_mode="rgb_array") for env_id in {[QUADCOPTERS[0], COURSE]}]
for env in envs:
    plain = gymnasium.make(env.spec.id)
    env.reset(seed=0), plain.reset(seed=0)
    before = env.render()
    for _ in range(3):
        step = env.step(env.action_space.high * 0.6)
        assert data_equivalence(step, plain.step(env.action_space.high * 0.6), exact=True)
    frame = env.render()
    assert frame.shape == (540, 960, 3) and frame.dtype == np.uint8
    assert before.std() > 20 and (frame != before).mean() > 0.1
assert (frame[-19, -19] == colourise(step[0]["depth"])[-1, -1]).all(), "the inset is missing"
envs[0].close()
assert (env.render() == frame).all(), "closing one env spoilt another's frames"
"""
    result = run_python(code, MUJOCO_GL="osmesa")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="xvfb-run, which gives a virtual display, is missing")
def test_human_mode_draws_in_a_window_by_itself():
    code = f"""
env = gymnasium.make("{COURSE}", render_mode="human")
env.reset(seed=0)
env.step([0, 1, 0])
import glfw
assert glfw.get_window_attrib(glfw.get_current_context(), glfw.VISIBLE)
assert env.render() is None
env.close()
env.close()
"""
    result = run_python(code, prefix=["xvfb-run", "--auto-servernum"])
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_rendering_without_a_display_says_what_to_set():
    code = f"""
import os
from elevon.errors import ElevonError
os.environ.pop("DISPLAY", None), os.environ.pop("WAYLAND_DISPLAY", None)
for mode in ("human", "rgb_array"):
    env = gymnasium.make("{COURSE}", render_mode=mode)
    try:
        env.reset(), env.render()
    except ElevonError as error:
        print(error)
"""
    result = run_python(code)
    assert result.stdout.count("MUJOCO_GL=osmesa") == 2, result.stderr
