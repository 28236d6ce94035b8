"""One config of four tables, addressed by flat names."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from elevon.errors import SettingError, nearest
from elevon.settings.algorithms import ALGORITHMS, Algorithm
from elevon.settings.fields import field_types
from elevon.settings.tables import EnvSettings, ObservationSettings, RunSettings

TABLES = ("env", "observation", "algorithm", "run")

# Giving a setting withdraws those from a weaker source that would override it.
_WITHDRAWS: dict[str, dict[str, Any]] = {
    "hidden": {"actor_hidden": (), "critic_hidden": ()},
    "steps": {"episodes": None, "minutes": None},
    "episodes": {"steps": None, "minutes": None},
    "minutes": {"steps": None, "episodes": None},
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """Every setting of a run. Read one by its flat name, as in `config.gamma`."""

    preset: str
    algorithm: Algorithm
    env: EnvSettings = field(default_factory=EnvSettings)
    observation: ObservationSettings = field(default_factory=ObservationSettings)
    run: RunSettings = field(default_factory=RunSettings)
    chosen: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # by the user, not by a preset

    def __getattr__(self, name: str) -> Any:
        for table in TABLES:
            values = vars(self).get(table)
            if values is not None and name in field_types(type(values)):
                return getattr(values, name)
        raise AttributeError(f"There is no setting {name!r}.")

    def replace(self, **values: Any) -> "Config":
        """A copy with these settings changed. `env_kwargs` and `read_as` keep the entries that are not named."""
        for name in list(values):
            values = _WITHDRAWS.get(name, {}) | values
        tables = {table: getattr(self, table) for table in TABLES}
        table_of = {name: table for table in TABLES for name in field_types(type(tables[table]))}
        for name in values.keys() - table_of.keys():
            raise SettingError(self._explain_unknown(name, table_of))
        for name, value in values.items():
            if isinstance(value, Mapping) and isinstance(earlier := getattr(self, name), dict):
                values[name] = {**earlier, **value}
        for table in {table_of[name] for name in values}:
            changes = {name: value for name, value in values.items() if table_of[name] == table}
            tables[table] = dataclasses.replace(tables[table], **changes)
        return Config(preset=self.preset, chosen=self.chosen.union(values), **tables)

    def _explain_unknown(self, name: str, known: Mapping[str, str]) -> str:
        owners = [other.__name__ for other in ALGORITHMS.values() if name in field_types(other)]
        if owners:
            return f"{name} is a setting of {' and '.join(owners)}, not of {type(self.algorithm).__name__}."
        return f"There is no setting {name!r}.{nearest(name, known)}"


def suggest(config: Config, values: Mapping[str, Any]) -> Config:
    """Apply values that yield to whatever the user chose."""
    kept = {name: getattr(config, name) for name in config.chosen}
    return dataclasses.replace(config.replace(**{**values, **kept}), chosen=config.chosen)
