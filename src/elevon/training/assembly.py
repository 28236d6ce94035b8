"""The one place that knows which algorithm and learner a config stands for."""

import psutil

from elevon.algorithms.ddpg import DDPGAlgorithm
from elevon.algorithms.ppo import PPOAlgorithm
from elevon.algorithms.sac import SACAlgorithm
from elevon.errors import SettingError
from elevon.experience.noise import NoiseFunction, build_noise
from elevon.policy.env_spec import EnvSpec
from elevon.settings.algorithms import DDPG, PPO, SAC
from elevon.settings.config import Config
from elevon.training.learner import Learner
from elevon.training.off_policy import OffPolicyLearner
from elevon.training.on_policy import OnPolicyLearner
from elevon.training.runtime import start_jax

# From a class of settings to the algorithm that it describes, and the learner that feeds it.
IMPLEMENTATIONS: dict[type, tuple[type, type]] = {
    DDPG: (DDPGAlgorithm, OffPolicyLearner),
    SAC: (SACAlgorithm, OffPolicyLearner),
    PPO: (PPOAlgorithm, OnPolicyLearner),
}

MAX_PARAMETERS = 200_000_000
MAX_LAYERS = 256  # in any one setting


def build_learner(config: Config, spec: EnvSpec, noise: NoiseFunction | None) -> tuple[Learner, Config]:
    """The learner, and the config with the thread count that is in use."""
    settings, n_envs, n_actions = config.algorithm, config.env.n_envs, spec.bounds.size
    for name in ("hidden", "actor_hidden", "critic_hidden", "image_encoder", "vector_encoder"):
        if len(getattr(config, name)) > MAX_LAYERS:
            raise SettingError(f"{name} has {len(getattr(config, name)):,} layers; the limit is {MAX_LAYERS}.")
    algorithm_class, learner_class = IMPLEMENTATIONS[type(settings)]
    algorithm = algorithm_class(settings, spec.leaves, config.observation, n_actions)
    if (count := sum(map(algorithm.layout.size, algorithm.layout.shapes))) > MAX_PARAMETERS:
        raise SettingError(f"The networks would have {count:,} parameters; the limit is {MAX_PARAMETERS:,}.")
    process = build_noise(settings, config.run.seed, n_envs, n_actions, noise)
    threads = start_jax(config.run.threads, algorithm.multiplications())
    learner = learner_class(settings, algorithm, spec, process, config.run.seed, n_envs)
    return learner, config.replace(threads=threads)


def check_memory(config: Config, learner: Learner, most_steps: int | None) -> None:
    """Refuse a buffer that would outgrow the machine within `most_steps`."""
    setting = "buffer_size" if learner.keeps_replay else "rollout_steps"
    rows = getattr(config, setting)
    needed, present = min(rows, most_steps or rows) * learner.rings.row_bytes, psutil.virtual_memory().total
    if needed > present:
        raise SettingError(
            f"Stored steps would take {needed / 1e9:,.1f} GB, but this machine has {present / 1e9:,.1f} GB of memory. "
            f"Lower {setting} to {present // 2 // learner.rings.row_bytes:,} or less."
        )
