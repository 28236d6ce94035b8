"""A variant's config in an experiment's record. An experiment goes on with that, whatever its preset has become."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from elevon import storage
from elevon.experiments.records import record_file, refuse_changes
from elevon.experiments.variants import Variant
from elevon.settings.config import Config
from elevon.settings.env_kwargs import comparable_env_kwargs, write_env_kwargs
from elevon.settings.files import from_record, to_record
from elevon.storage import PathLike
from elevon.storage.upgrades import first_recipes

_NOT_COMPARED = {"id", "seed", "started_from"}  # a start is known by its weights, wherever it lies


def describe_recipe(variant: Variant) -> dict[str, Any]:
    return {"sized": True, "chosen": sorted(variant.given), "config": to_record(variant.config)}


def take_stored_recipe(asked: Variant, stored: Mapping[str, Any], folder: PathLike, kind: str) -> Variant:
    """Refuses a difference in any setting that the user gave, then or now. The others keep their stored values."""
    file = record_file(folder, kind)
    with storage.reading(file):
        recipe = first_recipes.sized(dict(stored), kind, _facts(asked))
        config = from_record(recipe["config"], file)
        given = asked.given.union(recipe["chosen"])
    refuse_changes(folder, kind, {"preset": config.preset}, {"preset": asked.config.preset})
    compared = (given | {"env_kwargs"}) - _NOT_COMPARED
    refuse_changes(folder, kind, _comparable(config, compared), _comparable(asked.config, compared))
    config = config.replace(env_kwargs=asked.config.env.env_kwargs, started_from=asked.config.run.started_from)
    return dataclasses.replace(asked, config=config, given=given)


def _comparable(config: Config, names: frozenset[str]) -> dict[str, Any]:
    values = config.values | {"env_kwargs": comparable_env_kwargs(config.env.env_kwargs)}
    return {name: value for name, value in values.items() if name in names}


def _facts(variant: Variant) -> first_recipes.EnvFacts:
    task = variant.task
    assert task
    written = write_env_kwargs(variant.config.env.env_kwargs)
    return first_recipes.EnvFacts(task.size, task.bounds.size, task.has_images, task.env.episode_limit, written)
