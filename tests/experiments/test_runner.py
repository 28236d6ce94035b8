from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import elevon
from elevon.errors import StorageError
from elevon.experiments import cluster, runner
from elevon.experiments.jobs import Job, Status
from elevon.storage.folders import Folder


def test_the_time_left_counts_only_what_a_resumed_run_has_done_since(monkeypatch, capsys, tmp_path):
    clock = SimpleNamespace(now=0.0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda _: setattr(clock, "now", clock.now + 10))
    monkeypatch.setattr(runner, "time", fake_time)
    statuses = iter([Status(0.5), Status(0.6), Status(1.0, over=True)])
    run = SimpleNamespace(over=False, status=lambda: next(statuses), close=lambda patience: None)
    place = runner.Place(1, lambda job, together: run, None)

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
        runner.run_jobs(jobs, 2, runner.Place(1, start, None), out, progress=False, on_end=None)
    assert heard == ["a"]


@pytest.mark.parametrize(("plugins", "cpus", "share", "neighbours"), [(["cuda"], 8, 0.3333, 3), ([], 24, 0, 0)])
def test_runs_on_a_cluster_reserve_even_shares_of_its_gpus_if_jax_can_use_them(
    plugins, cpus, share, neighbours, monkeypatch
):
    nodes = [{"Alive": True, "Resources": resources} for resources in ({"CPU": 8, "GPU": 2}, {"CPU": 16})]
    ray = Mock(nodes=lambda: nodes, cluster_resources=lambda: {"CPU": 24, "GPU": 2})
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(cluster, "entry_points", lambda group: plugins)
    monkeypatch.setattr(cluster, "RemoteRun", lambda ray, new_actor, bundle, job: new_actor())
    place = cluster.Cluster(ray, None)
    place.start(Job("run", None, elevon.preset("ddpg"), None, 1), 5)
    assert place.cpus == cpus
    ray.remote().options.assert_called_once_with(num_cpus=1, num_gpus=share)
    ray.remote().options().remote.assert_called_once_with(neighbours)
