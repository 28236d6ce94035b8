"""`tune`: a search over settings, whose best few are checked again on fresh seeds."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from elevon import shell, storage
from elevon.errors import ElevonError, SettingError, import_extra
from elevon.evaluation.scoring import format_return
from elevon.experiments import records
from elevon.experiments.jobs import LOG_FILE, Job, Status, read_result
from elevon.experiments.recipes import describe_recipe, take_stored_recipe
from elevon.experiments.results import Sweep
from elevon.experiments.runner import Place, open_place, run_jobs
from elevon.experiments.search import Search, Trial
from elevon.experiments.spaces import Space, describe_space, extremes, plain_value, read_space
from elevon.experiments.supplies import check_supplies, describe_supplies
from elevon.experiments.sweeps import SCORE_EPISODES, run_sweep
from elevon.experiments.variants import Variant, VariantLike, check, list_variants
from elevon.networks.custom import Networks
from elevon.reports.streams import say
from elevon.runs.supplies import Supplies
from elevon.settings.config import Config
from elevon.settings.fields import Range, read_count, show_value
from elevon.settings.files import to_toml
from elevon.storage import PathLike
from elevon.storage.folders import Folder

BEST_FILE, TRIALS_FILE = "best.toml", "trials.csv"
TRIALS, FEW = Range(1, 10_000), Range(1, 100)
FRESH_SEEDS = 1_000_000  # how far the check's seeds lie from the trials'
EVALUATIONS = 5  # in a trial, at least, unless eval_every is given


@dataclass(frozen=True, kw_only=True)
class Study:
    """A finished search. `config` is the winner's, and `check` the sweep on fresh seeds that chose it."""

    out: Path
    config: Config
    winner: Trial
    trials: list[Trial]
    check: Sweep


def tune(
    env: Any,
    algorithm: VariantLike | None = None,
    *,
    trials: int,
    out: PathLike,
    config: PathLike | None = None,
    space: PathLike | Mapping[str, Any] | None = None,
    prune: bool = True,
    finalists: int = 3,
    seeds: int = 3,
    first_seed: int = 0,
    start_from: Any = None,
    data: Any = None,
    networks: Networks | None = None,
    implementation: type | None = None,
    score_episodes: int = 20,
    processes: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Search for settings that score best within a run's budget, and write them to `best.toml` in `out`.

    Trial 0 has the starting settings. `space` replaces the algorithm's own search space; settings that are given by
    name are not searched. Trial 0 and the best `finalists` of the others are then run with `seeds` fresh seeds each.
    The same call again continues the study, and `trials` is its new total.
    """
    folder = Folder(out)
    total, finalists = read_count("trials", trials, TRIALS), read_count("finalists", finalists, FEW)
    first_seed = read_count("first_seed", first_seed, Range(0, 2**52))
    fresh = range(first_seed + FRESH_SEEDS, first_seed + FRESH_SEEDS + read_count("seeds", seeds, FEW))
    episodes = read_count("score_episodes", score_episodes, SCORE_EPISODES)
    supplies = Supplies.read(None, networks, implementation, start_from, data)
    start, *others = list_variants(env, algorithm, config, {}, settings, supplies.start)
    if others:
        raise SettingError("tune takes one env and one algorithm.")
    start = _with_enough_evaluations(check([start], supplies, here=ray is None)[0])
    searched = read_space(space, start.config, settings)
    ends = check((_changed(start, values) for values in extremes(searched)), supplies, here=ray is None)
    import_extra("optuna", "tune")
    with (
        open_place(processes, ray, [start, *ends], networks, implementation) as place,
        records.claim_folder(folder, "study") as stored,
        place.sources.recorded(folder),
    ):
        if stored is not None:
            check_supplies(supplies, stored, folder, "study")
            start = take_stored_recipe(start, stored, folder, "study")
        study = _Ledger(folder, start, supplies, searched, first_seed, episodes, stored)
        search = Search(searched, {name: plain_value(start.config, name) for name in searched})
        _run_trials(study, search, total, place, prune=prune, progress=progress)
        chosen = study.finalists(finalists)
        variants = [
            dataclasses.replace(_changed(start, trial.values), label=_name(trial), folder=f"trial-{trial.number}")
            for trial in chosen
        ]
        if progress:
            say(f"\nChecking {', '.join(map(_name, chosen))} on fresh seeds.")
        sweep = run_sweep(variants, supplies, fresh, episodes, study.check_folder(chosen), place, progress)
        ranks = [(-row.failed, row.iqm or 0.0) for row in sweep.summaries]
        best = ranks.index(max(ranks))
        if not sweep.summaries[best].finished:
            raise ElevonError(f"Every run of the check failed. The first: {sweep.runs[0].error}")
        winning = variants[best].config.replace(id=start.env if isinstance(start.env, str) else "")
        storage.write_atomically(Path(folder, BEST_FILE), to_toml(winning).encode())
    named = Path(str(folder))
    if progress:
        values = show_value(chosen[best].values) or "the starting settings"
        say(f"\n{sweep}\n\nThe winner is {_name(chosen[best])}: {values}")
        say(f"To train with its settings, pass {shell.flag('config', named / BEST_FILE)}")
    return Study(out=named, config=winning, winner=chosen[best], trials=study.trials, check=sweep)


class _Ledger:
    """The study's record, which is written whenever it changes."""

    def __init__(
        self,
        out: Folder,
        start: Variant,
        supplies: Supplies,
        space: Space,
        first_seed: int,
        episodes: int,
        stored: Mapping[str, Any] | None,
    ) -> None:
        self.out, self._start, self._space, self.first_seed, self._episodes = out, start, space, first_seed, episodes
        outline = {"env": start.env_label, "first_seed": first_seed, "score_episodes": episodes}
        outline["space"] = describe_space(space)
        self._description = outline | describe_recipe(start) | describe_supplies(supplies)
        self._supplies = supplies
        self.trials: list[Trial] = []
        self._checks: list[list[int]] = []
        if stored is not None:
            file = records.record_file(out, "study")
            with storage.reading(file):
                before = {name: stored[name] for name in outline}
                self.trials = [_read_trial(number, fields, space) for number, fields in enumerate(stored["trials"])]
                self._checks = list(stored["checks"])
            records.refuse_changes(out, "study", before, outline)
        self._write()

    def note(self, trial: Trial) -> None:
        self.trials[trial.number : trial.number + 1] = [trial]
        self._write()

    def job(self, trial: Trial) -> Job:
        config = self._start.config.replace(**trial.values, seed=self.first_seed + trial.number)
        return Job(
            _name(trial), self._start.env, config, self._folder(trial), self._episodes, self._supplies, watched=True
        )

    def finalists(self, count: int) -> list[Trial]:
        finished = [trial for trial in self.trials if trial.state == "finished"]
        if not finished:
            first = self.trials[0]
            raise ElevonError(
                f"No trial finished. The first has its log in {self._folder(first) / LOG_FILE}: {first.error}"
            )
        others = sorted((trial for trial in finished if trial.number), key=lambda trial: -(trial.score or 0.0))
        return [trial for trial in finished if not trial.number] + others[:count]

    def check_folder(self, finalists: list[Trial]) -> Folder:
        """More trials may bring other finalists, who get a sweep of their own."""
        numbers = [trial.number for trial in finalists]
        if numbers not in self._checks:
            self._checks.append(numbers)
            self._write()
        return Folder(Path(str(self.out), f"check-{self._checks.index(numbers) + 1}"))

    def _folder(self, trial: Trial) -> Path:
        return Path(self.out, "trials", f"{trial.number:03d}")

    def _write(self) -> None:
        trials = [{name: value for name, value in asdict(each).items() if value is not None} for each in self.trials]
        records.write_record(self.out, "study", self._description | {"checks": self._checks, "trials": trials})
        rows = (
            (each.number, each.state, each.score, *(_cell(each.values.get(name)) for name in self._space), each.error)
            for each in self.trials
        )
        records.write_csv(Path(self.out, TRIALS_FILE), ("trial", "state", "score", *self._space, "error"), rows)


def _run_trials(study: _Ledger, search: Search, total: int, place: Place, *, prune: bool, progress: bool) -> None:
    again = [trial for trial in study.trials if trial.state in ("unfinished", "failed")]
    new = range(len(study.trials), total)
    numbers: dict[Job, int] = {}
    judged: dict[Job, int] = {}
    pruned: dict[Job, list[float]] = {}

    def trials() -> Iterator[Trial]:
        yield from (Trial(number=trial.number, values=trial.values) for trial in again)
        for number in new:
            values = search.suggest(study.trials, study.first_seed + number) if number else {}
            yield Trial(number=number, values=values)

    def jobs() -> Iterator[Job]:
        for trial in trials():
            try:
                job = study.job(trial)
            except SettingError as error:  # values that are allowed alone, but not together
                study.note(dataclasses.replace(trial, state="failed", error=str(error)))
                continue
            study.note(trial)
            numbers[job] = trial.number
            yield job

    def should_stop(job: Job, status: Status) -> bool:
        is_new = len(status.evaluations) > judged.get(job, 0)
        judged[job] = len(status.evaluations)
        if prune and is_new and numbers[job] and search.is_hopeless(status.evaluations, study.trials):
            pruned[job] = status.evaluations
        return job in pruned

    def on_end(job: Job, status: Status) -> str:
        trial = dataclasses.replace(study.trials[numbers[job]], evaluations=status.evaluations)
        if result := read_result(job.folder):
            trial, words = dataclasses.replace(trial, state="finished", score=result.evaluation.mean), ""
        elif job in pruned:
            trial, words = dataclasses.replace(trial, state="pruned", evaluations=pruned[job]), "pruned"
        else:
            trial, words = dataclasses.replace(trial, state="failed", error=status.error), f"failed. {status.error}"
        study.note(trial)
        return f"{words or format_return(trial.score or 0.0)} | {show_value(trial.values) or 'the starting settings'}"

    run_jobs(jobs(), len(again) + len(new), place, study.out, progress=progress, on_end=on_end, should_stop=should_stop)


def _with_enough_evaluations(start: Variant) -> Variant:
    """To prune by."""
    run = start.config.run
    if "eval_every" in start.given or not (run.steps and run.eval_every):
        return start
    interval = min(run.eval_every, max(run.steps // EVALUATIONS, 1))
    return dataclasses.replace(start, config=start.config.replace(eval_every=interval))


def _read_trial(number: int, fields: Mapping[str, Any], space: Space) -> Trial:
    trial = Trial(**fields)
    score = float(trial.score) if trial.state == "finished" else None  # type: ignore[arg-type]
    if trial.number != number or trial.state not in ("unfinished", "finished", "pruned", "failed"):
        raise ValueError(f"trial {number} is not in order")
    values = {name: trial.values[name] for name in space if name in trial.values}
    return dataclasses.replace(trial, values=values, score=score, evaluations=list(map(float, trial.evaluations)))


def _changed(variant: Variant, values: Mapping[str, Any]) -> Variant:
    return dataclasses.replace(variant, config=variant.config.replace(**values), given=variant.given.union(values))


def _name(trial: Trial) -> str:
    return f"trial {trial.number}"


def _cell(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value
