from itertools import product

import numpy as np
import pytest

from elevon.experience.shifts import move, shift_images
from elevon.spaces.observations import Leaf


@pytest.mark.parametrize(
    ("axes", "shape"), [("hw", (6, 7)), ("hwc", (6, 7, 3)), ("chw", (3, 6, 7)), ("cwhc", (2, 6, 7, 3))]
)
def test_a_shift_is_a_crop_of_the_padded_image_and_moves_a_history_together(axes, shape):
    random, leaves = np.random.default_rng(0), (Leaf("image", (), shape, axes=axes), Leaf("vector", (), (4,)))
    before = {"image": random.random((3, 40, 2, *shape)), "vector": random.random((3, 40, 2, 4))}
    after = {name: array.copy() for name, array in before.items()}
    shift_images(after, random, leaves, 1, move)
    np.testing.assert_array_equal(after["vector"], before["vector"])

    old, new = (np.moveaxis(x["image"], [3 + axes.index(a) for a in "hw"], [-2, -1]) for x in (before, after))
    padded, (height, width) = np.pad(old, [(0, 0)] * (old.ndim - 2) + [(1, 1)] * 2, "edge"), old.shape[-2:]
    crops = [padded[..., top : top + height, left : left + width] for top, left in product(range(3), repeat=2)]
    matches = np.array([(crop == new).reshape(120, -1).all(axis=1) for crop in crops])
    assert np.all(matches.sum(axis=0) == 1)
    assert np.all(matches.any(axis=1))


def test_a_reach_past_the_image_leaves_its_edge():
    windows = {"image": np.tile(np.arange(4.0).reshape(2, 2), (1, 20, 1, 1, 1))}
    shift_images(windows, np.random.default_rng(0), (Leaf("image", (), (2, 2), axes="hw"),), 64, move)
    assert set(windows["image"][..., 0, 0].ravel()) == {0, 1, 2, 3}
