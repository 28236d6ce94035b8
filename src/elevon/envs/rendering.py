"""Getting pictures from an env, with or without a display."""

import ctypes.util
import inspect
import os
import sys
import warnings
from typing import Any

import gymnasium
import numpy as np

from elevon.envs.protocols import unwrap
from elevon.errors import EnvError, SettingError, missing_extra
from elevon.spaces.observations import as_bytes

SHADOW_MAP = 512  # pixels on a side. Without a GPU, dm_control's own 2,048 take most of a small frame's time
LARGEST_DRAWN = 240  # its buffer may hold no more. Up to here it draws at twice the size, so that thin parts show


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def hush_glfw() -> None:
    """dm_control tries GLFW whenever it is imported, which warns that there is no display."""
    if not has_display():
        warnings.filterwarnings("ignore", module="glfw")


def prepare_headless() -> None:
    """Without a display, MuJoCo cannot draw and SDL complains, unless they are told before they are first imported."""
    if has_display():
        return
    if "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # highway-env draws nothing under "dummy"
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def can_draw(env: Any) -> bool:
    """False if neither the env nor a wrapper has a `render` of its own, and it declares no mode of rendering."""
    inherited = None, gymnasium.Env.render, gymnasium.Wrapper.render, gymnasium.wrappers.OrderEnforcing.render
    declared = (getattr(env, "metadata", None) or {}).get("render_modes")
    return bool(declared) or any(getattr(type(layer), "render", None) not in inherited for layer in unwrap(env))


def frame_rate(env: Any) -> float | None:
    """Steps in a second of the env's time, if it says."""
    base = getattr(env, "unwrapped", env)
    return 1 / base.dt if _is_dm_control(base) else getattr(env, "metadata", {}).get("render_fps")


def render_frame(env: Any, camera: int = 0, side: int | None = None) -> np.ndarray:
    """The env's picture, as (height, width, 3) bytes. dm_control takes a `camera`, and can draw a small square."""
    try:
        frame: Any = _render(env, camera, side) if hasattr(env, "render") else None
    except NotImplementedError:
        frame = None
    except Exception as error:
        if getattr(error.__cause__, "name", None) == "pygame":
            raise missing_extra("Rendering this env", "video") from error
        if "mujoco" in sys.modules and not has_display() and "MUJOCO_GL" not in os.environ:
            raise EnvError(
                "Without a display, MuJoCo renders with the system library libOSMesa, which is missing. "
                "On Debian or Ubuntu, run: apt install libosmesa6"
            ) from error
        raise
    if np.ndim(frame) != 3:
        raise EnvError("The env's render() gives no picture. Build it with render_mode='rgb_array'.")
    return as_bytes(np.asarray(frame)[..., :3], "The picture from the env's render()")


def _is_dm_control(base: Any) -> bool:
    return type(base).__name__ == "DmControlCompatibilityV0"


def _render(env: Any, camera: int, side: int | None) -> Any:
    base = getattr(env, "unwrapped", env)
    if _is_dm_control(base) and "camera_id" not in (own := base.render_kwargs):
        if camera >= (count := base.physics.model.ncam) and camera:
            raise SettingError(f"camera is {camera}, but this task has {count}, counted from 0.")
        base.render_kwargs = {"camera_id": camera if count else -1, **own}
        if side and camera >= 0 and not own:  # the free camera is not framed for a square
            base.render_kwargs |= dict.fromkeys(("height", "width"), min(2 * side, LARGEST_DRAWN))
            base.physics.model.vis.quality.shadowsize = SHADOW_MAP
        try:
            return env.render()
        finally:
            base.render_kwargs = own
    # Gymnasium's MuJoCo envs draw into whichever OpenGL context is current, which may be another env's.
    if viewer := getattr(getattr(base, "mujoco_renderer", None), "viewer", None):
        viewer.make_context_current()
    is_old_gym = getattr(env, "render_mode", None) is None and "mode" in inspect.signature(env.render).parameters
    return env.render(mode="rgb_array") if is_old_gym else env.render()


def shrink(frame: np.ndarray, side: int) -> np.ndarray:
    """Average a picture down to a square."""
    from PIL import Image

    return np.asarray(Image.fromarray(frame).resize((side, side), Image.Resampling.BOX))
