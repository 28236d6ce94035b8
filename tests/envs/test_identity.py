"""A run's env arguments apply to the same env however it is named, and to no other."""

import dataclasses
from functools import partial

import gymnasium
import pytest
import sample_envs
from gymnasium.envs.classic_control import PendulumEnv
from sample_envs import Point, train

import elevon
from elevon.cli import main

FILE = f"{sample_envs.__file__}:Point"
NAMES = {"class": Point, "file": FILE, "module": "sample_envs:Point", "id": "Point-v0"}


class Other(Point):
    pass


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for name, kwargs in (("Point-v0", {}), ("LongPoint-v0", {"length": 20})):
        spec = gymnasium.envs.registration.EnvSpec(name, "sample_envs:Point", kwargs=kwargs)
        monkeypatch.setitem(gymnasium.registry, name, spec)


def length(policy, env, **options):
    return elevon.evaluate(policy, env, episodes=1, **options).lengths[0]


@pytest.mark.parametrize("trained", NAMES)
def test_stored_arguments_follow_the_env(trained, tmp_path):
    train(NAMES[trained], steps=2, env_kwargs={"length": 4}, out=tmp_path)
    assert [length(tmp_path, env) for env in [*NAMES.values(), partial(Point, gain=1)]] == [4] * 5
    assert length(tmp_path, Point, env_kwargs={"length": 5}) == length(tmp_path, partial(Point, length=5)) == 5
    assert [length(tmp_path, env) for env in (Other, Point(), lambda: Point())] == [11] * 3


def test_two_ids_of_one_class_are_two_envs():
    assert length(train("Point-v0", steps=2, env_kwargs={"length": 4}).policy, "LongPoint-v0") == 20


@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_an_id_may_lose_its_version_or_become_its_class():
    policy = train("Pendulum-v1", steps=2, max_episode_steps=6).policy
    assert length(policy, "Pendulum") == length(policy, PendulumEnv) == 6


def test_a_file_that_names_no_class_gives_its_arguments_to_an_env_that_takes_them():
    policy = train(Point, steps=2, env_kwargs={"length": 4}).policy
    policy.spec = dataclasses.replace(policy.spec, maker="")
    assert [length(policy, env) for env in (Point, FILE, lambda: Point(), Point())] == [4, 4, 11, 11]


def test_the_command_prints_the_arguments_that_it_used(tmp_path, capsys):
    train(Point, steps=2, env_kwargs={"length": 4}, out=tmp_path)
    assert main(["evaluate", str(tmp_path), "--env", "sample_envs:Point", "--env-arg", "gain=0.7"]) == 0
    assert "sample_envs:Point with length=4, gain=0.7" in capsys.readouterr().out
