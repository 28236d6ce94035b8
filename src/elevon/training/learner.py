"""What `train` and `Agent` share: acting, storing steps, and learning when it is due."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from elevon.algorithms.algorithm import Algorithm
from elevon.algorithms.state import State, Values
from elevon.errors import DivergenceError, EnvError, SettingError
from elevon.experience.noise import Noise
from elevon.experience.rings import Rings
from elevon.experience.scaling import InputScaling, RewardScaling
from elevon.networks.backend import NUMPY, Array
from elevon.networks.layers import Weights
from elevon.observations import Leaves
from elevon.policy import Policy
from elevon.policy.env_spec import EnvSpec
from elevon.policy.folding import fold_batch_norm
from elevon.randomness import Stream, generator
from elevon.storage import Tree
from elevon.training.runtime import compiler_options

ACTING_GROUPS = ("encoder", "actor")
BLOCK_BYTES = 16 * 2**20  # of batches sent to one compiled call
LARGEST_WEIGHT = 100.0  # root mean square; healthy networks stay near 1
# An absurd rate can also kill every unit at once, and leave the weights finite for ever. Adam moves a weight by about
# its rate in one update, and this bounds that growth; over n updates it is allowed sqrt(n) times as much.
LARGEST_GROWTH = 0.2
LARGEST_REWARD = 1e30


def check_reward(reward: float) -> None:
    if not -LARGEST_REWARD < reward < LARGEST_REWARD:
        raise EnvError(f"the reward is {reward}")


def _mean_square(state: State) -> Array:
    vectors = [values.parameters for values in state.online.values()]
    return sum(vector @ vector for vector in vectors) / sum(map(len, vectors))


class Learner(ABC):
    """Works in [-1, 1] action units, on leaves that have been checked. `env` is always an index."""

    rings: Rings
    rewards: RewardScaling
    keeps_replay: bool  # whether `rings` is large, and so left out of `state` to be saved piece by piece
    _state: State
    _weight_size: float
    _target_weights: Weights | None  # these two are pulled only when they are wanted
    _all_weights: Weights | None

    def __init__(self, algorithm: Algorithm, spec: EnvSpec, noise: Noise, seed: int) -> None:
        self.algorithm, self.spec, self.noise, self.seed = algorithm, spec, noise, seed
        self.steps = self.updates = 0
        self.losses: dict[str, float] = {}
        self.inputs = InputScaling(spec.leaves, algorithm.settings.scale_inputs)
        self._scaling = self.inputs.weights()  # as the networks last saw it
        self._reward_unit = 1.0
        self._acting = algorithm.acting_network()
        self._metric_names: list[str] = []
        self._divergence = ""  # its first sign. From then on nothing can be saved
        self._block = jax.jit(self._scan, donate_argnums=0, compiler_options=compiler_options())
        self._adopt(algorithm.initial_state(algorithm.initial_weights(generator(seed, Stream.WEIGHTS))))

    @property
    @abstractmethod
    def due(self) -> bool: ...

    @abstractmethod
    def learn(self) -> None:
        """Make the updates that are due."""

    def begin(self, env: int, frame: Leaves) -> None:
        """Start an episode. One that was open ends as if at a time limit."""
        self.rings.begin(env, frame)
        self.inputs.add(frame)
        self.rewards.restart(env)

    def act(self, envs: Sequence[int], windows: Sequence[Leaves]) -> np.ndarray:
        """Exploring actions, which may lie outside [-1, 1]."""
        if len(envs) == 1:
            obs = {name: frames[None] for name, frames in windows[0].items()}
            noise = self.noise.next(envs[0], self.steps)
        else:
            obs = {name: np.array([window[name] for window in windows]) for name in windows[0]}
            noise = np.array([self.noise.next(env, self.steps) for env in envs])
        return self._finite(self.algorithm.explore(self._weights, self._acting(NUMPY, self._weights, obs), noise))

    def exploit(self, window: Leaves) -> np.ndarray:
        """The noise-free action."""
        weights = self._policy_weights()
        output = self._acting(NUMPY, weights, {name: frames[None] for name, frames in window.items()})
        return self._finite(self.algorithm.explore(weights, output, np.zeros(1, np.float32)))[0]

    def record(self, env: int, action: np.ndarray, reward: float, next_frame: Leaves, terminated: bool) -> None:
        self.rings.record(env, action, reward, next_frame, terminated)
        self.inputs.add(next_frame)
        self.rewards.add(env, reward)
        self.steps += 1

    def policy(self) -> Policy:
        return Policy(self.spec, *fold_batch_norm(*self.algorithm.policy(self._policy_weights())))

    def value(self, window: Leaves, action: np.ndarray | None) -> float:
        """The critic's estimate, in the task's reward units."""
        obs = {name: frames[None] for name, frames in window.items()}
        self._all_weights = self._all_weights or self._pull(self._sound_state().online)
        estimate = self.algorithm.value(NUMPY, self._all_weights, obs, None if action is None else action[None])
        return float(estimate[0]) * self._reward_unit

    def state(self) -> Tree:
        return {
            "networks": self.algorithm.layout.to_tree(self._sound_state()),
            "inputs": self.inputs.state(),
            "rewards": self.rewards.state(),
            "scaling": self._scaling,
            "reward_unit": self._reward_unit,
            "noise": self.noise.state(),
            "steps": self.steps,
            "updates": self.updates,
            "losses": dict(self.losses),
        }

    def load_state(self, state: Tree) -> None:
        self._load_scaling(state)
        self.noise.load_state(state["noise"])
        self.steps, self.updates, self.losses = state["steps"], state["updates"], state["losses"]
        self._adopt(self.algorithm.layout.from_tree(state["networks"], self._state))

    def start_from(self, state: Tree) -> None:
        """Take over another learner's networks and scaling. Optimisers and counters start afresh."""
        ours, theirs = self._pull(self._state.online), state["networks"]["online"] | state["scaling"]
        differences = {key for key in ours.keys() & theirs.keys() if ours[key].shape != theirs[key].shape}
        differences |= ours.keys() ^ theirs.keys()
        differences |= self.inputs.state()["sums"].keys() ^ state["inputs"]["sums"].keys()
        if differences:
            raise SettingError(
                f"start_from has other networks than these settings describe (they differ at {min(differences)}). Keep "
                "its algorithm, widths, norms, encoders and scale_inputs; with no preset named, all of them carry over."
            )
        self._load_scaling(state)
        fresh = self.algorithm.initial_state(theirs)
        # The targets carry over too, since an averaged policy is the target actor.
        targets = self.algorithm.layout.values(theirs | state["networks"]["target"], fresh.target)
        self._adopt(fresh._replace(target=targets))

    def _load_scaling(self, state: Tree) -> None:
        self.inputs.load_state(state["inputs"])
        self.rewards.load_state(state["rewards"])
        self._scaling = {key: state["scaling"][key].reshape(value.shape) for key, value in self._scaling.items()}
        self._reward_unit = float(state["reward_unit"])

    def _scan(self, state: State, batches: Any, scaling: Weights) -> tuple[State, Array, Array, Array]:
        def step(state: State, batch: Any) -> tuple[State, Any]:
            state, metrics, errors = self.algorithm.update(state, batch, scaling)
            self._metric_names = list(metrics)
            return state, (jnp.stack(list(metrics.values())), errors)

        state, (metrics, errors) = jax.lax.scan(step, state, batches)
        return state, metrics, errors, _mean_square(state)

    def _update(self, batches: Any) -> tuple[dict[str, float], Array]:
        """One update for each batch along the first axis. Gives the mean metrics and the critic's errors."""
        self._state, metrics, errors, mean_square = self._block(self._sound_state(), batches, self._scaling)
        rows = np.asarray(metrics).T.tolist()
        self.updates += len(rows[0])
        measured = {name: [x for x in row if x == x] for name, row in zip(self._metric_names, rows, strict=True)}
        means = {name: sum(row) / len(row) for name, row in measured.items() if row}
        means["value"] = means.get("value", math.nan) * self._reward_unit
        before, self._weight_size = self._weight_size, math.sqrt(mean_square)
        if not self._weight_size < min(LARGEST_WEIGHT, before + LARGEST_GROWTH * math.sqrt(len(rows[0]))):
            self._divergence = f"the weights have grown from a size of {before:.3g} to {self._weight_size:.3g}"
        elif not all(map(math.isfinite, means.values())):
            self._divergence = "a loss is not finite"
        if self._divergence:
            raise self._diverged(self._divergence)
        return means, errors

    def _updates_per_call(self, updates: int) -> int:
        """The largest even share of these updates whose batches fit one call, so that one shape is compiled."""
        batch_bytes = 2 * self.algorithm.settings.batch_size * self.spec.history * self.rings.row_bytes
        most = min(max(BLOCK_BYTES // batch_bytes, 1), updates)
        return next(count for count in range(most, 0, -1) if updates % count == 0)

    def _adopt(self, state: State) -> None:
        self._state, self._weight_size = jax.device_put(state), math.sqrt(_mean_square(state))
        self._refresh_actor()

    def _refresh_actor(self) -> None:
        self._weights = self._pull({group: self._state.online[group] for group in ACTING_GROUPS})
        self._target_weights = self._all_weights = None

    def _policy_weights(self) -> Weights:
        if self.algorithm.policy_is_target and self._target_weights is None:
            self._target_weights = self._pull({group: self._sound_state().target[group] for group in ACTING_GROUPS})
        return self._target_weights or self._weights

    def _pull(self, values: dict[str, Values]) -> dict[str, np.ndarray]:
        """Copies in NumPy, since the next update overwrites the state's own memory."""
        return self.algorithm.layout.weights(jax.tree.map(np.array, values), self._scaling)

    def _finite(self, actions: np.ndarray) -> np.ndarray:
        if not math.isfinite(sum(actions.ravel().tolist())):
            raise self._diverged("the actor's output is not finite")
        return actions

    def _diverged(self, sign: str) -> DivergenceError:
        return DivergenceError(
            f"Learning diverged by step {self.steps:,}: {sign}. Lower actor_lr and critic_lr, or turn on scale_inputs "
            "and scale_rewards. Files from before this are untouched."
        )

    def _sound_state(self) -> State:
        if self._divergence:
            raise self._diverged(self._divergence)
        return self._state
