"""A variant's config in an experiment's record. An experiment goes on with that, whatever its preset has become."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from elevon import storage
from elevon.experiments import first_recipes
from elevon.experiments.records import record_file, refuse_changes
from elevon.experiments.variants import Variant, changed_settings
from elevon.settings.config import TABLES
from elevon.settings.env_kwargs import comparable_env_kwargs
from elevon.settings.files import from_record, setting_values, to_document
from elevon.storage import PathLike

_NOT_COMPARED = {"id", "seed", "started_from"}  # a start is known by its weights, wherever it lies


def describe_recipe(variant: Variant) -> dict[str, Any]:
    return {"sized": True, "chosen": sorted(variant.given), "config": to_document(variant.config)}


def take_stored_recipe(asked: Variant, stored: Mapping[str, Any], folder: PathLike, kind: str) -> Variant:
    """Refuses a difference in any setting that the user gave, then or now. The others keep their stored values."""
    file, env_kwargs = record_file(folder, kind), asked.config.env.env_kwargs
    with storage.reading(file):
        config, given = from_record(stored["config"], file), set(stored["chosen"])
        refuse_changes(folder, kind, {"preset": config.preset}, {"preset": asked.config.preset})
        comparable = comparable_env_kwargs(env_kwargs)
        if not stored.get("sized"):
            assert asked.description
            if config.preset not in first_recipes.RETUNABLE_PRESETS:  # only auto's choices were listed
                known = {name for table in TABLES for name in stored["config"][table]}
                given = known & changed_settings(dataclasses.replace(config, chosen=frozenset()))
            config = first_recipes.complete(config, given, asked.description)
            comparable = first_recipes.env_kwargs_as_stored(env_kwargs)
            if kind == "study":  # which listed these even if it had worked them out
                given -= {"steps", "episodes", "eval_every"}
    given |= asked.given
    before = setting_values(config) | {"env_kwargs": comparable_env_kwargs(config.env.env_kwargs)}
    now = setting_values(asked.config) | {"env_kwargs": comparable}
    compared = [name for name in before if name in {*given, "env_kwargs"} - _NOT_COMPARED]
    refuse_changes(folder, kind, *({name: values.get(name) for name in compared} for values in (before, now)))
    return dataclasses.replace(asked, config=config.replace(env_kwargs=env_kwargs), given=frozenset(given))
