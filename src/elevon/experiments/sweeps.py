"""`sweep`: every variant with every seed."""

import dataclasses
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from elevon import storage
from elevon.errors import ElevonWarning, SettingError
from elevon.experiments import records
from elevon.experiments.jobs import LOG_FILE, Job, Status, read_result
from elevon.experiments.recipes import describe_recipe, take_stored_recipe
from elevon.experiments.results import RUNS_FILE, Sweep, SweepRun, summarise, write_runs, write_summaries
from elevon.experiments.runner import Place, open_place, run_jobs
from elevon.experiments.supplies import check_supplies, describe_supplies
from elevon.experiments.variants import Variant, Variants, check, list_variants
from elevon.networks.custom import Networks
from elevon.reports.streams import say
from elevon.runs.supplies import Supplies
from elevon.settings.fields import Range, read_count
from elevon.settings.tables import SEED
from elevon.storage import PathLike
from elevon.storage.folders import Folder

MAX_RUNS = 100_000
WRITING_SHARE = 0.02  # of the time, at most, goes to keeping the table of runs up to date
SCORE_EPISODES = Range(1, 1_000_000)


def sweep(
    env: Any,
    algorithm: Variants = None,
    *,
    seeds: int,
    out: PathLike,
    first_seed: int = 0,
    config: PathLike | Sequence[PathLike] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    start_from: Any = None,
    data: Any = None,
    networks: Networks | None = None,
    implementation: type | None = None,
    score_episodes: int = 20,
    processes: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Train every variant on every env with `seeds` seeds, and compare them.

    `env` and `algorithm` are each one value, a list, or a dict from label to value. An algorithm is what `train` takes,
    or the path of a config file. `vary` lists values for settings, and every combination is a variant.
    `start_from`, `data`, `networks` and `implementation` go to every run, as `train` takes them.
    Each final policy is scored without noise on `score_episodes` episodes that its run never saw.
    A run that fails is reported, and the rest go on. The same call again does only what is missing.
    """
    folder = Folder(out)
    first_seed = read_count("first_seed", first_seed, SEED)
    numbers = range(first_seed, first_seed + read_count("seeds", seeds))
    read_count("The last seed", numbers[-1], SEED)
    episodes = read_count("score_episodes", score_episodes, SCORE_EPISODES)
    supplies = Supplies.read(None, networks, implementation, start_from, data)
    variants = list_variants(env, algorithm, config, vary or {}, settings, supplies.start)
    if (count := len(variants) * len(numbers)) > MAX_RUNS:
        raise SettingError(f"That makes {count:,} runs; the limit is {MAX_RUNS:,}.")
    variants = check(variants, supplies, here=ray is None)
    with open_place(processes, ray, variants, networks, implementation) as place:
        result = run_sweep(variants, supplies, numbers, episodes, folder, place, progress)
    if progress:
        say(f"\n{result}\n\nEach run's score is in {result.out / RUNS_FILE}.")
    return result


def run_sweep(
    variants: list[Variant],
    supplies: Supplies,
    seeds: range,
    episodes: int,
    out: Folder,
    place: Place,
    progress: bool,
) -> Sweep:
    outline = {
        "first_seed": seeds.start,
        "seeds": len(seeds),
        "score_episodes": episodes,
        **describe_supplies(supplies),
    }
    with records.claim_folder(out, "sweep") as stored, place.sources.recorded(out):
        if stored is not None:
            check_supplies(supplies, stored, out, "sweep")
            variants = _continued(out, stored, variants, seeds, episodes)
        described = [
            {"env": each.env_label, "label": each.label, "folder": each.folder, **describe_recipe(each)}
            for each in variants
        ]
        records.write_record(out, "sweep", outline | {"variants": described})
        named, runs = Path(str(out)), dict[Job, SweepRun]()
        for variant in variants:
            for seed in seeds:
                name = f"{variant.env_label}, {variant.label}, seed {seed}"
                folder = named / variant.folder / f"seed-{seed}"
                job = Job(name, variant.env, variant.config.replace(seed=seed), folder.absolute(), episodes, supplies)
                runs[job] = _with_result(SweepRun(env=variant.env_label, variant=variant.label, seed=seed, out=folder))

        write_at = 0.0

        def on_end(job: Job, status: Status) -> None:
            nonlocal write_at
            run = _with_result(runs[job])
            runs[job] = run if run.evaluation else dataclasses.replace(run, error=status.error)
            if (began := time.monotonic()) >= write_at:  # a long table must not keep the next run waiting
                write_runs(out, named, list(runs.values()))
                write_at = began + (time.monotonic() - began) / WRITING_SHARE

        # Seed by seed, so that a sweep that is cut short can already compare its variants.
        missing = sorted((job for job, run in runs.items() if not run.evaluation), key=lambda job: runs[job].seed)
        if progress:
            say(f"{len(missing)} of {len(runs)} runs to do, up to {place.slots} at a time, in {out}")
        try:
            run_jobs(missing, len(missing), place, out, progress=progress, on_end=on_end)
        finally:
            write_runs(out, named, list(runs.values()))
        result = Sweep(out=named, runs=list(runs.values()), summaries=summarise(list(runs.values())))
        write_summaries(out, result.summaries)
    if failed := [run for run in result.runs if not run.evaluation]:
        warnings.warn(
            f"{len(failed)} of {len(runs)} runs failed, and are left out of the statistics. "
            f"The first has its log in {failed[0].out / LOG_FILE}: {failed[0].error}",
            ElevonWarning,
            stacklevel=3,
        )
    return result


def _with_result(run: SweepRun) -> SweepRun:
    result = read_result(run.out)
    return dataclasses.replace(run, **vars(result)) if result else run


def _continued(
    out: Folder, stored: Mapping[str, Any], asked: list[Variant], seeds: range, episodes: int
) -> list[Variant]:
    """The variants as they were stored. Only more seeds may be asked for."""
    with storage.reading(records.record_file(out, "sweep")):
        names = [(str(each["env"]), str(each["label"]), str(each["folder"])) for each in stored["variants"]]
        before = _outline([(env, label) for env, label, _ in names], stored["score_episodes"])
        first, last = int(stored["first_seed"]), int(stored["first_seed"] + stored["seeds"] - 1)
        if any(Path(folder).anchor or ".." in Path(folder).parts for *_, folder in names):
            raise ValueError("a variant's folder lies outside the sweep's")
    now = _outline([(each.env_label, each.label) for each in asked], episodes)
    # After its first word, a label lists what differs from the preset, and that changes when the preset is retuned.
    if [label.split()[:1] for _, label, _ in names] == [each.label.split()[:1] for each in asked]:
        now["the list of variants"] = before["the list of variants"]
    records.refuse_changes(out, "sweep", before, now)
    variants = [
        dataclasses.replace(take_stored_recipe(variant, recipe, out, "sweep"), label=label, folder=folder)
        for variant, recipe, (_, label, folder) in zip(asked, stored["variants"], names, strict=True)
    ]
    if first not in seeds or last not in seeds:
        raise SettingError(f"{out} holds a sweep of seeds {first} to {last}. It can gain seeds, but not lose any.")
    return variants


def _outline(labels: list[tuple[str, str]], episodes: int) -> dict[str, Any]:
    envs, variants = (list(dict.fromkeys(column)) for column in zip(*labels, strict=True))
    return {"the list of envs": envs, "the list of variants": variants, "score_episodes": episodes}
