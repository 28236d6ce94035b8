import shutil
import struct
import sys
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import elevon
from elevon.metrics import MetricsWriter, read_metrics
from elevon.reports.tensorboard import TensorBoardCallback

TINY = {"hidden": (8,), "batch_size": 8, "warmup_steps": 20, "max_episode_steps": 10, "eval_every": 40}
TAGS = {"episode/return": "return", "evaluation/return": "eval_return", "learning/critic_loss": "critic_loss"}


def read_points(run):
    """Every point in every event file, with none of the purging that some readers do."""
    points = defaultdict(list)
    for path in sorted((run / "tensorboard").iterdir()):
        with path.open("rb") as file:
            while header := file.read(12):
                event = Event.FromString(file.read(struct.unpack("<QI", header)[0] + 4)[:-4])
                for value in event.summary.value:
                    points[value.tag].append((event.step, value.simple_value))
    return points


def assert_mirrors_metrics(run):
    points, metrics = read_points(run), read_metrics(run)
    for tag, column in TAGS.items():
        known = ~np.isnan(metrics[column])
        expected = dict(zip(metrics["steps"][known], metrics[column][known], strict=True))
        assert expected
        np.testing.assert_allclose(points[tag], list(expected.items()), rtol=1e-6)


def test_points_match_the_metrics_and_a_resume_doubles_none(tmp_path):
    run = tmp_path / "run"
    elevon.train("Pendulum-v1", "ddpg", steps=60, out=run, tensorboard=True, progress=False, **TINY)
    assert_mirrors_metrics(run)
    shutil.copytree(run / "checkpoint", tmp_path / "earlier")
    elevon.resume(run, steps=120, progress=False)
    assert_mirrors_metrics(run)

    # As if the run had been killed long after its last checkpoint.
    shutil.rmtree(run / "checkpoint")
    shutil.copytree(tmp_path / "earlier", run / "checkpoint")
    elevon.resume(run, steps=90, progress=False)
    assert_mirrors_metrics(run)
    assert [step for step, _ in read_points(run)["episode/return"]] == list(range(10, 100, 10))


def test_episodes_that_end_together_each_have_a_point_and_late_columns_are_copied(tmp_path):
    callback, progress = TensorBoardCallback(tmp_path), SimpleNamespace(seconds=0)
    with closing(MetricsWriter(tmp_path, 0)) as metrics, closing(callback):
        for steps, extra in ((10, {}), (20, {"info.grip": 0.5, "my_loss": 4})):
            for value in (-1, -2):
                metrics.write({"steps": steps, "seconds": 1, "return": value, **extra})
                callback.on_episode(progress)
            callback.on_tick(progress)
    assert read_points(tmp_path) == {
        "episode/return": [(9, -1), (10, -2), (19, -1), (20, -2)],
        "episode/info.grip": [(19, 0.5), (20, 0.5)],
        "learning/my_loss": [(20, 4)],
    }


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(elevon.ElevonError, match=r"\[tensorboard\]"):
        elevon.train("Pendulum-v1", "ddpg", steps=60, out=tmp_path / "run", tensorboard=True, progress=False, **TINY)
    assert not (tmp_path / "run").exists()
