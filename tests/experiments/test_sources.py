"""An experiment goes on only with the code that its runs had."""

import shutil
import subprocess
import sys

import pytest
from experiments.project import ENV, TINY, write_project

import elevon
from elevon.envs import names
from elevon.experiments import runner
from elevon.experiments.sources import Sources

CODE = """
from elevon import Networks
from elevon.algorithms.ddpg import DDPGAlgorithm

class Mine(DDPGAlgorithm):
    rate = 0.3

networks = Networks(actor=lambda inputs, outputs, key: 0.3)
"""


class Started(Exception):
    pass


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Runs are not made here: an experiment that gets as far as one raises Started."""

    def start(job, *_):
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / "metrics.csv").touch()
        raise Started

    monkeypatch.setattr(runner, "LocalRun", start)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.delitem(sys.modules, "rewards", raising=False)
    monkeypatch.chdir(write_project(tmp_path))
    for name in ("nets.py", "mine.py"):
        (tmp_path / name).write_text(CODE)
    yield tmp_path
    sys.modules.pop("rewards", None)


def begin(verb, error=Started, message=None):
    code = {"networks": names.load("nets.py:networks"), "implementation": names.load("mine.py:Mine")}
    size = {"seeds": 1} if verb == "sweep" else {"trials": 1, "space": {"gamma": [0.9]}}
    with pytest.raises(error, match=message):
        getattr(elevon, verb)(ENV, "ddpg", out="out", progress=False, **size, **code, **TINY)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("verb", "name", "old", "new"),
    [
        ("sweep", "target.py", "self.left = 10", "self.left = 5"),
        ("sweep", "rewards.py", "-abs", "abs"),
        ("sweep", "data/goal.json", "0.3", "0.4"),
        ("sweep", "nets.py", "0.3", "0.4"),
        ("tune", "mine.py", "0.3", "0.4"),
    ],
)
def test_a_changed_file_is_named(verb, name, old, new, project):
    begin(verb)
    edit(project / name, old, new)
    begin(verb, elevon.ElevonError, f"{name.rpartition('/')[2]}.* changed")
    (project / "out/sources.toml").unlink()
    begin(verb)


def test_a_comment_is_no_change_and_a_sweep_that_kept_no_run_takes_any(project):
    begin("sweep")
    edit(project / "target.py", "self.left = 10", "self.left = 10  # steps")
    begin("sweep")
    shutil.rmtree(next(project.glob("out/*/ddpg/seed-0")))
    edit(project / "target.py", "self.left = 10", "self.left = 5")
    begin("sweep")


def test_no_run_starts_after_an_edit(project):
    sources = Sources(ENV)
    sources.refuse_edits()
    edit(project / "target.py", "self.left = 10", "self.left = 5")
    with pytest.raises(elevon.ElevonError, match=r"target\.py changed between two runs"):
        sources.refuse_edits()


def test_a_file_that_the_env_writes_is_no_source(project):
    (project / "metrics.csv").touch()
    for steps in ("1", "2"):
        (project / "log.csv").write_text(f"opened {steps}")
        with Sources((ENV, {"log": "log.csv"})).recorded(project):
            (project / "log.csv").write_text(steps)


SCRIPT = """
import numpy as np
from elevon import ElevonError
from elevon.experiments.sources import Sources

MASS, SEEDS = 2, 3
random = np.random.default_rng()

class Plant:
    def step(self, action):
        return action / MASS + random.normal()

try:
    with Sources(Plant).recorded("."):
        pass
except ElevonError as error:
    print(error)
"""


def test_of_a_script_only_the_envs_part_counts(tmp_path):
    def said(script):
        (tmp_path / "main.py").write_text(script)
        return subprocess.check_output([sys.executable, "main.py"], cwd=tmp_path, text=True)

    (tmp_path / "metrics.csv").touch()
    assert said(SCRIPT) == said("print(end='')" + SCRIPT.replace("2, 3", "2, 10")) == ""
    assert "the script's code" in said(SCRIPT.replace("2, 3", "4, 3"))
    assert "the script's code" in said(SCRIPT.replace("action / MASS", "action * MASS"))
