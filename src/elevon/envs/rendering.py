"""Getting pictures from an env, with or without a display."""

import ctypes.util
import inspect
import os
import sys
from typing import Any

import numpy as np

from elevon.errors import EnvError, missing_extra


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def choose_headless_gl() -> None:
    """MuJoCo's default renderer needs a display, and it reads this variable when it is first imported."""
    if not has_display() and "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"


def render_frame(env: Any) -> np.ndarray:
    """The env's picture, as (height, width, 3) bytes."""
    try:
        frame: Any = _render(env) if hasattr(env, "render") else None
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
    return np.asarray(frame, dtype=np.uint8)[..., :3]


def _render(env: Any) -> Any:
    base = getattr(env, "unwrapped", env)
    # Gymnasium's MuJoCo envs draw into whichever OpenGL context is current, which may be another env's.
    if viewer := getattr(getattr(base, "mujoco_renderer", None), "viewer", None):
        viewer.make_context_current()
    is_old_gym = getattr(env, "render_mode", None) is None and "mode" in inspect.signature(env.render).parameters
    return env.render(mode="rgb_array") if is_old_gym else env.render()


def shrink(frame: np.ndarray, side: int) -> np.ndarray:
    """Average a picture down to a square."""
    from PIL import Image

    return np.asarray(Image.fromarray(frame).resize((side, side), Image.Resampling.BOX))
