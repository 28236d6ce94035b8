"""A chase camera that draws to an array or to a window."""

import time
import weakref
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from elevon.errors import ElevonError
from elevon.tasks.airframe import Airframe

INSET_SHARE = 0.28  # of the frame's width and height


class ChaseView:
    """Looks at an airframe from behind, the same way in a window and in an array."""

    def __init__(self, airframe: Airframe, fps: float, *, window: bool) -> None:
        self._airframe = airframe
        model = airframe.model
        self._size = model.vis.global_.offwidth, model.vis.global_.offheight
        self._window = _Window(*self._size, fps) if window else None
        try:
            surface = self._window or mujoco.GLContext(*self._size)
            surface.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except mujoco.FatalError as error:
            raise ElevonError("Rendering needs OpenGL: with no display, set MUJOCO_GL=osmesa or egl") from error
        self.close = weakref.finalize(self, _free, surface, self._context)
        self._surface = weakref.proxy(surface)  # so that it goes once freed: MuJoCo 3.5's fails if it outlives imports
        buffers = mujoco.mjtFramebuffer
        mujoco.mjr_setBuffer(buffers.mjFB_WINDOW if window else buffers.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite)
        self._camera = mujoco.MjvCamera()

    def draw(
        self, *, distance: float, elevation: float, inset: NDArray[np.uint8] | None = None
    ) -> NDArray[np.uint8] | None:
        """Show the present state in the window, or return it as RGB. `inset` is an RGB image for the corner."""
        model, data, position = self._airframe.model, self._airframe.data, self._airframe.position
        camera, scene = self._camera, self._scene
        camera.lookat[:] = position + np.array([0.0, 0.0, 0.3])
        camera.distance, camera.azimuth, camera.elevation = distance, 90, elevation
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        # Shadows are cast only near the sun's position, so it travels with the drone.
        sun = scene.lights[scene.nlight - 1]
        sun.pos[:] = position + np.array([0.0, 10.0, 0.0]) - 25 * sun.dir

        self._surface.make_current()
        width, height = self._window.size() if self._window else self._size
        viewport = mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_render(viewport, scene, self._context)
        if inset is not None:
            self._draw_inset(inset, width, height)
        if self._window:
            self._window.show()
            return None
        frame = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_readPixels(frame, None, viewport, self._context)
        return frame[::-1].copy()

    def _draw_inset(self, image: NDArray[np.uint8], frame_width: int, frame_height: int) -> None:
        width, height = 4 * int(frame_width * INSET_SHARE / 4), int(frame_height * INSET_SHARE)
        rows = np.arange(height) * image.shape[0] // max(height, 1)
        columns = np.arange(width) * image.shape[1] // max(width, 1)
        pixels = np.pad(image[rows[::-1]][:, columns], ((2, 2), (2, 2), (0, 0)), constant_values=255)
        corner = mujoco.MjrRect(frame_width - width - 20, 16, width + 4, height + 4)
        mujoco.mjr_rectangle(corner, 1, 1, 1, 1)  # also leaves OpenGL set up for drawing in two dimensions
        mujoco.mjr_drawPixels(pixels.ravel(), None, corner, self._context)


def _free(surface: Any, context: mujoco.MjrContext) -> None:
    # MuJoCo frees its buffers in whichever OpenGL context is current, which may be another view's.
    surface.make_current()
    context.free()
    surface.free()


class _Window:
    """A window with the interface of `mujoco.GLContext`, which shows at most `fps` frames a second."""

    def __init__(self, width: int, height: int, fps: float) -> None:
        import glfw  # comes with MuJoCo, but loads the display's libraries

        self._glfw = glfw
        self._handle: Any = None
        if glfw.init():
            glfw.default_window_hints()
            self._handle = glfw.create_window(width, height, "Elevon", None, None)
        if not self._handle:
            raise ElevonError("render_mode='human' needs a display: use 'rgb_array' with MUJOCO_GL=osmesa or egl")
        self._period, self._due = 1 / fps, 0.0

    def make_current(self) -> None:
        self._glfw.make_context_current(self._handle)

    def size(self) -> tuple[int, int]:
        return self._glfw.get_framebuffer_size(self._handle)

    def show(self) -> None:
        time.sleep(max(0.0, self._due - time.monotonic()))
        self._due = time.monotonic() + self._period
        self._glfw.swap_buffers(self._handle)
        self._glfw.poll_events()
        if self._glfw.window_should_close(self._handle):
            self._glfw.hide_window(self._handle)

    def free(self) -> None:
        self._glfw.destroy_window(self._handle)
