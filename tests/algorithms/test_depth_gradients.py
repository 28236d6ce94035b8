import jax
import numpy as np
from algorithms.harness import build_algorithm
from gymnasium.spaces import Box, Dict

import elevon
from elevon.algorithms.algorithm import RolloutBatch
from elevon.experience.scaling import InputScaling
from elevon.spaces.observations import read_space


def test_every_parameter_of_the_depth_network_gets_a_gradient():
    space = Dict(depth=Box(-1, 1, (72, 128)), velocity=Box(-2, 2, (3,)))
    algorithm, weights = build_algorithm(elevon.preset("ppo-depth-gru"), space, 3)
    generator = np.random.default_rng(0)
    obs = {name: generator.uniform(-1, 1, (1, 5, *part.shape)).astype(np.float32) for name, part in space.items()}
    # An old probability so high that the ratio is under 1, where a positive advantage is never clipped.
    batch = RolloutBatch(obs, np.zeros((1, 3)), np.array([5.0]), np.ones(1), np.ones(1))
    scaling = InputScaling(read_space(space), running=False).weights()
    trained = algorithm.actor_adam.parameters(weights) | algorithm.critic_adam.parameters(weights)
    assert trained.keys() == weights.keys() - scaling.keys() - {"log_sigma"}

    def both_losses(trained, batch):
        return sum(loss(trained | scaling, batch)[0] for loss in (algorithm.actor_loss, algorithm.critic_loss))

    gradients = jax.jit(jax.grad(both_losses))(trained, batch)
    assert [key for key, gradient in gradients.items() if not np.all(np.abs(gradient) > 0)] == []
