"""Making the learner that a complete config describes: a new one, or a stored one again."""

import warnings
from functools import partial

from elevon import storage
from elevon.algorithms.algorithm import OnPolicyAlgorithm
from elevon.algorithms.catalogue import build_algorithm
from elevon.algorithms.networks import build_networks, faults_of_modules
from elevon.engine.runtime import start_engine
from elevon.envs.pools import Pool
from elevon.errors import ElevonWarning, SettingError
from elevon.experience.noise import build_noise
from elevon.learning.learner import Learner, Parts
from elevon.learning.off_policy import OffPolicyLearner
from elevon.learning.on_policy import OnPolicyLearner
from elevon.learning.user_code import UserCode
from elevon.networks.custom import check_networks, check_shapes
from elevon.policy.spec import PolicySpec
from elevon.runs.checkpoint import Stored
from elevon.settings.algorithms import OffPolicy
from elevon.settings.config import Config


def new_learner(config: Config, spec: PolicySpec, code: UserCode, start: Stored | None, pool: Pool | None) -> Learner:
    if start and code.networks and "policy" in start.tree["learner"]:
        raise SettingError("A policy holds no weights of your own modules. Start from its run or its agent.")
    if start:
        check_networks(start.tree["code"], code.networks)
    learner = _build(config, spec, code, config.run.engine, pool)
    if faults := faults_of_modules(config.algorithm, learner.algorithm.networks):
        raise SettingError(faults[0])
    if start:
        learner.start_from(start.tree["learner"], start.spec)
    return learner


def revive(stored: Stored, config: Config, code: UserCode, pool: Pool | None) -> Learner:
    """The stored learner, apart from its replay, on the engine that it has had so far."""
    with storage.reading(stored.path):
        tree, engine = {"custom_noise": stored.tree["custom_noise"], "code": stored.tree["code"]}, stored.tree["engine"]
        weights = stored.tree["learner"]["networks"]["online"] | stored.tree["learner"]["scaling"]
    code.check(tree, stored.path)
    learner = _build(config, stored.spec, code, engine, pool)
    if code.networks:
        check_shapes(weights, learner.updater.weights())
    if faults := faults_of_modules(config.algorithm, learner.algorithm.networks):
        message = f"This goes on as it was trained, but a new run would be refused. {faults[0]}"
        warnings.warn(message, ElevonWarning, stacklevel=2)
    with storage.reading(stored.path):
        learner.load_state(stored.tree["learner"])
    return learner


def _build(config: Config, spec: PolicySpec, code: UserCode, engine_name: str, pool: Pool | None) -> Learner:
    settings, n_envs, n_actions = config.algorithm, config.env.n_envs, spec.bounds.size
    code.to_tree()  # refuses what is no such code
    noise = build_noise(settings, config.run.seed, n_envs, n_actions, code.noise)
    build = partial(build_networks, settings, spec.public, config.observation, n_actions, private=spec.private)
    networks = build()
    overlap = isinstance(settings, OffPolicy) and settings.policy_lag > 0
    engine = start_engine(engine_name, config.run.threads, networks.each, settings.batch_size, overlap=overlap)
    if code.networks:  # only now, since a user's module starts JAX. Elevon's own stood in for them, to size the engine
        networks = build(code.networks)
    algorithm = build_algorithm(settings, networks, engine.backend, code.implementation)
    parts = Parts(spec, engine, code, noise, config.run.seed, n_envs, pool.compute_goals if pool else None)
    if isinstance(settings, OffPolicy):
        return OffPolicyLearner(settings, algorithm, parts)
    assert isinstance(algorithm, OnPolicyAlgorithm)
    return OnPolicyLearner(settings, algorithm, parts)
