"""Watching a policy: in a window, in a video, or in a video of each evaluation."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from elevon.envs.filming import Camera
from elevon.envs.rendering import has_display, prepare_headless
from elevon.envs.source import Source
from elevon.errors import EnvError, SettingError, StorageError, import_extra
from elevon.evaluation.scoring import Evaluation, run_episodes
from elevon.policy import Policy
from elevon.processes import Worker
from elevon.randomness import Stream, derived_seed
from elevon.runs.evaluator import Evaluator
from elevon.runs.report import Callback, Progress
from elevon.storage import PathLike
from elevon.storage.disk import staging, writing

VIDEO_FOLDER = "videos"
DEFAULT_FPS, GIF_FPS = 30, 50  # viewers slow down a GIF that is any faster

# A palette for each frame, since one for all would hold the whole video in memory.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_GIF_END = b"\0;"
_ENCODING = {
    ".mp4": ("libx264", "yuv420p", "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -preset veryfast -movflags +faststart"),
    ".gif": ("gif", "pal8", "-vf fps={fps}:eof_action=pass," + _PALETTES),
}

Show = Callable[[np.ndarray], None]


def has_picture(source: Source, video: Path | None) -> bool:
    """Whether there is anything for `play` to show. It builds the env to look, but does not reset it."""
    if source.observation.pixels:
        return True
    if video:
        _encoder(video)
        prepare_headless()  # this may be MuJoCo's first import
    with closing(source.open()) as pool:
        return pool.description.can_draw


def play(policy: Policy, source: Source, episodes: int, seed: int, video: Path | None) -> Evaluation:
    """Run the episodes that `evaluate` would run, in a window or into a video file."""
    if video is None and not has_display():
        raise SettingError("There is no display for a window. Write a video instead, as in: --video policy.mp4")
    if video is None and not source.observation.pixels:
        with closing(source.open(show=True)) as pool:
            return run_episodes(policy, pool, episodes, seed)
    with closing(Camera(source)) as camera:
        return _film(policy, camera, episodes, seed, video)


def _film(policy: Policy, camera: Camera, episodes: int, seed: int, video: Path | None) -> Evaluation:
    fps = camera.fps or DEFAULT_FPS
    with _window(fps) if video is None else video_file(video, fps) as show:
        camera.film(show)
        return run_episodes(policy, camera.pool, episodes, seed)


@contextmanager
def _window(fps: float) -> Iterator[Show]:
    """For an env that must render to arrays, because those are the policy's observations."""
    pygame = import_extra("pygame", "video")
    clock = pygame.time.Clock()

    def show(frame: np.ndarray) -> None:
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        (pygame.display.get_surface() or pygame.display.set_mode(picture.get_size())).blit(picture, (0, 0))
        pygame.display.flip()
        if pygame.event.get(pygame.QUIT):
            raise KeyboardInterrupt
        clock.tick(fps)

    try:
        yield show
    finally:
        pygame.display.quit()


@contextmanager
def video_file(path: Path, fps: float) -> Iterator[Show]:
    """Stream frames to disk. The file appears only if all goes well."""
    ffmpeg = _encoder(path)
    suffix = path.suffix.lower()
    codec, pixel_format, options = _ENCODING[suffix]
    options = options.format(fps=float(min(fps, GIF_FPS))) + f" -f {suffix[1:]}"
    writer: Any = None
    shape: tuple[int, ...] = ()

    def show(frame: np.ndarray) -> None:
        nonlocal writer, shape
        if writer is None:
            shape = frame.shape
            writer = ffmpeg.write_frames(
                file,
                (shape[1], shape[0]),
                fps=float(fps),
                codec=codec,
                pix_fmt_out=pixel_format,
                quality=None,
                macro_block_size=1,
                ffmpeg_log_level="error",
                output_params=options.split(),
            )
            stack.enter_context(closing(writer)).send(None)
        if frame.shape != shape or frame.shape[2] != 3:
            raise EnvError(f"A video needs RGB pictures of one size, but the env gave {shape} and {frame.shape}.")
        with writing(path):
            writer.send(frame.tobytes())

    with staging(path) as file:
        with ExitStack() as stack:
            yield show
        if not _is_whole(file, suffix, ffmpeg):
            raise StorageError(f"Cannot write {path}: ffmpeg could not finish it. Is the disk full?")


def _is_whole(file: Path, suffix: str, ffmpeg: ModuleType) -> bool:
    """imageio's writer does not say whether ffmpeg succeeded."""
    with suppress(OSError, RuntimeError), file.open("rb") as video:
        video.seek(-2, os.SEEK_END)
        return video.read() == _GIF_END if suffix == ".gif" else ffmpeg.count_frames_and_secs(file)[0] > 0
    return False


def _encoder(path: Path) -> ModuleType:
    if path.suffix.lower() not in _ENCODING:
        raise SettingError(f"A video's name must end in .mp4 or .gif, and {str(path)!r} does not.")
    return import_extra("imageio_ffmpeg", "video")


class Recorder(Callback):
    """Films the first episode of each evaluation.

    It works in a process of its own, because MuJoCo chooses its renderer on import, which training has already done.
    """

    def __init__(self, stack: ExitStack, source: Source, evaluator: Evaluator | None, out: PathLike, seed: int) -> None:
        if evaluator is None:
            raise SettingError("record films the evaluations, and this run has none. Set eval_every above 0.")
        if evaluator.borrows or not source.can_build:
            raise SettingError("record films a copy of the env. Pass its name, or a function that makes a new one.")
        self._folder = out
        self._seed = derived_seed(seed, Stream.PERIODIC_EVALUATION)
        _encoder(Path("video.mp4"))
        self._worker = stack.enter_context(closing(Worker("the video recorder", partial(_Studio, source))))
        self._worker.receive()  # an env that cannot be filmed must fail now, and not an hour in

    def on_evaluation(self, progress: Progress, policy: Policy) -> None:
        path = Path(self._folder, VIDEO_FOLDER, f"step-{progress.steps:09}.mp4").absolute()
        self._worker.send("film", policy, self._seed, path)
        self._worker.receive()


class _Studio:
    def __init__(self, source: Source) -> None:
        self._camera = Camera(source)
        self._camera.film(lambda frame: None)
        self._camera.pool.reset({0: 0})

    def film(self, policy: Policy, seed: int, path: Path) -> None:
        _film(policy, self._camera, 1, seed, path)

    def close(self) -> None:
        self._camera.close()
