"""The presets: one file each, in this folder. A file whose name starts with `_` is a layer of `auto`."""

import functools
from pathlib import Path
from typing import Any

from elevon.errors import SettingError, nearest
from elevon.settings.algorithms import ALGORITHMS
from elevon.settings.config import Config, Layer, Origin
from elevon.settings.files import flatten, read_toml

FOLDER = Path(__file__).parent


def preset_descriptions() -> dict[str, str]:
    """Each preset's name, with the comment that opens its file."""
    paths = sorted(FOLDER.glob("[!_]*.toml"), key=lambda path: path.stem)
    return {path.stem: path.read_text("utf-8").splitlines()[0].removeprefix("# ") for path in paths}


@functools.cache
def preset_values(name: str) -> Layer:
    return flatten(read_toml(FOLDER / f"{name}.toml"))


def preset(name: str, /, **values: Any) -> Config:
    """A preset by its name, with any settings changed."""
    known = preset_descriptions()
    key = str(name).strip().lower()
    if key not in known:
        raise SettingError(f"There is no preset {name!r}.{nearest(key, known)} 'elevon presets' lists them.")
    layer = dict(preset_values(key))
    defaults = Config(preset=key, algorithm=ALGORITHMS[layer.pop("name")]())
    return defaults.with_layer(Origin.PRESET, layer).replace(**values)


def differences(config: Config) -> dict[str, Any]:
    """The values that are not its preset's."""
    usual = preset(config.preset).values
    return {name: value for name, value in config.values.items() if repr(value) != repr(usual[name])}
