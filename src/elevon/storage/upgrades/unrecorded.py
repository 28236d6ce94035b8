"""Before version 3, an experiment recorded no array among its env's arguments, nor that a Task has no limit."""

import json

from elevon.storage.tagged import ARRAY, Tree


def study(tree: Tree) -> None:
    tree["lacks_env_facts"] = True


def sweep(tree: Tree) -> None:
    for variant in tree["variants"]:
        study(variant)


def fill_in(recipe: Tree, asked_env: Tree) -> None:
    """They are taken from the call that goes on with it, and from then on are compared like any other value."""
    if not recipe.pop("lacks_env_facts", False):
        return
    env = recipe["config"]["env"]
    arrays = {name: value for name, value in asked_env["env_kwargs"].items() if f'"{ARRAY}"' in json.dumps(value)}
    env["env_kwargs"] = arrays | env["env_kwargs"]
    if asked_env.get("max_episode_steps") == 0:
        env.setdefault("max_episode_steps", 0)
