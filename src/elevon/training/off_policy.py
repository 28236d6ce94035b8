"""Learning from replay."""

import math
from collections.abc import Sequence

import numpy as np

from elevon.algorithms.algorithm import Algorithm, Batch
from elevon.errors import SettingError
from elevon.experience.noise import Noise
from elevon.experience.replay import PrioritisedReplay, Replay
from elevon.experience.rings import Rings
from elevon.experience.scaling import RewardScaling
from elevon.experience.shifts import shift_images
from elevon.observations import Leaves
from elevon.policy.env_spec import EnvSpec
from elevon.randomness import Stream, generator
from elevon.settings.algorithms import OffPolicy
from elevon.storage import Tree
from elevon.training.learner import Learner


class OffPolicyLearner(Learner):
    keeps_replay = True

    def __init__(
        self, settings: OffPolicy, algorithm: Algorithm, spec: EnvSpec, noise: Noise, seed: int, n_envs: int
    ) -> None:
        super().__init__(algorithm, spec, noise, seed)
        self.settings = settings
        least = n_envs * (spec.history + 2)
        if settings.buffer_size < least:
            raise SettingError(f"buffer_size must be at least {least} for this history and number of envs.")
        capacity = settings.buffer_size // n_envs
        self.rings = Rings(spec.leaves, spec.bounds.size, n_envs, capacity, spec.history)
        self.rewards = RewardScaling(n_envs, 0.0, settings.scale_rewards)
        self.replay = (
            PrioritisedReplay(self.rings, settings.gamma, settings.n_step, settings.priority, settings.newest_of)
            if settings.priority
            else Replay(self.rings, settings.gamma, settings.n_step, settings.newest_of)
        )
        self._first_step = max(settings.warmup_steps, min(settings.batch_size, settings.buffer_size))
        self._per_block = settings.update_every * settings.updates_per_step
        self._per_call = self._updates_per_call(max(int(self._per_block), 1))

    def act(self, envs: Sequence[int], windows: Sequence[Leaves]) -> np.ndarray:
        if self.steps < self.settings.random_steps:
            return np.array([self.noise.uniform_action(env) for env in envs])
        return np.minimum(np.maximum(super().act(envs, windows), -1), 1)

    @property
    def due(self) -> bool:
        blocks = (self.steps - self._first_step) // self.settings.update_every
        return self.updates + self._per_call <= math.floor(blocks * self._per_block + 1e-9)

    def learn(self) -> None:
        if not (self.due and self.replay.has_steps()):
            return
        settings, shape = self.settings, (self._per_call, self.settings.batch_size)
        self._scaling, self._reward_unit = self.inputs.weights(), self.rewards.unit
        while self.due:
            source = generator(self.seed, Stream.BATCHES, self.updates)
            (obs, action, reward, discount, next_obs), slots = self.replay.sample(source, shape)
            if settings.image_shift:
                for windows in (obs, next_obs):
                    shift_images(windows, self.spec.leaves, settings.image_shift, source)
            noise = source.standard_normal((*shape, self.algorithm.noise_draws, action.shape[-1]), np.float32)
            losses, errors = self._update(Batch(obs, action, reward / self._reward_unit, discount, next_obs, noise))
            self.losses = self.losses | losses
            if settings.priority:
                self.replay.reprioritise(slots, np.asarray(errors))
        self._refresh_actor()

    def state(self) -> Tree:
        return super().state() | {"replay": self.replay.state()}

    def load_state(self, state: Tree) -> None:
        super().load_state(state)
        self.replay.load_state(state["replay"])
