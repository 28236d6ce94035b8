"""A run's folder after a user, a spreadsheet or a failing disk has been at it. It goes on with what is sound."""

import shutil
import warnings

import numpy as np
import pytest
from runs.records import assert_same_run, checkpoint, transitions
from sample_envs import Point, resume, train

import elevon
from elevon.experience.buffer import NO_STEP
from elevon.metrics import COLUMNS, read_metrics

EVALUATED = {"eval_every": 22, "eval_episodes": 1}
ALL_ROWS = [11, 22, 22, 33, 44, 44, 55, 60]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(Point, "ddpg", steps=40, out=tmp_path_factory.mktemp("run"), **EVALUATED).out


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def change(file, edit):
    file.write_bytes(content := edit(file.read_bytes()))
    return content


def go_on(run, warning=None, steps=60):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        resumed = resume(run, env=Point, steps=steps)
    said = [str(each.message) for each in heard if each.category is elevon.ElevonWarning]
    assert any(warning in text for text in said) if warning else not said, said
    return resumed


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip(),
        lambda text: b"".join(line.rsplit(b",", 4)[0] + b"\n" for line in text.splitlines()),
        lambda text: text.replace(b"\n", b"\n,,,\n"),
    ],
    ids=["saved-on-windows", "fewer-columns", "blank-rows"],
)
def test_metrics_in_another_form_are_brought_up_to_date(edit, run, original, tmp_path):
    change(run / "metrics.csv", edit)
    go_on(run)
    header, *rows = (run / "metrics.csv").read_text().splitlines()
    assert (header.split(","), {row.count(",") + 1 for row in rows}) == (list(COLUMNS), {len(COLUMNS)})
    go_on(untouched := shutil.copytree(original, tmp_path / "untouched"))
    assert_same_run(run, untouched)


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda text: text[: text.index(b"\n33,") + 9], [33]),
        (lambda text: text.replace(b"\n22,", b"\0\0\0\0").replace(b"\n40,", b"\n41,"), [11, 22, 22]),
        (lambda text: text.replace(b",", b";"), [11, 22, 22, 33]),
    ],
    ids=["cut", "zeroed", "semicolons"],
)
def test_damaged_metrics_are_named_and_kept(edit, lost, run):
    damaged = change(run / "metrics.csv", edit)
    go_on(run, f"metrics.csv is cut short or damaged: it lacks {len(lost)} of the run's 4 rows")
    assert read_metrics(run)["steps"].tolist() == [step for step in ALL_ROWS if step not in lost]
    assert (run / "metrics.kept-1.csv").read_bytes() == damaged


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"action_high = []", b"action_high = [0.5]", r"action_high is \(0.5,\), and the run has \(\)"),
        (b"gamma = 0.99", b"gamma = 0.5", "gamma is 0.5, and the run has 0.99"),
        (b'preset = "ddpg"', b'preset = "td3"', "preset is 'td3', and the run has 'ddpg'"),
        (b"gamma = 0.99", b"gamma = ", "is not valid TOML"),
    ],
)
def test_an_edited_setting_is_refused_before_the_env_moves(old, new, cause, run):
    edited = change(run / "config.toml", lambda text: text.replace(old, new))
    with pytest.raises(elevon.ElevonError, match=cause):
        resume(run, env=(env := Point()), steps=60)
    assert not env.calls("step")
    assert (run / "config.toml").read_bytes() == edited


def test_an_edited_budget_is_applied_unless_the_call_gives_another(run):
    change(run / "config.toml", lambda text: text.replace(b"\nsteps = 40", b"\nsteps = 50"))
    assert go_on(run, steps=None).steps == 50
    change(run / "config.toml", lambda text: text.replace(b"\nsteps = 50", b"\nsteps = 900"))
    assert go_on(run, steps=60).steps == 60


def test_a_new_budget_reaches_the_config_and_the_users_comments_are_kept(run):
    go_on(run, steps=45)
    assert "\nsteps = 45  # given\n" in (run / "config.toml").read_text()
    assert not list(run.glob("*kept*"))
    noted = change(run / "config.toml", lambda text: b"# with the heavy arm\r\n" + text)
    go_on(run, steps=None)
    assert (run / "config.toml").read_bytes() == noted
    go_on(run)
    assert (run / "config.kept-1.toml").read_bytes() == noted
    assert "\nsteps = 60  # given\n" in (run / "config.toml").read_text()


def test_a_cut_best_policy_is_replaced(run):
    change(run / "best.safetensors", lambda content: content[:100])
    go_on(run, "best.safetensors is cut short")
    assert elevon.load_policy(run, best=True)([0, 0]).shape == (2,)
    assert checkpoint(run)["learner"]["steps"] == 60


def test_deleted_replay_is_refilled_by_the_policy_before_learning_goes_on(tmp_path):
    before, env = train(Point, "ddpg", steps=40, noise_sigma=0, out=tmp_path), Point()
    for piece in tmp_path.glob("checkpoint/replay-*"):
        piece.unlink()
    with pytest.warns(elevon.ElevonWarning, match=r"replay-000001.* no such file.* and 0 rows"):
        refilled = resume(tmp_path, env=env, steps=50)
    assert refilled.updates == before.updates
    buffer = refilled._learner.buffer
    expected = [before.policy(observation) for observation in buffer.columns["obs.0"][:10]]
    np.testing.assert_allclose(env.calls("step"), expected, atol=1e-5)
    assert go_on(tmp_path, steps=70).updates > before.updates


@pytest.mark.parametrize("lost", [0, 1, -1])
def test_the_sound_pieces_of_replay_are_kept_and_no_step_joins_them(lost, tmp_path):
    settings = {"n_envs": 2, "history": 3, "buffer_size": 120, "priority": 0.5}
    whole = train(Point, steps=150, out=tmp_path, checkpoint_every=26, **settings)
    piece = sorted(tmp_path.glob("checkpoint/replay-*"))[lost]
    change(piece, lambda content: content[:-200] + bytes(100) + content[-100:])
    resumed = go_on(tmp_path, f"{piece.name} is damaged", steps=None)
    kept, before = steps_with_history(resumed), steps_with_history(whole)
    assert len(kept & before) > len(before) / 2
    assert kept <= steps_with_history(train(Point, steps=150, **settings | {"buffer_size": 1000}))
    assert transitions(go_on(tmp_path, steps=None)) == transitions(resumed)


def steps_with_history(run):
    buffer = run._learner.buffer
    env, index = buffer.between(buffer.oldest + (buffer.oldest > 0) * buffer.history, buffer.counts)
    stepped = buffer.kind[buffer.slots(env, index)] != NO_STEP
    now, after = (next(iter(buffer.windows(env[stepped], index[stepped] + ahead).values())) for ahead in (0, 1))
    return {one.tobytes() + other.tobytes() for one, other in zip(now, after, strict=True)}
