"""Replay against a plain list, over seeded mixes of envs, capacities, histories and episode lengths."""

from collections import Counter

import numpy as np
import pytest
from experience.feeding import Feeder

from elevon.experience.buffer import ReplayBuffer
from elevon.experience.priorities import SumTree
from elevon.experience.replay import PrioritisedReplay, Replay
from elevon.spaces.observations import Leaf

LEAVES = (Leaf("id", ("id",), ()), Leaf("camera", ("camera",), (2, 2), "uint8", "hw"))
GAMMA = 0.5


class World:
    """Feeds buffer at random, and keeps every episode in plain lists. Each observation has a number of its own."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.n_envs, self.history, self.n_step = (int(x) for x in self.random.integers(1, 5, 3))
        self.capacity = self.history + int(self.random.integers(2, 12))
        self.ending = self.random.choice([0.02, 0.3, 0.9])
        self.buffer = self.empty_buffer()
        self.memory = Feeder(self.buffer, LEAVES, GAMMA)
        self.frames = [[] for _ in range(self.n_envs)]
        self.open, self.episodes, self.count = {}, [], 0

    def empty_buffer(self):
        return ReplayBuffer(LEAVES, 1, self.n_envs, self.capacity, self.history)

    def frame(self, env):
        self.count += 1
        self.frames[env].append(self.count)
        self.open[env]["frames"].append(self.count)
        return {"id": np.float32(self.count), "camera": np.full((2, 2), self.count % 256, np.uint8)}

    def advance(self, steps):
        for env in self.random.integers(self.n_envs, size=steps).tolist():
            if env not in self.open:
                self.open[env] = {"env": env, "frames": [], "rewards": [], "terminated": False}
                self.episodes.append(self.open[env])
                self.memory.begin(env, self.frame(env))
                continue
            episode, ends = self.open[env], self.random.random() < self.ending
            episode["rewards"].append(float(self.random.integers(-8, 9)))
            episode["terminated"] = ends and self.random.random() < 0.5
            action = np.float32([-episode["frames"][-1]])
            self.memory.record(env, action, episode["rewards"][-1], self.frame(env), episode["terminated"])
            if ends:
                del self.open[env]
        self.memory.store_backlog()

    def window(self, episode, time):
        return tuple(episode["frames"][max(time - back, 0)] for back in reversed(range(self.history)))

    def expected(self):
        """Every transition of which all frames are still held."""
        transitions = set()
        for episode in self.episodes:
            held, length = self.frames[episode["env"]][-self.capacity :], len(episode["rewards"])
            for time in range(length):
                rewards = episode["rewards"][time : time + self.n_step]
                end = time + len(rewards)
                discount = 0 if episode["terminated"] and end == length else GAMMA ** len(rewards)
                total = sum(reward * GAMMA**k for k, reward in enumerate(rewards))
                obs = self.window(episode, time)
                if obs[0] in held:
                    transitions.add((obs, -obs[-1], total, discount, self.window(episode, end)))
        return transitions


def draw(replay, seed=0, shape=(4, 250)):
    (obs, action, reward, discount, next_obs, *_), slots = replay.sample(np.random.default_rng(seed), shape)
    for window in (obs, next_obs):
        assert window["camera"].dtype == np.uint8
        np.testing.assert_array_equal(window["camera"][..., 1, 1], window["id"] % 256)
    first, last = (map(tuple, window["id"].reshape(slots.size, -1).tolist()) for window in (obs, next_obs))
    return list(zip(first, *(x.ravel().tolist() for x in (action, reward, discount)), last, strict=True)), slots.ravel()


def build(world, buffer, prioritised):
    return (
        PrioritisedReplay(buffer, GAMMA, world.n_step, exponent=0.5)
        if prioritised
        else Replay(buffer, GAMMA, world.n_step)
    )


@pytest.mark.parametrize("prioritised", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_samples_are_exactly_the_transitions_of_a_plain_list(seed, prioritised):
    world = World(seed)
    replay = build(world, world.buffer, prioritised)
    for steps in (1, 2, 5, 13, 1, 90, 3):
        world.advance(steps)
        assert replay.has_steps() == bool(world.expected())
        if replay.has_steps():
            assert set(draw(replay)[0]) == world.expected()


@pytest.mark.parametrize("seed", range(4))
def test_uniform_sampling_is_even_over_envs_of_different_lengths(seed):
    world = World(seed)
    world.advance(30)
    counts = np.array(list(Counter(draw(build(world, world.buffer, False), shape=(1, 20_000))[0]).values()))
    assert counts == pytest.approx(counts.mean(), abs=5 * np.sqrt(counts.mean()))


@pytest.mark.parametrize("prioritised", [False, True])
def test_the_newest_of_three_draws_has_a_cubic_distribution_in_each_env(prioritised):
    memory, frame = Feeder(ReplayBuffer(LEAVES[:1], 1, 2, 100, 1)), lambda number: {"id": np.float32(number)}
    for env, count in enumerate((150, 370)):  # both have wrapped, and at different places
        memory.begin(env, frame(-count))
        for age in reversed(range(count)):
            memory.record(env, np.float32([env]), 0.0, frame(-age), False)
    buffer = memory.buffer
    replay = PrioritisedReplay(buffer, GAMMA, 1, 3, exponent=0.5) if prioritised else Replay(buffer, GAMMA, 1, 3)
    batch, _ = replay.sample(np.random.default_rng(0), (40_000,))
    for env in range(2):
        ages = -batch.obs["id"][batch.action[:, 0] == env]
        assert [np.mean(ages > age) for age in (20, 50, 80)] == pytest.approx([0.8**3, 0.5**3, 0.2**3], abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_priorities_follow_the_errors_and_new_steps_get_the_highest(seed):
    world = World(seed)
    replay = build(world, world.buffer, True)
    world.advance(60)
    rows, slots = draw(replay)
    errors = {row[0]: world.random.choice([0.1, -4, 9]) for row in set(rows)}
    replay.reprioritise(slots, np.array([errors[row[0]] for row in rows]))
    priorities = {obs: max(abs(error), 1) ** 0.5 for obs, error in errors.items()}
    world.advance(4)
    counts = Counter(row[0] for row in draw(replay, shape=(1, 20_000))[0])
    weights = {row[0]: priorities.get(row[0], max(priorities.values())) for row in world.expected()}
    for obs, weight in weights.items():
        mean = 20_000 * weight / sum(weights.values())
        assert counts[obs] == pytest.approx(mean, abs=5 * np.sqrt(mean))


@pytest.mark.parametrize("seed", range(10))
def test_rings_restored_piece_by_piece_give_the_same_samples(seed):
    world = World(seed)
    replay, copy, since = build(world, world.buffer, True), world.empty_buffer(), None
    for steps in (20, 1, 70, 4):
        world.advance(steps)
        copy.restore(world.buffer.export(since))
        since = list(world.buffer.counts)
        restored = build(world, copy, True)
        restored.load_state(replay.state())
        rows, slots = draw(replay)
        assert draw(restored)[0] == rows
        replay.reprioritise(slots, world.random.uniform(0, 9, len(slots)))


@pytest.mark.parametrize("seed", range(10))
def test_when_the_backlog_is_stored_changes_no_bit(seed):
    at_once, singly = World(seed), World(seed)
    singly.memory._most = 1
    for world in (at_once, singly):
        world.advance(200)
    for world in (at_once, singly):
        world.buffer.action[world.buffer.kind == 0] = world.buffer.reward[world.buffer.kind == 0] = 0
    np.testing.assert_equal(*((world.memory.state(), world.buffer.export()) for world in (at_once, singly)))


@pytest.mark.parametrize("seed", range(5))
def test_the_sum_tree_is_a_search_of_the_running_total(seed):
    random, tree, plain = np.random.default_rng(seed), SumTree(), np.zeros(1000)
    for reach, count in ((1, 1), (7, 3), (1000, 2), (1000, 600), (1000, 9)):
        slots = random.choice(reach, count, replace=False)
        plain[slots] = random.integers(1, 9, count)
        tree.set(slots, plain[slots])
        fractions = np.append(random.random(200), 0)
        np.testing.assert_array_equal(
            tree.sample(fractions), plain.cumsum().searchsorted(fractions * plain.sum(), "right")
        )


def test_each_frame_is_stored_once_as_bytes():
    leaf = Leaf("obs", (), (84, 84, 3), "uint8", "hwc")
    memory, frame = Feeder(ReplayBuffer((leaf,), 1, 1, 100, 3)), {"obs": np.zeros(leaf.shape, np.uint8)}
    memory.begin(0, frame)
    for _ in range(250):
        memory.record(0, np.zeros(1), 0.0, frame, False)
    buffer = memory.buffer
    assert sum(column.nbytes for column in buffer.columns.values()) == 100 * buffer.row_bytes < 100 * (84 * 84 * 3 + 16)
