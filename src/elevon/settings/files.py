"""Configs as TOML: the user's files, a run's record, and the presets."""

import dataclasses
import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from elevon import storage
from elevon.errors import SettingError, nearest
from elevon.settings.algorithms import ALGORITHMS, ActorCritic, Algorithm
from elevon.settings.config import TABLES, Config, suggest
from elevon.settings.env_kwargs import read_env_kwargs, write_env_kwargs
from elevon.settings.fields import read_count
from elevon.storage import PathLike
from elevon.storage.upgrades import upgrade

MAX_CONFIG_CHARACTERS = 1_000_000
PRESET_FOLDER = Path(__file__).parents[1] / "recipes" / "presets"

# No setting is ever removed, so a file with fewer than the first release had is not one that Elevon wrote.
_FEWEST_SETTINGS = {"ddpg": 56, "sac": 39, "ppo": 28}

AlgorithmLike = str | Algorithm | Config


def preset_descriptions() -> dict[str, str]:
    """Each preset's name, with the comment that opens its file."""
    paths = sorted(PRESET_FOLDER.glob("[!_]*.toml"), key=lambda path: path.stem)
    return {path.stem: path.read_text("utf-8").splitlines()[0].removeprefix("# ") for path in paths}


@functools.cache
def preset_values(name: str) -> Mapping[str, Any]:
    return _flatten(read_toml(PRESET_FOLDER / f"{name}.toml"))


def preset(name: str, /, **values: Any) -> Config:
    """A preset by its name, with any settings changed."""
    known, given, name = preset_descriptions(), name, str(name).strip().lower()
    if name not in known:
        raise SettingError(f"There is no preset {given!r}.{nearest(name, known)} 'elevon presets' lists them.")
    defaults = dict(preset_values(name))
    algorithm = ALGORITHMS[defaults.pop("name")]()
    return suggest(Config(preset=name, algorithm=algorithm), defaults).replace(**values)


def as_config(algorithm: AlgorithmLike) -> Config:
    if isinstance(algorithm, Config):
        return algorithm
    if isinstance(algorithm, ActorCritic):
        return Config(preset=algorithm.name, algorithm=algorithm)
    if isinstance(algorithm, str):
        return preset(algorithm)
    raise SettingError(f"The algorithm must be a preset's name, or a value such as elevon.DDPG(), not {algorithm!r}.")


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTERS + 1)
        if len(text) > MAX_CONFIG_CHARACTERS:
            raise SettingError(f"{path} is past the limit for a config file, {MAX_CONFIG_CHARACTERS:,} characters.")
        return tomllib.loads(text)
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SettingError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path} is not valid TOML: {error}.") from error


def load_config(path: PathLike, base: AlgorithmLike | None = None, default: AlgorithmLike = "auto") -> Config:
    """A config file's values, laid over `base`, or else the preset that the file names, or else `default`.

    A complete file, as a run writes it, takes nothing from its own preset, unless its budget has been struck out.
    """
    document = read_toml(path)
    named = document.get("preset")
    if not (_is_complete(document) and base in (None, named)):
        return from_document(document, path, base, default)
    config, run = from_record(document, path), as_config(str(named)).run
    has_budget = config.run.steps or config.run.episodes or config.run.minutes
    return config if has_budget else config.replace(steps=run.steps, episodes=run.episodes)


def _is_complete(document: Mapping[str, Any]) -> bool:
    table = document.get("algorithm")
    if not ("format" in document and isinstance(table, dict) and str(table.get("name")) in ALGORITHMS):
        return False
    known = str(document.get("preset")) in preset_descriptions()
    fits = known and preset_values(document["preset"])["name"] == table["name"]
    return fits and len(table) > _FEWEST_SETTINGS[table["name"]]


def from_document(
    document: Mapping[str, Any], source: PathLike, base: AlgorithmLike | None = None, default: AlgorithmLike = "auto"
) -> Config:
    try:
        version = read_count("format", _flatten(document).get("format", 1))
        storage.check_version(source, "config", version)
        values = _flatten(upgrade("config", version, dict(document)))
        values.pop("format", None)
        if isinstance(values.get("env_kwargs"), dict):
            values["env_kwargs"] = read_env_kwargs(values["env_kwargs"])
        named_preset, named_algorithm = values.pop("preset", None), str(values.pop("name", "")).lower()
        if named_algorithm and named_algorithm not in (*ALGORITHMS, *preset_descriptions()):
            raise SettingError(f"name must be one of {', '.join(ALGORITHMS)}, not {named_algorithm!r}.")
        config = as_config(base or (named_algorithm or default if named_preset is None else named_preset))
        if named_algorithm in ALGORITHMS and named_algorithm != config.algorithm.name:
            raise SettingError(f"it is for {named_algorithm}, but preset {config.preset!r} is {config.algorithm.name}.")
        return config.replace(**values)
    except SettingError as error:
        raise SettingError(f"In {source}: {error}") from error


def from_record(document: Mapping[str, Any], source: PathLike) -> Config:
    """The config that `to_document` stored. A setting that it lacks is newer than it, and so takes its default.

    The preset's value would not do, since a release may retune a preset.
    """
    with storage.reading(source):
        defaults = Config(preset=document["preset"], algorithm=ALGORITHMS[document["algorithm"]["name"]]())
    return settled(from_document(document, source, defaults))


def settled(config: Config) -> Config:
    """With every setting counted as chosen, so that `auto` sizes none of them."""
    return dataclasses.replace(config, chosen=frozenset(setting_values(config)))


def setting_values(config: Config) -> dict[str, Any]:
    return {name: value for table in TABLES for name, value in vars(getattr(config, table)).items()}


def _flatten(document: Mapping[str, Any]) -> dict[str, Any]:
    """Names are unique across tables, so a setting under the wrong heading, or under none, is not ambiguous."""
    values: dict[str, Any] = {}
    for heading, content in document.items():
        is_table = isinstance(content, dict) and heading not in ("env_kwargs", "read_as")
        if is_table and heading.lower() not in TABLES:
            raise SettingError(f"There is no table [{heading}].{nearest(heading, TABLES)}")
        for key, value in content.items() if is_table else [(heading, content)]:
            name = key.lower().replace("-", "_")
            if name in values:
                raise SettingError(f"{name} is given twice.")
            values[name] = value
    return values


def to_document(config: Config) -> dict[str, Any]:
    """Every value of a config as plain data."""
    document: dict[str, Any] = {"format": storage.VERSIONS["config"], "preset": config.preset}
    for table in TABLES:
        values = getattr(config, table)
        named = {"name": config.algorithm.name} if table == "algorithm" else {}
        fields = {field.name: getattr(values, field.name) for field in dataclasses.fields(values)}
        document[table] = named | {name: value for name, value in fields.items() if value is not None}
    document["env"]["env_kwargs"] = write_env_kwargs(config.env.env_kwargs)
    return document


def to_toml(config: Config) -> str:
    return tomli_w.dumps(to_document(config))
