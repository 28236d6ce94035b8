"""The code that a run was given. No file holds it, so a run stores only that it needed it."""

from dataclasses import dataclass

from elevon.errors import SettingError
from elevon.experience.noise import NoiseFunction
from elevon.networks.custom import Networks, check_code, describe_code
from elevon.storage import PathLike, Tree


@dataclass(frozen=True)
class UserCode:
    noise: NoiseFunction | None = None
    networks: Networks | None = None
    implementation: type | None = None

    def to_tree(self) -> Tree:
        return {"custom_noise": self.noise is not None, "code": describe_code(self.networks, self.implementation)}

    def check(self, stored: Tree, path: PathLike) -> None:
        """Refuse to go on with other code than `to_tree` stored."""
        if stored["custom_noise"] and self.noise is None:
            raise SettingError(f"{path} was trained with a noise function, which is code. Pass noise= again.")
        if self.noise is not None and not stored["custom_noise"]:
            raise SettingError(f"{path} was trained without a noise function. To change that, use start_from.")
        check_code(stored["code"], self.networks, self.implementation)
