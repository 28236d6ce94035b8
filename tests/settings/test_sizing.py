"""What `auto` and the budget make of a task's spaces."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import elevon
from elevon.settings.files import as_config
from elevon.settings.sizing import Traits, choose_pixel_recipe, choose_recipe, choose_schedule
from elevon.spaces.observations import read_space

CAMERA = Dict(camera=Box(0, 255, (32, 32, 3), np.uint8), speed=Box(-1, 1, (2,)))


def vector(size):
    return read_space(Box(-1, 1, (size,)))


def test_only_a_small_task_gets_smaller_networks():
    auto = elevon.preset("auto")
    assert choose_recipe(auto, vector(4), 3) == auto
    assert sum(choose_recipe(auto, vector(3), 3).critic_hidden) < sum(auto.critic_hidden)


def test_critics_predict_only_where_there_are_three_actions_or_more():
    auto = elevon.preset("auto")
    assert choose_recipe(auto, vector(8), 3).prediction_weight > 0
    assert choose_recipe(auto, vector(8), 2).algorithm == auto.replace(prediction_weight=0).algorithm


def test_short_episodes_shorten_the_schedules_unless_images_or_goals_have_their_own():
    def changed(limit, leaves=None, traits=None, **settings):
        arguments = elevon.preset("auto", **settings), leaves or vector(13), 4, Traits(**traits or {})
        return choose_recipe(*arguments, limit).noise_decay_steps / choose_recipe(*arguments).noise_decay_steps

    assert changed(100) == changed(100, n_envs=1024) == changed(400, action_repeat=4) == 0.25
    assert changed(101) == changed(100, noise_decay_steps=7) == 1
    assert changed(100, read_space(CAMERA)) == changed(100, traits={"goals": True}) == 1


def test_small_tasks_and_endless_ones_never_count_as_short():
    auto = elevon.preset("auto", action_repeat=10)
    assert choose_recipe(auto, vector(13), 4, limit=None).gamma == auto.gamma
    assert choose_recipe(auto, vector(3), 1, limit=50).gamma == auto.gamma


def test_a_run_takes_the_episode_limit_from_its_env():
    with pytest.warns(elevon.ElevonWarning, match="before the first update"):
        run = elevon.train("elevon/QuadcopterHover-v0", steps=1, eval_every=0, progress=False)
    assert (run.config.gamma, run.config.auxiliary_decay_steps) == (0.95, 25_000)


def test_images_and_pixels_get_the_whole_pixel_recipe():
    pixels = elevon.preset("ddpg-pixels")
    for_camera = choose_recipe(elevon.preset("auto"), read_space(CAMERA), 2)
    assert (for_camera.algorithm, for_camera.history) == (pixels.algorithm, pixels.history)
    assert (for_camera.pixels, for_camera.action_repeat) == (False, 1)
    assert for_camera.image_encoder == elevon.preset("auto").image_encoder != pixels.image_encoder
    rendered = choose_pixel_recipe(elevon.preset("auto", pixels=True))
    assert (rendered.algorithm, rendered.observation) == (pixels.algorithm, pixels.observation)


@pytest.mark.parametrize("leaves", [vector(3), read_space(CAMERA)])
def test_what_the_user_sets_is_kept(leaves):
    config = choose_recipe(elevon.preset("auto", hidden=(7,), n_step=2), leaves, 1)
    assert (config.algorithm.actor_layers, config.algorithm.critic_layers, config.n_step) == ((7,), (7,), 2)


def test_another_preset_is_left_alone():
    assert choose_recipe(elevon.preset("td3"), read_space(CAMERA), 1) == elevon.preset("td3")


@pytest.mark.parametrize(
    ("preset", "observations", "actions", "limit", "steps"),
    [
        ("auto", 3, 1, 200, 7500),
        ("auto", 8, 2, None, 110_000),
        ("auto", 17, 6, 1000, 290_000),
        ("auto", 348, 17, 1000, 1_000_000),
        ("ppo", 3, 1, 200, 150_000),
    ],
)
def test_the_budget_follows_the_spaces_and_the_episode_limit(preset, observations, actions, limit, steps):
    assert choose_schedule(elevon.preset(preset), vector(observations), actions, limit).steps == steps


@pytest.mark.parametrize(("preset", "steps"), [("ddpg-pixels", 25_000), ("ddpg-paper-pixels", 100_000)])
def test_our_own_pixel_recipe_has_a_budget_in_frames(preset, steps):
    assert choose_schedule(elevon.preset(preset), read_space(CAMERA), 1, 200).steps == steps


def sized(config):
    return choose_schedule(choose_recipe(config, vector(17), 6), vector(17), 6, 1000)


@pytest.mark.parametrize("preset", ["auto", "ppo"])
def test_a_few_envs_change_nothing(preset):
    few, one = sized(elevon.preset(preset, n_envs=31)), sized(elevon.preset(preset))
    assert (few.algorithm, few.run) == (one.algorithm, one.run)


@pytest.mark.parametrize("n_envs", [32, 100, 1024, 4096])
def test_with_many_envs_auto_makes_as_many_updates_from_more_steps(n_envs):
    many, one = sized(elevon.preset("auto", n_envs=n_envs)), sized(elevon.preset("auto"))
    assert 16 <= many.updates_per_step * n_envs < 32
    for name in ("steps", "eval_every", "update_every", "lr_decay_steps"):
        assert getattr(many, name) * many.updates_per_step == pytest.approx(getattr(one, name), rel=0.05)
    assert sized(many) == many


def test_many_envs_with_goals_each_take_some_steps_before_learning():
    config = choose_recipe(elevon.preset("auto", n_envs=1024), vector(17), 6, Traits(goals=True))
    assert config.hindsight > 0
    assert config.warmup_steps == 10 * 1024


def test_data_lengthens_autos_returns_unless_goals_are_relabelled():
    def n_step(preset, **traits):
        return choose_recipe(elevon.preset(preset), vector(17), 6, Traits(**traits)).n_step

    assert n_step("auto", data=True) > n_step("auto")
    assert n_step("auto", data=True, goals=True) == n_step("auto", goals=True)
    assert n_step("td3", data=True) == 1


def test_with_many_envs_ppo_keeps_32_steps_of_each_and_32_batches():
    config = sized(elevon.preset("ppo", n_envs=4096))
    assert (config.rollout_steps, config.batch_size) == (32 * 4096, 4096)
    assert config.steps >= 50 * config.rollout_steps > config.eval_every >= 5 * config.rollout_steps


@pytest.mark.parametrize("config", [elevon.preset("ppo", rollout_steps=2048), as_config(elevon.PPO(rollout_steps=512))])
def test_many_envs_leave_what_the_user_set(config):
    assert sized(config.replace(n_envs=1024)).algorithm == config.algorithm


def test_schedules_follow_the_users_own_rate_of_updates():
    many, one = sized(elevon.preset("auto", n_envs=1024, updates_per_step=1)), sized(elevon.preset("auto"))
    assert (many.steps, many.lr_decay_steps, many.batch_size) == (one.steps, one.lr_decay_steps, one.batch_size)
