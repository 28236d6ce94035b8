from types import SimpleNamespace

import pytest

from elevon.errors import StorageError
from elevon.experiments import runner
from elevon.experiments.jobs import Job, Status
from elevon.storage.folders import Folder


def test_the_time_left_counts_only_what_a_resumed_run_has_done_since(monkeypatch, capsys, tmp_path):
    clock = SimpleNamespace(now=0.0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda _: setattr(clock, "now", clock.now + 10))
    monkeypatch.setattr(runner, "time", fake_time)
    statuses = iter([Status(0.5), Status(0.6), Status(1.0, over=True)])
    run = SimpleNamespace(over=False, status=lambda: next(statuses), close=lambda patience: None)
    place = runner.Place(1, lambda job, together: run)

    runner.run_jobs(
        [Job("run", None, None, None, 1)], 1, place, Folder(tmp_path), progress=True, on_end=lambda job, status: "done"
    )

    assert capsys.readouterr().out.splitlines()[:2] == [
        "0 of 1 runs done | 1 running | 50%",
        "0 of 1 runs done | 1 running | 60% | about 0:01:20 left",
    ]


def test_renaming_the_folder_saves_the_runs_and_starts_no_more(tmp_path):
    heard = []

    def start(job, together):
        (tmp_path / "old").rename(tmp_path / "new")
        return SimpleNamespace(stop=lambda: heard.append(job.name), close=lambda patience: None)

    jobs, out = [Job(name, None, None, None, 1) for name in "ab"], Folder(tmp_path / "old")
    with out.hold(".lock", ""), pytest.raises(StorageError, match=r"old was renamed to .*new"):
        runner.run_jobs(jobs, 2, runner.Place(1, start), out, progress=False, on_end=None)
    assert heard == ["a"]
