import numpy as np
import pytest

from elevon import ElevonWarning
from elevon.experience.scaling import InputScaling, RewardScaling
from elevon.spaces.observations import Leaf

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
    scaling.add({"vector": vectors, "image": images, "category": np.ones(len(vectors), np.float32)})
    return scaling


def pay(scaling, rewards):
    return scaling.add(np.zeros(len(rewards), int), np.array(rewards, float), np.ones(len(rewards), bool))


def test_running_statistics_are_those_of_everything_seen():
    vectors, images = frames(500)
    weights = fed(InputScaling(LEAVES, running=True), vectors, images).weights()
    assert len(weights) == 4
    scaled = (vectors - weights["scaling.0.mean"]) * weights["scaling.0.scale"]
    assert scaled.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-3)
    assert scaled.std(axis=0) == pytest.approx([1, 1, 0], abs=1e-3)  # a constant is not magnified
    assert (*weights["scaling.1.mean"], *weights["scaling.1.scale"]) == pytest.approx((images.mean(), 1 / images.std()))


@pytest.mark.parametrize(("touches", "size"), [(0, 0), (1, 0), (2, 0.26), (10, 0.26), (250, 0.48)])
def test_a_mostly_zero_input_is_neither_magnified_nor_lost(touches, size):
    vectors, images = frames(1000)
    vectors[:, 1] = 300 * (np.arange(1000) < touches)
    weights = fed(InputScaling(LEAVES, running=True), vectors, images).weights()
    assert (300 - weights["scaling.0.mean"][1]) * weights["scaling.0.scale"][1] == pytest.approx(size, abs=0.005)


def statistics(values):
    scaling = InputScaling((Leaf("x", (), (1,)),), running=True)
    scaling.add({"x": np.float32(values)[:, None]})
    return [float(array[0]) for array in scaling.weights().values()]


NORMAL = np.random.default_rng(0).normal(size=2000)


@pytest.mark.parametrize("value", [0, 12, -9.81, 1e-5, 101325.3])
@pytest.mark.parametrize("jitter", [0, 2e-7])
def test_a_constant_has_no_effect_however_long_it_lasts(value, jitter):
    assert statistics(np.resize(value * (1 + jitter * NORMAL), 200_000)) == [pytest.approx(value, rel=1e-6), 0]


@pytest.mark.parametrize(("offset", "spread"), [(101325, 1), (47.4, 3e-4), (0, 1e-9), (1e12, 1e9)])
def test_a_small_signal_on_a_large_offset_is_standardised(offset, spread):
    assert statistics(offset + spread * NORMAL)[1] * spread == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("wild", [1e9, -3e38, 0])
@pytest.mark.parametrize("places", [[0], [50], [1999], range(10)], ids=str)
def test_wild_readings_leave_the_scale_as_it_was(wild, places):
    values = 1000 + NORMAL
    values[places] = wild
    assert statistics(values) == pytest.approx(statistics(1000 + NORMAL), rel=0.01)


@pytest.mark.parametrize("place", [0, 50])
def test_a_wild_reading_neither_wakes_a_constant_nor_hides_a_sparse_input(place):
    constant, sparse = np.full(2000, 12.0), 300.0 * (np.arange(2000) % 100 == 99)
    scale = statistics(sparse)[1]
    constant[place] = sparse[place] = 1e9
    assert statistics(constant) == [12, 0]
    assert statistics(sparse)[1] == pytest.approx(scale, rel=0.05)


@pytest.mark.parametrize(("moving", "size"), [(10, 0.35), (2000, 1)])
def test_a_constant_that_begins_to_move_fades_in(moving, size):
    mean, scale = statistics([12] * 2000 + [11.9] * moving)
    assert (mean - 11.9) * scale == pytest.approx(size, abs=0.01)


def test_large_values_that_keep_coming_belong_to_the_task():
    values = np.concatenate([1e-3 * NORMAL, 100 * NORMAL[:100]])
    assert statistics(values)[1] == pytest.approx(1 / values.std(), rel=1e-3)


def test_a_blank_image_is_ignored_and_a_wild_pixel_too():
    def scale(images):
        scaling = InputScaling((Leaf("depth", (), (12, 12), axes="hw"),), running=True)
        scaling.add({"depth": images})
        return scaling.weights()["scaling.0.scale"][0]

    images = np.random.default_rng(0).normal(5, 2, (100, 12, 12)).astype(np.float32)
    images[0, 3, 4] = 1e9
    assert scale(images) == pytest.approx(0.5, rel=0.02)
    assert scale(np.full_like(images, 0.3)) == 0


@pytest.mark.parametrize("pieces", [1, 7, 300])
def test_replay_loses_only_rare_leaps_of_unscaled_inputs(pieces):
    values = np.float32(np.column_stack([NORMAL[:300], np.arange(300) * 1000, np.arange(300) // 200 * 1e6]))
    expected = values.copy()
    values[0, 0] = 1e9
    expected[0, 0] = expected[200:202, 2] = 0  # the third is one too many for a glitch
    scaling = InputScaling(LEAVES[:1], running=False)
    stored = [scaling.for_replay({"vector": part})["vector"] for part in np.array_split(values, pieces)]
    np.testing.assert_array_equal(np.concatenate(stored), expected)


def test_without_running_statistics_only_images_are_scaled_by_their_range():
    weights = fed(InputScaling(LEAVES, running=False), *frames(5)).weights()
    assert {key: float(x[0]) for key, x in weights.items()} == pytest.approx(
        {"scaling.1.mean": 0, "scaling.1.scale": 1 / 255}
    )


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("cut", [1, 20, 33, 70])
def test_statistics_go_on_exactly_from_their_state(cut, running):
    vectors, images = frames(100)
    vectors[0, 0] = 1e9
    resumed = InputScaling(LEAVES, running)
    resumed.load_state(fed(InputScaling(LEAVES, running), vectors[:cut], images[:cut]).state())
    whole = fed(InputScaling(LEAVES, running), vectors, images)
    np.testing.assert_equal(fed(resumed, vectors[cut:], images[cut:]).state(), whole.state())


def test_the_reward_unit_is_the_root_mean_square_of_each_envs_discounted_sum():
    scaling = RewardScaling(2, 0.5, enabled=True)
    scaling.add(np.array([0, 1, 0, 0, 0, 1]), np.array([2.0, -4, 2, 0, 1, 0]), np.array([1, 1, 1, 0, 1, 1], bool))
    assert scaling.unit == pytest.approx(np.sqrt(np.mean(np.square([2, -4, 3, 1, -2]))))


@pytest.mark.parametrize(("enabled", "reward"), [(False, 5), (True, 0)])
def test_the_reward_unit_is_one_when_off_or_when_nothing_was_paid(enabled, reward):
    scaling = RewardScaling(1, 0, enabled)
    pay(scaling, [reward])
    assert scaling.unit == 1


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(("usual", "learnt"), [(-2, -20), (-0.001, -0.01), (0, 0)])
def test_a_lone_huge_reward_is_named_and_a_second_is_taken_in_full(enabled, usual, learnt):
    scaling = RewardScaling(1, 0, enabled)
    with pytest.warns(ElevonWarning, match=r"step 51 the reward is -1e\+06") as warned:
        taken = pay(scaling, [usual] * 50 + [-1e6, -1, -1e6])
    assert (taken[-3:].tolist(), len(warned)) == ([learnt, -1, -1e6], 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rewards", [[0] * 50 + [1e6], [-0.001] * 50 + [100], [0.001] * 50 + [-100], [1e-9, 5]])
def test_a_sparse_reward_is_no_outlier(rewards):
    assert pay(RewardScaling(1, 0, enabled=True), rewards).tolist() == rewards
