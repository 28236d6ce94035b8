"""A run's `config.toml`. It is a record for people: a resume takes its settings from the checkpoint."""

import warnings
from pathlib import Path

import tomli_w

from elevon import storage
from elevon.errors import ElevonError, ElevonWarning
from elevon.settings.config import Config
from elevon.settings.files import from_document, from_record, read_toml, setting_values, to_document, to_toml
from elevon.storage.disk import keep_copy

CONFIG_FILE = "config.toml"


def write_config(file: Path, config: Config, checkpoint: Path) -> None:
    """Bring the file from the checkpoint's settings to `config`, unless the user has edited it."""
    if file.exists() and file.stat().st_size:
        stored = from_record(storage.load(checkpoint, "checkpoint")["config"], checkpoint)
        try:
            document = read_toml(file)
            found = _values(from_document(document, file, stored)) | {"preset": document.get("preset", stored.preset)}
        except ElevonError as error:
            _warn(f"{error} The run goes on with the settings in its checkpoint, and the file is left as it is.")
            return
        then, now = _values(stored), _values(from_record(to_document(config), file))
        edits = [name for name, value in found.items() if repr(value) not in map(repr, (None, then[name], now[name]))]
        if edits:
            kept = "; ".join(f"{name} stays {now[name]!r}, not {found[name]!r}" for name in edits)
            _warn(
                f"{file} differs from the checkpoint, so {kept}. The file is left as it is. A new budget "
                "is set by --steps, --episodes or --minutes, and other settings need a new run with --start-from."
            )
        if edits or found == now:
            return
        if file.read_text("utf-8") != tomli_w.dumps(document):  # it may have the user's comments
            keep_copy(file)
    storage.write_atomically(file, to_toml(config).encode())


def _values(config: Config) -> dict[str, object]:
    return {"preset": config.preset, **setting_values(config)}


def _warn(message: str) -> None:
    warnings.warn(message, ElevonWarning, stacklevel=3)
