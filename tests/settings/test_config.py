import dataclasses

import numpy as np
import pytest
from caps import capped

import elevon
from elevon.errors import SettingError
from elevon.recipes.presets import preset_descriptions
from elevon.recipes.request import load_config
from elevon.settings.config import TABLES
from elevon.settings.fields import Range, Table, setting
from elevon.settings.files import MAX_CONFIG_CHARACTERS, from_record, to_record, to_toml


@pytest.fixture
def load(tmp_path):
    def load(content, base=None):
        (tmp_path / "my.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(tmp_path / "my.toml", base)

    return load


@pytest.mark.parametrize("value", ["1e6", "1_000_000", "1000000", 1e6, 10**6, " 1000000 "])
def test_a_whole_number_may_be_written_in_any_way(value):
    steps = elevon.preset("ddpg", steps=value).steps
    assert (steps, type(steps)) == (10**6, int)


def test_a_file_from_windows_is_read_by_each_fields_type(load):
    config = load("\ufeff[algorithm]\r\nbuffer_size = 1e6\r\ngamma = 1\r\nhidden = 32\r\n[run]\r\nseed = '3'\r\n")
    assert [repr(value) for value in (config.buffer_size, config.gamma, config.hidden, config.seed)] == [
        *("1000000", "1.0", "(32,)", "3")
    ]


def test_line_endings_and_a_presets_case_do_not_matter(load):
    assert load("preset = 'TD3'\rgamma = 0.9\r") == elevon.preset("td3", gamma=0.9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gama = 0.9", "Did you mean 'gamma'"),
        ("[algoritm]\ngamma = 0.9", "Did you mean 'algorithm'"),
        ("preset = 'td-3'", "Did you mean 'td3'"),
        ("preset = ''", "There is no preset ''"),
        ("preset = 'td3'\nname = 'sack'", "name must be one of ddpg, sac, ppo"),
        ("preset = 'td3'\nname = 'sac'", "it is for sac"),
        ("activation = 'relux'", "Did you mean 'relu'"),
        ("gamma = 1.5", "at least 0 and at most 1, not 1.5"),
        ("gamma = nan", "finite number"),
        ("gamma = true", "finite number"),
        ("steps = 1.5", "whole number"),
        ("steps = -1" + "0" * 400, "whole number"),
        ("steps = " + "1" * 5000, "not valid TOML|whole number"),
        ("clip = 0.1", "a setting of PPO, not of DDPG"),
        ("gamma = 0.9\n[algorithm]\ngamma = 0.8", "given twice"),
        ("gamma = ", "not valid TOML"),
        ("hidden = " + "[" * 5000, "not valid TOML"),
        ("gamma = 0.9".encode("utf-16"), "not UTF-8"),
        ("#" * (MAX_CONFIG_CHARACTERS + 1), "past the limit for a config file, 1,000,000 characters"),
        ("format = 99", "from a newer Elevon"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_file_is_named_with_the_cause(load, content, message):
    with pytest.raises(elevon.ElevonError, match=rf"my\.toml.*({message})"):
        load(content)


@pytest.mark.parametrize("name", preset_descriptions())
def test_every_preset_survives_its_own_file(load, name):
    assert to_toml(load(to_toml(elevon.preset(name)))) == to_toml(elevon.preset(name))


@pytest.mark.parametrize("name", ["ddpg", "sac", "ppo"])
def test_a_settings_name_is_unique_across_tables(name):
    names = [field.name for table in TABLES for field in dataclasses.fields(getattr(elevon.preset(name), table))]
    assert len(set(names)) == len(names)


def test_values_beat_the_file_and_the_file_beats_the_preset(load):
    config = load("preset = 'td3'\ngamma = 0.5\ntau = 0.25\nsteps = 9\n[env.env_kwargs]\nmass = 1\nsize = 2")
    config = config.replace(gamma=0.75, episodes=3, env_kwargs={"mass": 5})
    assert (config.gamma, config.tau, config.critics) == (0.75, 0.25, 2)
    assert (config.steps, config.episodes, config.env_kwargs) == (None, 3, {"mass": 5, "size": 2})


def test_hidden_replaces_a_presets_separate_widths():
    assert elevon.preset("ddpg-quadcopter", hidden=[5, 6]).algorithm.actor_layers == (5, 6)


def test_an_algorithm_checks_its_values_as_it_is_made():
    with pytest.raises(SettingError, match="tau must be above 0 and at most 1"):
        elevon.DDPG(tau=0)


ARRAYS = [np.float32([[0.1, np.inf]]), np.array(True), {"gears": np.zeros((0, 3), np.uint8)}]


@pytest.mark.parametrize(
    "value", [(1, 2), None, [(), {"a": (None, [1.5])}], {1: "a", (2, 3): None}, {"(tuple)": [1]}, {}, *ARRAYS], ids=repr
)
def test_an_env_argument_comes_back_as_it_was_given(load, value):
    config = elevon.preset("ddpg", id="Arm-v0", env_kwargs={"goal": value})
    for stored in (load(to_toml(config)), from_record(to_record(config), "checkpoint")):
        assert (stored.id, repr(stored.env_kwargs)) == ("Arm-v0", repr({"goal": value}))


def test_a_setting_may_be_a_switch_or_a_count():
    @dataclasses.dataclass(frozen=True)
    class Pool(Table):
        workers: bool | int = setting(False, "", Range(1, 8))

    assert repr([Pool(given).workers for given in (False, "True", 1, "1", 4.0)]) == "[False, True, 1, 1, 4]"
    for given, message in (("yes", "one of true, false"), (9, "at most 8"), ("1.5", "whole number")):
        with pytest.raises(SettingError, match=message):
            Pool(given)


@pytest.mark.parametrize("part", ["a", '"a b"', " 'a' "])
def test_a_key_of_very_many_parts_is_refused_quickly(part, tmp_path):
    (tmp_path / "my.toml").write_text(".".join([part] * 40_000) + " = 1")
    said = capped("from elevon.recipes.request import load_config; load_config('my.toml')", folder=tmp_path)
    assert "more than 64 parts, which is the limit" in said


def test_too_many_envs_for_their_history_are_refused_before_any_is_built():
    said = capped("elevon.train('Pendulum-v1', n_envs=65_536, history=1024)")
    assert "n_envs times history is 67,108,864; the limit is 4,194,304" in said
