"""Modules in Flax. `samples.in_flax` loads them."""

import jax.numpy as jnp
from flax import linen, nnx


class Parts(nnx.Module):
    def __init__(self, example, key):
        rngs = nnx.Rngs(key)
        self.convolution = nnx.Conv(2, 3, (3, 3), strides=2, rngs=rngs)
        self.norm = nnx.LayerNorm(4, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 4, decode=False, rngs=rngs)
        self.token = nnx.Param(jnp.ones((1, 1, 4)))
        self.gru = nnx.RNN(nnx.GRUCell(12, 4, rngs=rngs))

    def __call__(self, frames):
        batch = len(frames)
        seen = nnx.max_pool(nnx.relu(self.convolution(frames)), (2, 2), padding="SAME")
        states = self.gru(seen.reshape(batch, 3, -1))
        tokens = jnp.concatenate([self.token[...].repeat(batch, axis=0), states], axis=1)
        return (tokens + self.attention(self.norm(tokens))).reshape(batch, -1)


class Critic(nnx.Module):
    def __init__(self, inputs, actions, outputs, key):
        rngs = nnx.Rngs(key)
        self.norm = nnx.BatchNorm(inputs + actions, momentum=0.5, rngs=rngs)
        self.head = nnx.Linear(inputs + actions, outputs, rngs=rngs)

    def __call__(self, features, action):
        return self.head(self.norm(jnp.concatenate([features, action], axis=1)))


def norm(*arguments):
    return nnx.BatchNorm(2, rngs=nnx.Rngs(0))


def dropout(*arguments):
    return nnx.Dropout(0.1, rngs=nnx.Rngs(0))


def centring(*arguments):
    return nnx.Sequential(lambda x: x - x.mean(axis=0))


def in_linen(*arguments):
    return linen.Dense(2)


class Squashing(nnx.Module):
    def __init__(self, inputs, outputs, key):
        self.head = nnx.Linear(inputs, outputs, rngs=nnx.Rngs(key))

    def __call__(self, features):
        return 2 * nnx.tanh(self.head(features))
