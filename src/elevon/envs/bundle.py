"""The user's own files that an env needs, packed for a machine that shares no disk with this one."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from elevon.errors import ElevonError, EnvError

MAX_BUNDLE_BYTES = 200_000_000

_QUOTED_FILE = re.compile(rb"""["']([^"'\n\0]{1,255}\.\w{1,12})["']""")
_MAY_NAME_FILES = (".py", ".xml", ".urdf", ".sdf", ".json", ".toml", ".yaml", ".yml")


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


def pack(env_kwargs: Iterable[Any] = ()) -> FileBundle:
    """The modules that this process has imported and pip did not install, and the files beside them that they name.

    So the env must have been built once. `env_kwargs` are values that may name files too.
    """
    modules = _own_modules()
    homes = {Path.cwd(), *modules.values()}
    arguments = [str(value) for value in env_kwargs if isinstance(value, str | Path)]
    waiting = [*modules, *_named_files(arguments, [Path.cwd()], homes)]
    files: dict[str, bytes] = {}
    size = 0
    while waiting:
        file = waiting.pop()
        if _rootless(file) in files:
            continue
        if (size := size + file.stat().st_size) > MAX_BUNDLE_BYTES:
            raise EnvError(
                f"With {file}, the env's files pass {MAX_BUNDLE_BYTES:,} bytes, the most that is sent to a cluster. "
                "Put large files on each node, and name them by their absolute paths."
            )
        files[_rootless(file)] = content = file.read_bytes()
        if file.suffix in _MAY_NAME_FILES:
            waiting += _named_files(map(os.fsdecode, _QUOTED_FILE.findall(content)), [file.parent, Path.cwd()], homes)
    folders = [_rootless(folder) for folder in dict.fromkeys(modules.values())]
    return FileBundle(files, folders, _rootless(Path.cwd()), version("elevon"))


def portable_name(env: Any) -> Any:
    """An env's file by its path from the working folder, which is right here and where the bundle is unpacked."""
    location, _, attribute = env.rpartition(":") if isinstance(env, str) else ("", "", "")
    if not location.endswith(".py"):
        return env
    return f"{Path(os.path.relpath(Path(location).expanduser().resolve())).as_posix()}:{attribute}"


def _own_modules() -> dict[Path, Path]:
    """Each one's file, and the folder from which it is imported."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    elsewhere = [Path(folder).resolve() for folder in (*installed, str(Path(__file__).parents[1]))]
    modules = {}
    for name, module in list(sys.modules.items()):
        location = str(getattr(module, "__dict__", {}).get("__file__"))
        # What the user's script defines is pickled whole, so the script stays here.
        if name in ("__main__", "__mp_main__") or not location.endswith(".py"):
            continue
        file = Path(location).resolve()
        if not any(map(file.is_relative_to, elsewhere)) and file.is_file():
            depth = name.count(".") + (file.stem == "__init__")
            modules[file] = file.parents[min(depth, len(file.parents) - 1)]
    return modules


def _named_files(names: Iterable[str], folders: list[Path], homes: set[Path]) -> list[Path]:
    """Those that exist within the user's project. Hidden ones, which often hold secrets, are never taken."""
    found = []
    for name in map(Path, names):
        if name.is_absolute() or any(part.startswith(".") and part != ".." for part in name.parts):
            continue
        for file in (Path(os.path.normpath(folder / name)) for folder in folders):
            with suppress(OSError, ValueError):  # most text is no path
                found += [file] if file.is_file() and any(map(file.is_relative_to, homes)) else []
    return found


def _rootless(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()
