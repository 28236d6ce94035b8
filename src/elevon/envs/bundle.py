"""The user's own files that an env needs, packed for a machine that shares no disk with this one."""

import os
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from elevon.envs.own_files import OwnFiles
from elevon.errors import ElevonError, EnvError

MAX_BUNDLE_BYTES = 200_000_000


@dataclass(frozen=True)
class FileBundle:
    """Paths are whole but lack their root, so that the files keep their places among each other anywhere."""

    files: dict[str, bytes]
    import_folders: list[str]
    working_folder: str
    elevon_version: str

    def unpack(self, root: Path) -> None:
        """Make this process see the files as the user's process does."""
        if version("elevon") != self.elevon_version:
            raise ElevonError(f"A node has Elevon {version('elevon')}, but this machine has {self.elevon_version}.")
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        (root / self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root / self.working_folder)
        sys.path[:0] = [str(root / folder) for folder in self.import_folders]


def pack(code: Any) -> FileBundle:
    """`code` is as `OwnFiles` takes it."""
    own = OwnFiles(code)
    sizes = {file: file.stat().st_size for file in (*own.modules, *own.data)}
    if sum(sizes.values()) > MAX_BUNDLE_BYTES:
        raise EnvError(
            f"With {max(sizes, key=sizes.__getitem__)}, the env's files pass {MAX_BUNDLE_BYTES:,} bytes, the most that "
            "is sent to a cluster. Put large files on each node, and name them by their absolute paths."
        )
    files = {_rootless(file): file.read_bytes() for file in sizes}
    folders = [_rootless(folder) for folder in dict.fromkeys(own.modules.values())]
    return FileBundle(files, folders, _rootless(Path.cwd()), version("elevon"))


def portable_name(env: Any) -> Any:
    """An env's file by its path from the working folder, which is right here and where the bundle is unpacked."""
    location, _, attribute = env.rpartition(":") if isinstance(env, str) else ("", "", "")
    if not location.endswith(".py"):
        return env
    return f"{Path(os.path.relpath(Path(location).expanduser().resolve())).as_posix()}:{attribute}"


def _rootless(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()
