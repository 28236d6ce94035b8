import csv
import shutil
import subprocess
import sys

import pytest
from experiments.isolated_ray import ADDRESS, IsolatedCluster, obstacle
from experiments.project import ENV, TINY, TINY_FLAGS, lingering, press_ctrl_c, same_weights, write_project

import elevon
from elevon.metrics import read_metrics

pytest.importorskip("ray")
SWEEP = ["sweep", ENV, "--preset", "ddpg", *TINY_FLAGS, "--ray", ADDRESS]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def head_signals(tmp_path_factory):
    return tmp_path_factory.mktemp("head") / "lingering"


@pytest.fixture(scope="module")
def cluster(project, head_signals):
    if reason := obstacle():
        pytest.skip(reason)
    cluster = IsolatedCluster(hidden=project)
    try:
        cluster.add_node(2, {"LINGER_IN": str(head_signals)})
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def local(project, cluster):
    return elevon.sweep(f"{project}/{ENV}", "ddpg", seeds=3, out=project / "local", progress=False, **TINY)


def start(cluster, project, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return cluster.popen([sys.executable, "-m", "elevon", *arguments], cwd=project, start_new_session=True, **pipes)


def finish(command, status=0):
    output, _ = command.communicate(timeout=300)
    assert command.returncode == status, output
    return output


def test_a_sweep_outlives_a_node_and_has_a_local_sweeps_weights(cluster, project, local, tmp_path):
    doomed = cluster.add_node(1, {"LINGER_IN": str(tmp_path)})
    command = start(cluster, project, *SWEEP, "--seeds", "3", "--out", "remote")
    lingering(tmp_path, 1, command)
    cluster.kill(doomed)
    assert "so it was run again" in finish(command)
    with (project / "remote/runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row, run in zip(rows, local.runs, strict=True):
        assert float(row["score"]) == run.score
        assert same_weights(project / "remote" / row["folder"], run.out)


def test_ctrl_c_brings_a_run_back_and_it_goes_on_from_there(cluster, project, local, head_signals):
    arguments = (*SWEEP, "--seeds", "1", "--out", "stopped")
    head_signals.mkdir()
    try:
        command = start(cluster, project, *arguments)
        lingering(head_signals, 1, command)
        press_ctrl_c(command)
        finish(command, 130)
    finally:
        shutil.rmtree(head_signals)
    (folder,) = project.glob("stopped/*/*/seed-0")
    assert 70 <= read_metrics(folder)["steps"][-1] < TINY["steps"]
    finish(start(cluster, project, *arguments))
    assert "Resuming at step" in (folder / "log.txt").read_text()
    assert same_weights(folder, local.runs[0].out)


def test_envs_on_actors_teach_what_local_envs_do(cluster, project):
    train = ("train", f"{project}/{ENV}", "--preset", "ddpg", *TINY_FLAGS, "--n-envs", "2", "--ray", ADDRESS)
    finish(start(cluster, project, *train, "--out", "actors"))
    run = elevon.train(f"{project}/{ENV}", "ddpg", n_envs=2, out=project / "alone", progress=False, **TINY)
    assert same_weights(project / "actors", run.out)


JOIN = f"""
import os, ray
from elevon.envs.remote import connect

del os.environ["RAY_USAGE_STATS_ENABLED"]
with connect({ADDRESS!r}, 1):
    print(dict(ray.get_runtime_context().runtime_env), os.environ["RAY_USAGE_STATS_ENABLED"])
"""


def test_joining_under_uv_run_uploads_no_folder_and_asks_for_no_reports(cluster, tmp_path):
    """Ray looks for a parent process whose command is `uv run`. Here that is a shell, whose script is named run."""
    (tmp_path / "uv").symlink_to(shutil.which("sh"))
    (tmp_path / "run").write_text(f'{sys.executable} "$@"\nexit $?')
    (tmp_path / "join.py").write_text(JOIN)
    command = cluster.popen([tmp_path / "uv", "run", "join.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    assert finish(command).split() == ["{}", "0"]
