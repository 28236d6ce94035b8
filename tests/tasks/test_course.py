import gymnasium
import mujoco
import numpy as np
import pytest
from tasks.pilots import COURSE, course_pilot, fly, success_rate

from elevon.errors import ElevonError
from elevon.tasks.layout import draw_layout


def make(**options):
    return gymnasium.make(COURSE, **{"resolution": (9, 16), **options})


def test_a_pilot_who_knows_the_layout_always_finishes():
    env = make()
    assert success_rate(env, course_pilot(env), 30) == 1


@pytest.mark.parametrize(("x", "z"), [(0, 2.5), (-1.9, 2.5), (1.9, 2.5), (3.4, 2.5), (1.9, 0.3), (-1.9, 4.7)])
def test_no_fixed_line_gets_through(x, z):
    env = make(blank_depth=True)
    position = env.unwrapped.airframe.position
    assert success_rate(env, lambda _: [x - position[0], 1.75, z - position[2]], 60) < 0.1


def test_the_best_path_chosen_without_looking_seldom_fits():
    """A generous bound: the drone is level, and jumps to the best place for each kind of obstacle."""
    rng = np.random.default_rng(0)
    layouts = [draw_layout(rng) for _ in range(1000)]
    across, up = (0, np.linspace(-3.59, 3.59, 40), 0.4), (2, np.linspace(0.12, 4.88, 40), 0.1175)

    def clear(kind, axis, places, half_span):
        """By layout, obstacle and place."""
        shapes = [[obstacle for obstacle in layout.obstacles if obstacle.kind == kind] for layout in layouts]
        centres = np.array([[shape.centre[axis] for shape in row] for row in shapes])
        halves = np.array([[shape.half_size[axis if kind == "sill" else 0] for shape in row] for row in shapes])
        return abs(places - centres[..., None]) > halves[..., None] + half_span

    bound = np.mean([layout.openings[-1][0] > 0 for layout in layouts])
    assert bound == pytest.approx(0.5, abs=0.05)
    for rows in (clear("column", *across), clear("bar", *up)):
        first, second = (row.all(axis=1) for row in np.split(rows, 2, axis=1))
        bound *= (first[:, :, None] & second[:, None, :]).mean(axis=0).max()
    for frame in (clear("jamb", *across), clear("sill", *up)):
        bound *= frame.all(axis=1).mean(axis=0).max()
    assert bound < 0.07


def test_each_seed_draws_its_own_layout():
    env = make().unwrapped
    openings = set()
    for seed in range(20):
        env.reset(seed=seed)
        openings.update(env.layout.openings)
    assert len(openings) == 20 * 6


@pytest.mark.parametrize(
    ("action", "axis", "limit"),
    [([1.5, 0.25, 0], 0, 4), ([-1.5, 0.25, 0], 0, -4), ([0, 0.25, 1.5], 2, 5), ([0, 0.25, -1.5], 2, 0)],
)
def test_walls_floor_and_ceiling_close_the_corridor(action, axis, limit):
    env = make()
    assert fly(env, lambda _: action, 0)[-1][1:] == (-5, True, False, {"is_success": False, "checkpoints": 0})
    assert env.unwrapped.airframe.position[axis] == pytest.approx(limit, abs=0.45)


def test_every_obstacle_is_solid_where_the_layout_puts_it():
    env = make().unwrapped
    for seed in range(3):
        env.reset(seed=seed)
        for index, obstacle in enumerate(env.layout.obstacles):
            env.airframe.place(obstacle.centre)
            assert env.airframe.model.geom(f"obstacle{index}").id in env.airframe.data.contact.geom


def test_rewards_follow_the_published_rule():
    env = make()
    steps = fly(env, course_pilot(env), 0)
    assert [reward for _, reward, *_ in steps if reward > 1] == pytest.approx([2.4, 2.8, 3.2, 3.6, 4.0])
    assert steps[-1][1:] == (4, True, False, {"is_success": True, "checkpoints": 5})
    assert 57 <= env.unwrapped.airframe.position[1] < 58
    assert steps[3][1] == pytest.approx(0.1 * steps[3][0]["velocity"][1])
    env.reset(seed=0)
    assert [env.step([0, 0.25, 0])[1] for _ in range(4)] == [-0.05] * 4
    assert env.unwrapped.airframe.data.time == pytest.approx(2)
    assert env.spec.max_episode_steps == 600


@pytest.mark.parametrize("resolution", [(18, 32), (24, 32)])
def test_the_image_equals_one_ray_for_each_pixel(resolution):
    env = make(resolution=resolution)
    airframe, pilot = env.unwrapped.airframe, course_pilot(env)
    rows, columns = resolution
    rays = [
        np.array([x, 1, z])
        for z in np.linspace(1, -1, 2 * rows + 1)[1::2] * 9 / 16
        for x in np.linspace(-1, 1, 2 * columns + 1)[1::2]
    ]
    drone, geom = airframe.model.body("drone").id, np.zeros(1, np.int32)
    checked = 0

    def checking_pilot(observation):
        nonlocal checked
        if round(2 * airframe.data.time) % 3 == 0:
            depths = np.array(
                [mujoco.mj_ray(airframe.model, airframe.data, airframe.position, r, None, 1, drone, geom) for r in rays]
            )
            expected = np.where(depths < 0, 33, np.minimum(depths, 33)).reshape(resolution)
            np.testing.assert_allclose((observation["depth"] + 1) * 33 / 2, expected, atol=1e-4)
            checked += 1
        return pilot(observation)

    fly(env, checking_pilot, rows)
    assert checked > 20


def test_the_default_image_measures_the_corridor():
    env = gymnasium.make(COURSE)
    depth = (env.reset(seed=0)[0]["depth"] + 1) * 33 / 2
    x, _, z = env.unwrapped.layout.start
    assert depth.shape == (72, 128) and depth.dtype == np.float32
    assert depth[36, [0, -1]] == pytest.approx([4 + x, 4 - x], rel=0.01)
    assert depth[[0, -1], 64] == pytest.approx(np.array([5 - z, z]) * 16 / 9, rel=0.02)


def test_a_blank_image_is_constant_and_changes_nothing_else():
    seeing, blind = (fly(make(blank_depth=blank), lambda _: [0, 1.5, 0], 0) for blank in (False, True))
    assert [step[1:] for step in seeing] == [step[1:] for step in blind]
    assert not any(step[0]["depth"].any() for step in blind)


@pytest.mark.parametrize("resolution", [32, (0, 32), (18, 32, 1), (18.5, 32), "18x32", (18, 10**6)])
def test_a_bad_resolution_is_refused(resolution):
    with pytest.raises(ElevonError, match="resolution must be"):
        make(resolution=resolution)
