import re
import socket

import gymnasium
import pytest

import elevon
from elevon.cli import main
from elevon.envs.remote import check_address
from elevon.experiments.variants import check, list_variants
from elevon.runs.supplies import Supplies


def variants(env="Pendulum-v1", algorithm=None, files=None, vary=None, **settings):
    return list_variants(env, algorithm, files, vary or {}, settings)


def test_labels_say_what_differs(tmp_path):
    (tmp_path / "mine.toml").write_text('preset = "sac"\ntau = 0.3')
    listed = variants(algorithm=["td3", elevon.preset("ddpg", tau=0.5), elevon.PPO(clip=0.1), tmp_path / "mine.toml"])
    assert [each.label for each in listed] == ["td3", "ddpg tau=0.5", "ppo clip=0.1", "mine"]
    assert (listed[3].config.preset, listed[3].config.tau) == ("sac", 0.3)


def test_every_combination_is_a_variant():
    listed = variants(
        {"light": "Pendulum-v1", "other": "MountainCarContinuous-v0"},
        {"mine": "ddpg"},
        vary={"hidden": ["8,8", [4]], "env_kwargs": [{"g": 5}]},
        env_kwargs={"kept": 1},
    )
    assert [(each.env_label, each.label) for each in listed] == [
        (env, f"mine hidden={hidden} g=5") for env in ("light", "other") for hidden in ("8-8", "4")
    ]
    assert (listed[0].config.hidden, listed[0].config.env_kwargs) == ((8, 8), {"kept": 1, "g": 5})


def test_values_beat_a_file_and_the_file_beats_each_preset(tmp_path):
    (tmp_path / "mine.toml").write_text("tau = 0.3\ngamma = 0.5")
    listed = variants(algorithm=["ddpg", "td3"], files=str(tmp_path / "mine.toml"), gamma=0.7)
    assert [(each.label, each.config.critics, each.config.tau, each.config.gamma) for each in listed] == [
        ("ddpg mine", 1, 0.3, 0.7),
        ("td3 mine", 2, 0.3, 0.7),
    ]


def test_any_label_gets_a_folder_of_its_own_within_the_sweep():
    labels = ["../up", "/root", "a b", "a/b", "A_B", "..", "=1+1", "x" * 500, "日本", "語"]
    folders = [each.folder for each in variants(algorithm=dict.fromkeys(labels, "ddpg"))]
    assert len({folder.lower() for folder in folders}) == len(labels)
    assert all(re.fullmatch(r"Pendulum-v1/\w[\w.=+-]{0,110}", folder) for folder in folders)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Pendulm-v1"}, "Did you mean 'Pendulum-v1'"),
        ({"env": ["Pendulum-v1", "CartPole-v1"], "action_high": 1}, "bounds of a Box"),
        ({"env": gymnasium.Env()}, "Each run builds its own env"),
        ({"env": []}, "empty list"),
        ({"algorithm": ["ddpg", "ppo"], "tau": 0.1}, "not of PPO"),
        ({"algorithm": ["ddpg", "ddpg"]}, "Two variants have the label 'ddpg'"),
        ({"algorithm": "missing.toml"}, "Cannot read missing.toml"),
        ({"vary": {"gamma": [0.9, 2]}}, "gamma must be"),
        ({"vary": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"vary": {"gamma": 0.9}}, "give a list"),
        ({"vary": {"gamma": [0.9]}, "gamma": 0.5}, "both set and varied"),
        ({"vary": {"gamma": range(200), "tau": range(200)}}, "the limit is 10,000"),
        ({"vary": {"env_kwargs": [{"g": 5}, {"gravity": 5}]}}, "Cannot build"),
        ({"noise_sigma": [0.1, 0.2]}, "noise_sigma"),
        ({"vector_encoder": ["dens 8"]}, "dense"),
        ({"hidden": 16_384, "batch_size": 1e6, "critics": 16}, "An update would take"),
        ({"start_from": "missing"}, "Cannot read missing"),
        ({"networks": "mine"}, "networks must be"),
        ({"seed": 3}, "seed cannot be set"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": 1e9}, "the limit is 100,000"),
        ({"processes": 0}, "processes must be"),
        ({"ray": "local"}, "never starts Ray"),
        ({"ray": ""}, "no Ray address"),
    ],
)
def test_what_is_wrong_is_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(elevon.ElevonError, match=message):
        elevon.sweep(**{"env": "Pendulum-v1", "seeds": 1, "out": tmp_path / "out", **arguments})
    assert not (tmp_path / "out").exists()


def test_a_vector_env_gets_the_recipe_for_its_number_of_envs():
    (vector,) = check(variants(lambda: gymnasium.make_vec("Pendulum-v1", 64, "sync")), Supplies())
    several, one = check(variants(vary={"n_envs": [64, 1]}), Supplies())
    assert vector.config.algorithm == several.config.algorithm != one.config.algorithm


def test_a_folder_with_other_things_is_refused(tmp_path, capsys):
    (tmp_path / "runs.csv").write_text("mine")
    assert main(["sweep", "Pendulum-v1", "--seeds", "1", "--out", str(tmp_path)]) == 2
    assert "holds no sweep" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_ray_is_never_started_through_its_variable_or_by_train(monkeypatch):
    with pytest.raises(elevon.ElevonError, match="never starts Ray"):
        elevon.train("Pendulum-v1", ray="local")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(elevon.ElevonError, match="never starts Ray"):
        check_address("auto")


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(elevon.ElevonError, match="No Ray cluster answers"):
            check_address(f"127.0.0.1:{ours.getsockname()[1]}")
