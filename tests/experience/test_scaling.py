import numpy as np
import pytest

from elevon.experience.scaling import InputScaling, RewardScaling
from elevon.observations import Leaf

LEAVES = (
    Leaf("vector", (0,), (3,)),
    Leaf("image", (1,), (8, 8), "uint8", "hw", peak=255),
    Leaf("category", (2,), (), classes=(3,), starts=(0,)),
)


def frames(count):
    random = np.random.default_rng(0)
    vectors = random.normal([1e4, 0, 7.1], [5, 1e-3, 0], (count, 3)).astype(np.float32)
    return vectors, random.integers(256, size=(count, 8, 8), dtype=np.uint8)


def fed(scaling, vectors, images):
    for vector, image in zip(vectors, images, strict=True):
        scaling.add({"vector": vector, "image": image, "category": np.float32(1)})
    return scaling


def test_running_statistics_are_those_of_everything_seen():
    vectors, images = frames(500)
    weights = fed(InputScaling(LEAVES, running=True), vectors, images).weights()
    assert len(weights) == 4
    scaled = (vectors - weights["scaling.0.mean"]) * weights["scaling.0.scale"]
    assert scaled.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-3)
    assert scaled.std(axis=0) == pytest.approx([1, 1, 0], abs=1e-3)  # a constant is not magnified
    assert (*weights["scaling.1.mean"], *weights["scaling.1.scale"]) == pytest.approx((images.mean(), 1 / images.std()))


@pytest.mark.parametrize(("touches", "size"), [(0, 0), (1, 0.26), (10, 0.26), (250, 0.48)])
def test_a_mostly_zero_input_is_neither_magnified_nor_lost(touches, size):
    vectors, images = frames(1000)
    vectors[:, 1] = 300 * (np.arange(1000) < touches)
    weights = fed(InputScaling(LEAVES, running=True), vectors, images).weights()
    assert (300 - weights["scaling.0.mean"][1]) * weights["scaling.0.scale"][1] == pytest.approx(size, abs=0.005)


def test_without_running_statistics_only_images_are_scaled_by_their_range():
    weights = fed(InputScaling(LEAVES, running=False), *frames(5)).weights()
    assert {key: float(x[0]) for key, x in weights.items()} == pytest.approx(
        {"scaling.1.mean": 0, "scaling.1.scale": 1 / 255}
    )


def test_statistics_go_on_exactly_from_their_state():
    vectors, images = frames(50)
    resumed = InputScaling(LEAVES, running=True)
    resumed.load_state(fed(InputScaling(LEAVES, running=True), vectors[:20], images[:20]).state())
    whole = fed(InputScaling(LEAVES, running=True), vectors, images)
    np.testing.assert_equal(fed(resumed, vectors[20:], images[20:]).state(), whole.state())


def test_the_reward_unit_is_the_root_mean_square_of_each_envs_discounted_sum():
    scaling = RewardScaling(2, 0.5, enabled=True)
    for env, reward in ((0, 2), (1, -4), (0, 2)):
        scaling.add(env, reward)
    scaling.restart(0)
    scaling.add(0, 1)
    scaling.add(1, 0)
    assert scaling.unit == pytest.approx(np.sqrt(np.mean(np.square([2, -4, 3, 1, -2]))))


@pytest.mark.parametrize(("enabled", "reward"), [(False, 5), (True, 0)])
def test_the_reward_unit_is_one_when_off_or_when_nothing_was_paid(enabled, reward):
    scaling = RewardScaling(1, 0, enabled)
    scaling.add(0, reward)
    assert scaling.unit == 1
