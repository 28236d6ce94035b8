"""A run's `config.toml`. A resume takes a new budget from it, and refuses any other edit."""

from pathlib import Path

from elevon import storage
from elevon.errors import SettingError
from elevon.settings.config import Config
from elevon.settings.env_kwargs import write_env_kwargs
from elevon.settings.files import has_own_comments, naming, read_toml, read_values, to_toml
from elevon.settings.tables import BUDGET
from elevon.storage.disk import keep_copy

CONFIG_FILE = "config.toml"


def edited_budget(file: Path, stored: Config, asked: Config) -> dict[str, object]:
    """The file's budget, if it is not the checkpoint's. `asked` is what this resume has made of `stored`."""
    if not _has_text(file):
        return {}
    try:
        found = _read(file, stored)
    except SettingError as error:
        raise SettingError(f"{error} Mend the file, or delete it to go on with the run's own settings.") from error
    then = _values(stored)
    now = _values(asked)
    edits = [name for name, value in found.items() if value not in (then[name], now[name])]
    if refused := [name for name in edits if name not in BUDGET]:
        listed = "; ".join(f"{name} is {found[name]!r}, and the run has {then[name]!r}" for name in refused)
        raise SettingError(
            f"{file} was edited: {listed}. A resume changes only the budget. Undo the edit, or give the new value to "
            "a run that begins with --start-from this one."
        )
    return {name: found[name] for name in BUDGET} if edits else {}


def write_config(file: Path, config: Config) -> None:
    """A file that says as much stays, and one with the user's comments is kept under another name."""
    if _has_text(file):
        if _read(file, config) == _values(config):
            return
        if has_own_comments(file):
            keep_copy(file)
    storage.write_atomically(file, to_toml(config).encode())


def _has_text(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _read(file: Path, beneath: Config) -> dict[str, object]:
    document = read_toml(file)
    with naming(file):
        heading, values = read_values(document, file)
        return _values(beneath.replace(**values)) | {key: heading[key] for key in ("preset", "name") if key in heading}


def _values(config: Config) -> dict[str, object]:
    """In a form for `==`, in which a NaN among the env's arguments equals itself."""
    arguments = repr(sorted(write_env_kwargs(config.env.env_kwargs).items()))
    return {"preset": config.preset, "name": config.algorithm.name, **config.values, "env_kwargs": arguments}
