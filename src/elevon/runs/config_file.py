"""A run's `config.toml`. A resume takes a new budget from it, and refuses any other edit."""

from pathlib import Path

import tomli_w

from elevon import storage
from elevon.errors import SettingError
from elevon.settings.config import Config
from elevon.settings.files import from_document, from_record, read_toml, setting_values, to_document, to_toml
from elevon.storage.disk import keep_copy

CONFIG_FILE = "config.toml"
BUDGET = ("steps", "episodes", "minutes")


def edited_budget(file: Path, stored: Config, asked: Config) -> dict[str, float | None]:
    """The file's budget, if it is not the checkpoint's. `asked` is what this resume has made of `stored`."""
    if not _has_text(file):
        return {}
    try:
        found = _read(file, stored)
    except SettingError as error:
        raise SettingError(f"{error} Mend the file, or delete it to go on with the run's own settings.") from error
    then, now = _values(stored), _values(asked)
    edits = [name for name, value in found.items() if repr(value) not in (repr(then[name]), repr(now[name]))]
    if refused := [name for name in edits if name not in BUDGET]:
        listed = "; ".join(f"{name} is {found[name]!r}, and the run has {then[name]!r}" for name in refused)
        raise SettingError(
            f"{file} was edited: {listed}. A resume changes only the budget. Undo the edit, or begin a new run with "
            "--start-from this one and --config this file."
        )
    return {name: found[name] for name in BUDGET} if any(found[name] != then[name] for name in BUDGET) else {}


def write_config(file: Path, config: Config) -> None:
    """A file that says as much stays, and one with the user's comments is kept under another name."""
    if _has_text(file):
        if repr(_read(file, config)) == repr(_values(from_record(to_document(config), file))):
            return
        if file.read_text("utf-8") != tomli_w.dumps(read_toml(file)):
            keep_copy(file)
    storage.write_atomically(file, to_toml(config).encode())


def _has_text(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _read(file: Path, beneath: Config) -> dict[str, object]:
    document = read_toml(file)
    return _values(from_document(document, file, beneath)) | {"preset": document.get("preset", beneath.preset)}


def _values(config: Config) -> dict[str, object]:
    return {"preset": config.preset, **setting_values(config)}
