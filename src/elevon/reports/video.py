"""Watching a policy: in a window, in a video, or in a video of each evaluation."""

import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from elevon.envs.host import Host
from elevon.envs.pools import LocalPool
from elevon.envs.rendering import can_draw, frame_rate, has_display, prepare_headless
from elevon.envs.source import Source
from elevon.envs.steps import Observations
from elevon.errors import EnvError, SettingError, StorageError, import_extra
from elevon.evaluation import Evaluation, run_episodes
from elevon.policy import Policy
from elevon.processes import Worker
from elevon.randomness import Stream, derived_seed
from elevon.storage import PathLike
from elevon.training.evaluator import Evaluator
from elevon.training.report import Progress, Watcher

VIDEO_FOLDER = "videos"
DEFAULT_FPS, GIF_FPS = 30, 50  # viewers slow down a GIF that is any faster

_ENCODING = {
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -pix_fmt yuv420p -movflags +faststart",
    # A palette for each frame, since one for all would hold the whole video in memory.
    ".gif": "-vf fps={fps}:eof_action=pass,split[a][b];[a]palettegen=stats_mode=single[p];"
    "[b][p]paletteuse=new=1:dither=none",
}

Show = Callable[[np.ndarray], None]


def has_picture(source: Source, video: Path | None) -> bool:
    """Whether there is anything for `play` to show. It builds the env to look, but does not reset it."""
    if source.observation.pixels:
        return True
    if video:
        _encoder(video)
        prepare_headless()  # this may be MuJoCo's first import
    with closing(replace(source, advises=False).open()) as pool:
        return isinstance(pool, LocalPool) and can_draw(pool.hosts[0].env)  # a vector env is never filmed


def play(policy: Policy, source: Source, episodes: int, seed: int, video: PathLike | None = None) -> Evaluation:
    """Run the episodes that `evaluate` would run, in a window or into a video file."""
    if video is not None:
        _encoder(Path(video))
    elif not has_display():
        raise SettingError("There is no display for a window. Write a video instead, as in: --video policy.mp4")
    elif not source.observation.pixels:
        with closing(source.open(show=True)) as pool:
            return run_episodes(policy, pool, episodes, seed)
    with closing(source.host("rgb_array")) as host:
        return _film(policy, host, episodes, seed, video)


def _film(policy: Policy, host: Host, episodes: int, seed: int, video: PathLike | None) -> Evaluation:
    fps = frame_rate(host.env) or DEFAULT_FPS
    with _window(fps) if video is None else video_file(Path(video), fps) as show:
        return run_episodes(policy, _FilmedPool(host, show), episodes, seed)


class _FilmedPool(LocalPool):
    """Shows the start of each episode and every step, held ones too."""

    def __init__(self, host: Host, show: Show) -> None:
        super().__init__([host])
        host.after_step = self._capture = lambda *_: show(host.picture())

    def reset(self, seeds: Mapping[int, int]) -> Observations:
        observations = super().reset(seeds)
        self._capture()
        return observations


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
    stream = _Stream(path, fps)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream.partial.touch()
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield stream.add
        stream.finish()
    finally:
        stream.discard()


class _Stream:
    def __init__(self, path: Path, fps: float) -> None:
        self.partial = path.absolute().with_name(f".{path.name}.partial")
        self._path, self._fps, self._program = path, fps, _encoder(path)
        self._process: subprocess.Popen[bytes] | None = None
        self._shape: tuple[int, ...] = ()

    def add(self, frame: np.ndarray) -> None:
        if self._process is None:
            self._process, self._shape = self._start(*frame.shape[:2]), frame.shape
        if frame.shape != self._shape or frame.shape[2] != 3:
            raise EnvError(f"A video needs RGB pictures of one size, but the env gave {self._shape} and {frame.shape}.")
        assert self._process.stdin
        try:
            self._process.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self.finish()  # which says why
            raise

    def finish(self) -> None:
        assert self._process
        messages = self._process.communicate()[1].decode(errors="replace").splitlines()
        if status := self._process.returncode:
            raise StorageError(f"Cannot write {self._path}: {messages[0] if messages else f'ffmpeg gave {status}'}.")
        try:
            self.partial.replace(self._path)
        except OSError as error:
            raise StorageError(f"Cannot write {self._path}: {error.strerror}.") from error

    def discard(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
        self.partial.unlink(missing_ok=True)

    def _start(self, height: int, width: int) -> "subprocess.Popen[bytes]":
        suffix = self._path.suffix.lower()
        source = f"-f rawvideo -pixel_format rgb24 -video_size {width}x{height} -framerate {float(self._fps)} -i -"
        encoding = _ENCODING[suffix].format(fps=float(min(self._fps, GIF_FPS)))
        options = f"-y -loglevel error {source} {encoding} -f {suffix[1:]}".split()
        command = [self._program, *options, f"file:{self.partial}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)


def _encoder(path: Path) -> str:
    if path.suffix.lower() not in _ENCODING:
        raise SettingError(f"A video's name must end in .mp4 or .gif, and {str(path)!r} does not.")
    return import_extra("imageio_ffmpeg", "video").get_ffmpeg_exe()


class Recorder(Watcher):
    """Films the first episode of each evaluation.

    It works in a process of its own, because MuJoCo chooses its renderer on import, which training has already done.
    """

    def __init__(self, source: Source, evaluator: Evaluator | None, folder: PathLike, seed: int) -> None:
        if evaluator is None:
            raise SettingError("record films the evaluations, and this run has none. Set eval_every above 0.")
        if evaluator.borrows or not source.can_build:
            raise SettingError("record films a copy of the env. Pass its name, or a function that makes a new one.")
        self._folder = folder
        self._seed = derived_seed(seed, Stream.PERIODIC_EVALUATION)
        self._start = partial(Worker, "the video recorder", partial(_Studio, source))
        self._worker: Worker | None = None
        _encoder(Path("video.mp4"))
        with closing(self._start()) as trial:  # an env that cannot be filmed must fail now, and not an hour in
            trial.receive()

    def on_evaluation(self, progress: Progress, policy: Policy) -> None:
        if self._worker is None:
            self._worker = self._start()
            self._worker.receive()
        path = Path(self._folder, VIDEO_FOLDER, f"step-{progress.steps:09}.mp4").absolute()
        self._worker.send("film", policy, self._seed, path)
        self._worker.receive()

    def close(self) -> None:
        if self._worker:
            self._worker.close()


class _Studio:
    def __init__(self, source: Source) -> None:
        self._host = source.host("rgb_array")
        self._host.reset(0)
        self._host.picture()

    def film(self, policy: Policy, seed: int, path: Path) -> None:
        _film(policy, self._host, 1, seed, path)
        self._host.after_step = None

    def close(self) -> None:
        self._host.close()
