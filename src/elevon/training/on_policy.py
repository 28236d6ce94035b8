"""Learning from the steps of the current policy, which are then thrown away."""

import math

import jax
import numpy as np

from elevon.algorithms.algorithm import OnPolicyAlgorithm, RolloutBatch
from elevon.experience import rollout
from elevon.experience.noise import Noise
from elevon.experience.rings import NO_STEP, Rings
from elevon.experience.scaling import RewardScaling
from elevon.observations import Leaves
from elevon.policy.env_spec import EnvSpec
from elevon.randomness import Stream, generator
from elevon.settings.algorithms import PPO
from elevon.storage import Tree
from elevon.training.learner import Learner
from elevon.training.runtime import compiler_options

_NEVER_WRAPS = 2**40


class OnPolicyLearner(Learner):
    keeps_replay = False

    def __init__(
        self, settings: PPO, algorithm: OnPolicyAlgorithm, spec: EnvSpec, noise: Noise, seed: int, n_envs: int
    ) -> None:
        super().__init__(algorithm, spec, noise, seed)
        self.settings = settings
        self.rings = Rings(spec.leaves, spec.bounds.size, n_envs, _NEVER_WRAPS, spec.history)
        self.rewards = RewardScaling(n_envs, settings.gamma, settings.scale_rewards)
        self._assess = jax.jit(algorithm.assess, compiler_options=compiler_options())
        self._collected = 0
        self._batch_size = min(settings.batch_size, settings.rollout_steps)
        usual_steps = math.ceil(settings.rollout_steps / n_envs) * n_envs
        self._per_call = self._updates_per_call(math.ceil(usual_steps / self._batch_size))

    def record(self, env: int, action: np.ndarray, reward: float, next_frame: Leaves, terminated: bool) -> None:
        super().record(env, action, reward, next_frame, terminated)
        self._collected += 1

    @property
    def due(self) -> bool:
        return self._collected >= self.settings.rollout_steps

    def learn(self) -> None:
        if not self.due:
            return
        settings, rings = self.settings, self.rings
        rows = rollout.all_rows(rings)
        kind, action = rings.kind[rows.slots], rings.action[rows.slots]
        steps = np.flatnonzero(kind != NO_STEP)
        value, log_probability = self._assess_rows(rows, action)
        self._reward_unit = self.rewards.unit
        reward = rings.reward[rows.slots] / self._reward_unit
        advantage = rollout.advantages(reward, kind, value, settings.gamma, settings.gae_lambda)
        value_target = (value + advantage).astype(np.float32)
        advantage = ((advantage - advantage[steps].mean()) / (advantage[steps].std() + 1e-8)).astype(np.float32)

        for _ in range(settings.epochs):
            reports = []
            for picks in self._blocks(generator(self.seed, Stream.BATCHES, self.updates).permutation(steps)):
                obs = rings.windows(rows.env[picks], rows.indices[picks])
                batches = RolloutBatch(
                    obs, action[picks], log_probability[picks], advantage[picks], value_target[picks]
                )
                reports += [self._update(batches)[0]] * len(picks)
            self.losses = {name: sum(report[name] for report in reports) / len(reports) for name in reports[0]}
            if 0 < settings.target_kl < self.losses["kl"]:
                break

        rollout.restart(rings)
        self._collected = 0
        self._scaling = self.inputs.weights()  # only now, so that a rollout is learnt from as it was acted on
        self._refresh_actor()

    def state(self) -> Tree:
        return super().state() | {"rollout": self.rings.export(), "collected": self._collected}

    def load_state(self, state: Tree) -> None:
        super().load_state(state)
        self.rings.restore(state["rollout"])
        self._collected = state["collected"]

    def _blocks(self, order: np.ndarray) -> list[np.ndarray]:
        """Batches, the last one filled up, in blocks of the usual size or of one, so that two shapes are compiled."""
        batches = np.resize(order, (math.ceil(len(order) / self._batch_size), self._batch_size))
        whole = len(batches) - len(batches) % self._per_call
        return [*batches[:whole].reshape(-1, self._per_call, self._batch_size), *batches[whole:, None]]

    def _assess_rows(self, rows: rollout.Rows, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and log-probabilities under the policy that acted, in pieces of one fixed size."""
        size, count = self._batch_size * self._updates_per_call(4), len(action)
        pieces = []
        for picks in np.resize(np.arange(count), (math.ceil(count / size), size)):
            obs = self.rings.windows(rows.env[picks], rows.indices[picks])
            pieces.append(self._assess(self._state, obs, action[picks], self._scaling))
        value, log_probability = (np.concatenate(parts)[:count] for parts in zip(*pieces, strict=True))
        return value, log_probability
