"""A run stays in one folder, whatever happens to the working folder or to its own name."""

import os
import shutil
from pathlib import Path

import pytest
from runs.records import assert_same_run
from sample_envs import Point, resume, train

from elevon.errors import StorageError

SAVED_OFTEN = {"checkpoint_every": 10, "eval_every": 20, "eval_episodes": 1, "tensorboard": True}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(Point, steps=60, out=tmp_path_factory.mktemp("whole"), **SAVED_OFTEN).out


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("method", ["__init__", "step"])
def test_an_env_that_changes_the_working_folder_leaves_one_whole_run(method, whole, tmp_path):
    (assets := tmp_path / "assets").mkdir()

    def wander(*arguments):
        os.chdir(assets)
        return getattr(Point, method)(*arguments)

    env = type("Wandering", (Point,), {method: wander})
    assert train(env, steps=25, out="run", **SAVED_OFTEN).out == tmp_path / "run"
    os.chdir(tmp_path)
    resume("run", env=env, steps=60)
    assert_same_run(tmp_path / "run", whole)
    assert not list(assets.iterdir())


@pytest.mark.parametrize(("old", "new", "found"), [("runs/a", "b", "b"), ("runs", "kept", "kept/a")])
def test_a_run_follows_its_folder_when_that_is_renamed(old, new, found, whole, tmp_path):
    def rename(report):
        if report.episodes == 2:
            Path(old).rename(new)
            Path("runs/a").mkdir(parents=True)  # as the next run of that name would

    run = train(Point, steps=60, out="runs/a", callback=rename, **SAVED_OFTEN)
    assert run.out == tmp_path / found
    assert_same_run(found, whole)
    assert not list(Path("runs/a").iterdir())


def test_a_run_whose_folder_is_deleted_stops_and_says_so():
    with pytest.raises(StorageError, match="run was deleted") as caught:
        train(Point, steps=60, out="run", callback=lambda report: shutil.rmtree("run"), **SAVED_OFTEN)
    assert "is saved" not in "".join(caught.value.__notes__)
    assert not Path("run").exists()


def test_out_keeps_the_name_that_it_was_given():
    assert train(Point, steps=5, out="run").out == Path("run")
