"""Stored files: what goes in comes out, and a bad one is refused by name."""

import json
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from sample_envs import Point, resume, train

import elevon
from elevon import storage
from elevon.errors import StorageError

STATE, PIECE, POLICY = "checkpoint/state.safetensors", "checkpoint/replay-000001.safetensors", "policy.safetensors"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(Point, "ddpg", steps=30, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original.out, tmp_path / "run")


def use(run, file):
    return elevon.load_policy(run) if file == POLICY else resume(run, env=Point)


def edit(path, kind, change):
    tree = storage.load(path, kind)
    change(tree)
    storage.save(path, kind, tree)


def test_values_keep_their_order_shape_and_type(tmp_path):
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = [grid.T, grid[:, ::-1, ::2], np.array(3), np.float32(0.1), np.zeros((0, 2), np.uint8), grid.astype(">f4")]
    plain = {3: (1, [2**100, None]), "dict": {"array": "é"}, (1, 2): -float("inf")}
    storage.save(tmp_path / "file", "agent", {"arrays": arrays, "plain": plain})
    loaded = storage.load(tmp_path / "file", "agent")
    assert loaded["plain"] == plain
    for before, after in zip(arrays, loaded["arrays"], strict=True):
        assert (type(after), after.shape, after.dtype.name) == (type(before), before.shape, before.dtype.name)
        np.testing.assert_array_equal(after, before)


def test_arrays_are_written_without_a_copy_as_the_library_reads_them(tmp_path):
    table = np.arange(4_000_000.0).reshape(-1, 4)
    arrays = [np.ones(3, bool), table, table[1::2, 1:], np.float16([0.5])]
    tracemalloc.start()
    storage.save(tmp_path / "file", "agent", {"arrays": arrays})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 3
    read = safetensors.numpy.load_file(tmp_path / "file")
    assert all(np.array_equal(read[str(number)], array) for number, array in enumerate(arrays))


def test_a_change_to_any_stored_byte_is_noticed(tmp_path):
    storage.save(file := tmp_path / "file", "replay", {"start": 1234, "rows": [np.ones(3), np.ones(5, np.uint8)]})
    sound = file.read_bytes()
    for place in (sound.index(b"1234"), *range(8 + int.from_bytes(sound[:8], "little"), len(sound))):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 2]) + sound[place + 1 :])
        with pytest.raises(StorageError, match=r"file is damaged.*checksum"):
            storage.load(file, "replay")


def test_a_file_that_windows_holds_open_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, Path.replace

    def held(partial, target):
        if refusals:
            raise refusals.pop()
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(storage.disk, "RETRY_SECONDS", (0, 0))
    storage.write_atomically(tmp_path / "file", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_two_writers_of_one_path_leave_one_whole_file(tmp_path):
    with storage.disk.replacing(tmp_path / "file") as slow:
        slow.write(b"the slow writer's")
        slow.flush()
        storage.write_atomically(tmp_path / "file", b"quick")
        assert (tmp_path / "file").read_bytes() == b"quick"
        slow.write(b" bytes")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"the slow writer's bytes"]


def test_a_resume_removes_what_a_killed_run_had_half_written(run):
    script = "import os, sys; from elevon import storage\nwith storage.disk.replacing(sys.argv[1]): os._exit(0)"
    subprocess.run([sys.executable, "-c", script, run / STATE], check=True)
    assert list(run.rglob("*.partial"))
    resume(run, env=Point)
    assert not list(run.rglob("*.partial"))


def test_a_policy_acts_the_same_in_a_new_process_without_jax(original):
    script = (
        "import sys, elevon; print(elevon.load_policy(sys.argv[1])([30.0, -0.5]).tolist());"
        "assert 'jax' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", script, original.out], capture_output=True, check=True).stdout
    assert json.loads(printed) == original.policy([30.0, -0.5]).tolist()


@pytest.mark.parametrize("file", [POLICY, STATE])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-1], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: b"PK\x03\x04" * 999, "no Elevon file"),
        (lambda content: safetensors.numpy.save({"weight": np.zeros(999)}), "not Elevon's"),
        (lambda content: re.sub(rb'"version":"\d"', b'"version":"9"', content), "from a newer Elevon"),
        (lambda content: re.sub(rb'"version":"\d"', b'"version":"0"', content), "was edited: there is no .* format 0"),
        (lambda content: content.replace(b"history", b"History", 1), "was edited: its contents do not match"),
        (lambda content: content.replace(b"history", b"histories", 1), "was edited"),
    ],
    ids=["short", "empty", "foreign", "other-safetensors", "newer", "version", "value", "length"],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(run, file, spoil, cause):
    (run / file).write_bytes(spoil((run / file).read_bytes()))
    with pytest.raises(StorageError, match=f"{re.escape(str(run / file))}.*{cause}"):
        use(run, file)


def test_a_piece_of_replay_from_a_newer_release_is_not_given_up(run):
    (run / PIECE).write_bytes(re.sub(rb'"version":"\d"', b'"version":"9"', (run / PIECE).read_bytes()))
    with pytest.raises(StorageError, match=r"replay-000001.*newer"):
        resume(run, env=Point)


@pytest.mark.parametrize("counts", [[10**12], [5]])
def test_replay_that_the_checkpoint_does_not_describe_is_left_out(run, counts):
    edit(run / STATE, "checkpoint", lambda tree: tree.update(pieces=[(1, counts)]))
    with pytest.warns(elevon.ElevonWarning, match=r"belongs to another checkpoint.* and 0 rows"):
        resume(run, env=Point)


def test_a_file_of_another_kind_is_named(run):
    with pytest.raises(StorageError, match="it is an Elevon checkpoint file"):
        elevon.load_policy(run / STATE)


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: tree["operations"][-2].update(size=10**12),
        lambda tree: tree["operations"][0].update(shape=(10**6, 10**6)),
        lambda tree: tree["operations"].extend([tree["operations"][-1]] * 20_000),
        lambda tree: tree["operations"][1].update(kind="os.system"),
        lambda tree: tree["interface"]["observation"].update(history=10**9),
        lambda tree: tree["interface"]["leaves"][0].update(path=("a",) * 33),
        lambda tree: tree["interface"]["bounds"].update(low=np.full(2, np.nan)),
        lambda tree: next(iter(tree["weights"].values())).fill(np.inf),
        lambda tree: tree["weights"].popitem(),
    ],
)
def test_a_policy_that_declares_the_impossible_is_refused(run, change):
    edit(run / POLICY, "policy", change)
    with pytest.raises(StorageError, match=r"policy\.safetensors is damaged"):
        elevon.load_policy(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree: tree["config"]["algorithm"].update(hidden=[16_384] * 9), "the limit is 200,000,000"),
        (lambda tree: tree["config"]["algorithm"].update(hidden=[1] * 10_000), "the limit is 256"),
        (lambda tree: tree["config"]["algorithm"].update(hidden=[9]), "damaged"),
        (lambda tree: tree["config"]["env"].update(n_envs=10**6), "at most 65536"),
        (lambda tree: tree.pop("collector"), "damaged"),
        (lambda tree: tree["code"].pop("noise"), "damaged"),
    ],
)
def test_a_checkpoint_that_declares_the_impossible_is_refused(run, change, message):
    edit(run / STATE, "checkpoint", change)
    (run / "config.toml").unlink()
    with pytest.raises(elevon.ElevonError, match=message):
        resume(run, env=Point)


def test_a_run_that_is_older_than_a_setting_takes_its_default_and_not_its_presets_value(tmp_path):
    elevon.train(Point, "td3", hidden=8, steps=30, eval_every=0, progress=False, out=tmp_path)
    tree = storage.load(tmp_path / STATE, "checkpoint")
    del tree["config"]["algorithm"]["target_noise"]
    storage.save(tmp_path / STATE, "checkpoint", tree)
    (tmp_path / "config.toml").unlink()
    assert resume(tmp_path, env=Point).config.target_noise == 0 != elevon.preset("td3").target_noise


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a name hold any byte")
def test_a_start_whose_name_is_not_utf8_is_recorded(run, tmp_path):
    start = run.rename(tmp_path / "caf\udce9")
    train(Point, "ddpg", steps=2, start_from=start, out=tmp_path / "tuned")
    assert resume(tmp_path / "tuned", env=Point).config.started_from.count("caf\\udce9") == 1
