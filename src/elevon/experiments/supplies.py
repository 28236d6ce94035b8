"""The supplies in an experiment's record. It goes on only with the same code, the same start and the same data."""

import zlib
from collections.abc import Mapping
from typing import Any

from elevon import storage
from elevon.errors import SettingError
from elevon.experiments.records import record_file
from elevon.recipes.starts import Start
from elevon.runs.supplies import Supplies
from elevon.storage import PathLike


def describe_supplies(supplies: Supplies) -> dict[str, Any]:
    return {
        "code": supplies.code,
        "start_from": _checksum(supplies.start) if supplies.start else None,
        "data": " ".join(f"{recording.checksum():x}" for recording in supplies.data) or None,
    }


def check_supplies(supplies: Supplies, stored: Mapping[str, Any], folder: PathLike, kind: str) -> None:
    now = describe_supplies(supplies)
    with storage.reading(record_file(folder, kind)):
        code = {name: stored["code"][name] for name in now["code"]}
    supplies.check_code(code)
    if (before := stored.get("start_from")) != now["start_from"]:
        how = "from other weights: pass the same start_from" if before else "afresh: leave out start_from"
        raise SettingError(f"{folder} holds a {kind} whose runs started {how}, or choose another folder.")
    if (before := stored.get("data")) != now["data"]:
        how = "other data: pass the same data" if before else "no data: leave out data"
        raise SettingError(f"{folder} holds a {kind} whose runs had {how}, or choose another folder.")


def _checksum(start: Start) -> str:
    weights = start.learner["networks"]["online"] if start.has_critic else start.learner["policy"].weights
    return f"{sum(zlib.crc32(array.tobytes()) for array in weights.values()):x}"  # whatever their names and order
