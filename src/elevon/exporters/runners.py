"""Exported files, run behind the policy's own interface so that they can be compared and evaluated."""

import importlib.util
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from elevon.errors import ElevonError
from elevon.exporters.c import identifier
from elevon.policy import Policy
from elevon.spaces.carry import Carry
from elevon.spaces.observations import Leaves

# Each request is a flag that begins an episode, and then an observation.
_DRIVER = """\
#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int main(void) {{
    static {name}_state state;
    static float begins, obs[{macro}_OBS_SIZE], action[{macro}_ACTION_SIZE];
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    while (fread(&begins, sizeof begins, 1, stdin) && fread(obs, sizeof obs, 1, stdin)) {{
        if (begins > 0) {name}_reset(&state);
        {name}_act(&state, obs, action);
        if (!fwrite(action, sizeof action, 1, stdout) || fflush(stdout)) return 1;
    }}
    return 0;
}}
"""
_UNCHECKED = "To export without the check, pass --no-check or check=False."


def find_compiler() -> str | None:
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


class Runner(Policy):
    """The export holds its own state, so it serves one batch of episodes at a time, and leaves the carry alone."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.spec, policy.network, policy.weights)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._resources.close()


def open_runner(policy: Policy, path: Path) -> Runner | None:
    """Nothing if this machine cannot run such a file."""
    if path.suffix == ".c":
        return CRunner(policy, path) if find_compiler() else None
    return OnnxRunner(policy, path) if importlib.util.find_spec("onnxruntime") else None


class OnnxRunner(Runner):
    def __init__(self, policy: Policy, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read as onnxruntime starts
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for one that had started already
        super().__init__(policy)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        inputs, count = self._session.get_inputs(), len(self.spec.leaves)
        self._names = {leaf.name: each.name for leaf, each in zip(self.spec.leaves, inputs, strict=False)}
        self._kept = {each.name: np.zeros((1, each.shape[1]), np.float32) for each in inputs[count:]}

    def act(self, carry: Carry, frames: Leaves, first: np.ndarray) -> tuple[np.ndarray, Carry]:
        bounds, count = self.spec.bounds, len(self.spec.bounds.parts)
        inputs = {name: frames[leaf] for leaf, name in self._names.items()}
        inputs |= {name: np.where(first[:, None], np.float32(0), kept) for name, kept in self._kept.items()}
        outputs = self._session.run(None, inputs)
        self._kept = dict(zip(self._kept, outputs[count:-1], strict=True))
        parts = [part.reshape(len(first), -1).astype(bounds.dtype) for part in outputs[:count]]
        return np.hstack(parts).reshape(len(first), *bounds.shape), carry


class CRunner(Runner):
    """The compiled policy in a process of its own. It serves one env."""

    def __init__(self, policy: Policy, path: Path, flags: Sequence[str] = ("-O2",)) -> None:
        super().__init__(policy)
        name, source = identifier(path.stem), path.absolute()
        with ExitStack() as resources:
            folder = Path(resources.enter_context(TemporaryDirectory()))
            driver, program = folder / "driver.c", folder / "driver.exe"
            driver.write_text(_DRIVER.format(name=name, macro=name.upper()))
            files = ["-include", source.with_suffix(".h"), driver, source, "-o", program]
            command: list[Any] = [find_compiler() or "cc", "-std=c99", *flags, *files, "-lm"]
            built = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if built.returncode:
                lines = built.stderr.splitlines() or ["no message"]
                cause = next((line for line in lines if "error" in line), lines[0])
                raise ElevonError(f"The C compiler failed ({cause}). {_UNCHECKED}")
            try:
                self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            except OSError as error:
                raise ElevonError(f"Cannot run the compiled policy ({error.strerror}). {_UNCHECKED}") from error
            resources.enter_context(suppress(BrokenPipeError))
            resources.enter_context(self._process)
            self._resources = resources.pop_all()

    def act(self, carry: Carry, frames: Leaves, first: np.ndarray) -> tuple[np.ndarray, Carry]:
        process, bounds = self._process, self.spec.bounds
        assert process.stdin and process.stdout
        values = [frames[leaf.name].ravel() for leaf in self.spec.leaves]
        with suppress(BrokenPipeError):  # the missing answer reports it
            process.stdin.write(np.concatenate([[first.item()], *values], dtype=np.float32).tobytes())
            process.stdin.flush()
        answer = process.stdout.read(4 * bounds.low.size)
        if len(answer) < 4 * bounds.low.size:
            raise ElevonError(f"The compiled policy stopped with status {process.wait()}. {_UNCHECKED}")
        action = np.frombuffer(answer, np.float32).astype(np.float64)
        if bounds.dtype.kind in "iu":  # the float that is nearest to the type's largest number lies past it
            action = np.minimum(action, np.iinfo(bounds.dtype).max)
        return action.astype(bounds.dtype).reshape(1, *bounds.shape), carry
