from types import SimpleNamespace

from elevon.experiments import runner
from elevon.experiments.jobs import Job, Status


def test_the_time_left_counts_only_what_a_resumed_run_has_done_since(monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda _: setattr(clock, "now", clock.now + 10))
    monkeypatch.setattr(runner, "time", fake_time)
    statuses = iter([Status(0.5), Status(0.6), Status(1.0, over=True)])
    run = SimpleNamespace(over=False, status=lambda: next(statuses), close=lambda patience: None)
    place = runner.Place(1, lambda job, together: run)

    runner.run_jobs([Job("run", None, None, None, 1)], 1, place, progress=True, on_end=lambda job, status: "done")

    assert capsys.readouterr().out.splitlines()[:2] == [
        "0 of 1 runs done | 1 running | 50%",
        "0 of 1 runs done | 1 running | 60% | about 0:01:20 left",
    ]
