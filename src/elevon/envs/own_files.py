"""The user's own files behind some code: its modules, those that they import, and the data files that they name."""

import ast
import dis
import importlib.util
import io
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from xml.etree import ElementTree

import cloudpickle
import gymnasium

_MODELS = (".xml", ".urdf", ".sdf")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_PYTHON_AND_ELEVON = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])


class OwnFiles:
    """`code` may hold envs' names, classes, functions and arguments. An env among them must have been built once.

    Only what can be reached from `code` counts, and nothing that pip installed. Data files count if they are named by
    a relative path, are not hidden, and lie in the user's project, or else with `anywhere`.
    """

    def __init__(self, code: Any, *, anywhere: bool = False) -> None:
        self.modules: dict[Path, Path] = {}  # each one's file, and the folder from which it is imported
        self.data: set[Path] = set()
        self.definitions: list[Any] = []  # the functions and classes that are pickled whole, such as a script's
        self._anywhere = anywhere
        self._texts: set[tuple[str, Path]] = set()  # each with the folder of the file that has it
        self._add_value(code)
        for text, folder in list(self._texts):
            self._add_data(text, folder)

    def _add_value(self, value: Any) -> None:
        for part in _parts_of(value):
            if isinstance(part, str | Path):
                self._add_text(str(part), Path.cwd())
            elif isinstance(part, ModuleType):
                self._add_module(part.__name__)
            elif isinstance(part, CodeType):
                for name in _imported_by(part):
                    self._add_module(name)
            elif isinstance(part, type | FunctionType):
                self._add_module(part.__module__ or "")
                if part.__module__ == "__main__" or "<" in part.__qualname__:
                    self.definitions.append(part)

    def _add_text(self, text: str, folder: Path) -> None:
        """It may name an env, as an id, file.py:name or module:name, or else a data file."""
        if (text, folder) in self._texts:
            return
        self._texts.add((text, folder))
        location, _, name = text.rpartition(":")
        if location.endswith(".py"):
            with suppress(OSError, ValueError, RuntimeError):  # most text is no path
                file = Path(location).expanduser().resolve(strict=True)
                self._add_source(file, file.parent, "")
        else:
            self._add_module(location)
        if name in gymnasium.registry:
            self._add_value(gymnasium.registry[name])

    def _add_module(self, name: str) -> None:
        if "." in name:
            self._add_module(name.rpartition(".")[0])
        members = getattr(sys.modules.get(name), "__dict__", {})
        if name not in ("__main__", "__mp_main__") and str(members.get("__file__")).endswith(".py"):
            file = Path(members["__file__"]).resolve()
            depth = name.count(".") + (file.stem == "__init__")
            self._add_source(file, file.parents[min(depth, len(file.parents) - 1)], members.get("__package__") or "")

    def _add_source(self, file: Path, root: Path, package: str) -> None:
        if file in self.modules or _is_installed(file) or not file.is_file():
            return
        self.modules[file] = root
        with suppress(SyntaxError, ImportError):  # it may have been edited since it was imported
            for node in ast.walk(ast.parse(file.read_bytes())):
                for name in _imported_at(node, package):
                    self._add_module(name)
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self._add_text(node.value, file.parent)

    def _add_data(self, text: str, folder: Path) -> None:
        for file in {Path(os.path.normpath(start / text)) for start in (folder, Path.cwd())} - self.data:
            with suppress(OSError, ValueError, ElementTree.ParseError):
                if file.is_file() and self._counts(Path(text), file):
                    self.data.add(file)
                    for name in _named_in_model(file):
                        self._add_data(name, file.parent)

    def _counts(self, name: Path, file: Path) -> bool:
        if not name.suffix or (name.is_absolute() and name.suffix == ".py"):  # a plain word, or a script's __file__
            return False
        is_hidden = any(part.startswith(".") and part != ".." for part in name.parts)
        is_in_project = any(map(file.is_relative_to, {Path.cwd(), *self.modules.values()}))
        return self._anywhere or (is_in_project and not is_hidden and not name.is_absolute())


def _is_installed(file: Path) -> bool:
    return not _PACKAGE_FOLDERS.isdisjoint(file.parts) or any(map(file.is_relative_to, _PYTHON_AND_ELEVON))


def _parts_of(value: Any) -> list[Any]:
    """All that pickling it would touch."""
    parts = []

    class Listener(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> None:
            parts.append(part)

    with suppress(TypeError, pickle.PicklingError):  # which is reported when it is sent
        Listener(io.BytesIO()).dump(value)
    return parts


def _imported_by(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield from (f"{instruction.argval}.{name}" for name in code.co_names)


def _imported_at(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        return [f"{module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _named_in_model(file: Path) -> list[str]:
    """A robot's model names its meshes and textures in attributes."""
    if file.suffix.lower() not in _MODELS:
        return []
    return [value for element in ElementTree.parse(file).iter() for value in element.attrib.values()]
