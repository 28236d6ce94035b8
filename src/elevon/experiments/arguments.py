"""What every run of an experiment is given beside its settings: the user's code, and what to start from."""

import dataclasses
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from elevon import storage
from elevon.data.recordings import Data, read_data
from elevon.errors import SettingError
from elevon.experiments.records import record_file
from elevon.networks.custom import Networks, check_code, check_networks, describe_code
from elevon.storage import PathLike

if TYPE_CHECKING:
    from elevon.runs.checkpoint import Stored


@dataclass(frozen=True)
class RunArguments:
    networks: Networks | None = None
    implementation: type | None = None
    start: "Stored | None" = None
    data: Data = ()

    @classmethod
    def read(
        cls, networks: Networks | None, implementation: type | None, start_from: Any, data: Any = None
    ) -> "RunArguments":
        """The start is read once, so that all runs get the same weights even if its source goes on learning."""
        from elevon.runs.fine_tuning import read_start

        describe_code(networks, implementation)  # refuses what is no such code
        if start := read_start(start_from):
            check_networks(start.tree["code"], networks)
            start = dataclasses.replace(start, tree=start.tree | {"rows": None})  # an agent's replay
        return cls(networks, implementation, start, read_data(data))

    def describe(self) -> dict[str, Any]:
        starts = {"start_from": self._start_checksum(), "data": self._data_checksum()}
        return {"code": describe_code(self.networks, self.implementation), **starts}

    def check(self, stored: Mapping[str, Any], folder: PathLike, kind: str) -> None:
        """Refuse to continue an experiment with other code, other weights or other data than its record describes."""
        with storage.reading(record_file(folder, kind)):
            code = describe_code(None, None) | stored.get("code", {})
        check_code(code, self.networks, self.implementation)
        if (before := stored.get("start_from")) != self._start_checksum():
            how = "from other weights: pass the same start_from" if before else "afresh: leave out start_from"
            raise SettingError(f"{folder} holds a {kind} whose runs started {how}, or choose another folder.")
        if (before := stored.get("data")) != self._data_checksum():
            how = "other data: pass the same data" if before else "no data: leave out data"
            raise SettingError(f"{folder} holds a {kind} whose runs had {how}, or choose another folder.")

    def _data_checksum(self) -> str | None:
        return " ".join(f"{recording.checksum():x}" for recording in self.data) or None

    def _start_checksum(self) -> str | None:
        if self.start is None:
            return None
        learner = self.start.tree["learner"]
        weights = (learner["policy"].weights if "policy" in learner else learner["networks"]["online"]).values()
        return f"{sum(zlib.crc32(array.tobytes()) for array in weights):x}"  # whatever their names and order
