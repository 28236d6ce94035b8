"""From version 3 on, a run's config says that it is complete, and its record says where each value came from."""

from elevon.storage.tagged import Tree

# The settings of each algorithm in release 0.1.0. A file with fewer is not one that Elevon wrote.
_FEWEST_SETTINGS = {"ddpg": 56, "sac": 39, "ppo": 28}


def config(tree: Tree) -> None:
    """A run's file has what was worked out for it. What `elevon presets` printed has every setting but those."""
    table = tree.get("algorithm")
    if not ("format" in tree and "preset" in tree and isinstance(table, dict)):
        return
    if len(table) > _FEWEST_SETTINGS.get(str(table.get("name")), len(table)):
        run = tree.get("run")
        is_printed = isinstance(run, dict) and run.keys().isdisjoint({"eval_every", "threads"})
        tree.setdefault("template" if is_printed else "complete", True)


def record(tree: Tree) -> None:
    """Only an experiment knew which values had been given."""
    tree["config"]["origins"] = dict.fromkeys(tree.get("chosen", ()), "GIVEN")


def sweep(tree: Tree) -> None:
    for variant in tree["variants"]:
        record(variant)
