"""Networks in Equinox, whose modules take one sample.

elevon train Pendulum-v1 --networks examples/nets_equinox.py:additive
"""

import equinox as eqx
import jax
import jax.numpy as jnp

import elevon


class AdditiveCritic(eqx.Module):
    """A branch for the state and one for the action, summed."""

    state: eqx.nn.MLP
    action: eqx.nn.MLP
    head: eqx.nn.Linear

    def __init__(self, inputs, actions, outputs, key, width=64):
        keys = jax.random.split(key, 3)
        self.state = eqx.nn.MLP(inputs, width, width, depth=1, key=keys[0])
        self.action = eqx.nn.MLP(actions, width, width, depth=1, key=keys[1])
        self.head = eqx.nn.Linear(width, outputs, key=keys[2])

    def __call__(self, features, action):
        return self.head(jax.nn.relu(self.state(features) + self.action(action)))


class ObstacleEncoder(eqx.Module):
    """For a Dict of `robot`, a vector, and `obstacles`, with a row for each. The robot asks, and they answer."""

    embed: eqx.nn.MLP
    attention: eqx.nn.MultiheadAttention

    def __init__(self, example, key, width=16):
        keys = jax.random.split(key)
        self.embed = eqx.nn.MLP(example["obstacles"].shape[-1], width, width, depth=1, key=keys[0])
        sizes = {"key_size": width, "value_size": width, "output_size": width, "qk_size": 8, "vo_size": 8}
        self.attention = eqx.nn.MultiheadAttention(2, len(example["robot"]), **sizes, use_query_bias=True, key=keys[1])

    def __call__(self, obs):
        obstacles = jax.vmap(self.embed)(obs["obstacles"])
        return jnp.concatenate([obs["robot"], self.attention(obs["robot"][None], obstacles, obstacles)[0]])


additive = elevon.Networks(critic=AdditiveCritic)
attentive = elevon.Networks(encoder=ObstacleEncoder)
