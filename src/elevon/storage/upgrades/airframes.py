"""Before version 3, a multirotor had the Crazyflie's value for each number that its datasheet left out."""

from typing import Any

from elevon.storage.tagged import Tree

_CRAZYFLIE = {
    "mass": 0.03,
    "arm": 0.043,
    "inertia": [1.43e-5, 1.43e-5, 2.89e-5],
    "thrust_coefficient": 2.3e-8,
    "torque_coefficient": 7.8e-10,
    "motor_lag": 0.072,
    "max_rotor_speed": 2500.0,
}


def _complete(env: Any, name: Any = "") -> None:
    """`env` is a table of env settings. `name` stands in for its id, where that is kept elsewhere."""
    if not (isinstance(env, dict) and isinstance(given := env.get("env_kwargs"), dict)):
        return
    env_id = str(name or env.get("id")).rpartition(":")[2]
    if env_id in ("elevon/Multirotor-v0", "elevon/Multirotor") and given.keys() & _CRAZYFLIE.keys():
        env["env_kwargs"] = _CRAZYFLIE | given


def config(tree: Tree) -> None:
    """A file that names no format was written by hand, and so gets today's estimates."""
    if "format" in tree:
        _complete(tree.get("env"))


def interface(tree: Tree) -> None:
    _complete(tree["interface"]["env"])


def study(tree: Tree) -> None:
    _complete(tree["config"]["env"], tree["env"])


def sweep(tree: Tree) -> None:
    for variant in tree["variants"]:
        study(variant)
