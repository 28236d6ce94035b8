"""Networks in Flax NNX, whose modules take a batch.

elevon train Pendulum-v1 --networks examples/nets_flax.py:residual
"""

from flax import nnx

import elevon


def two_layers(inputs, width, rngs):
    return nnx.Sequential(nnx.Linear(inputs, width, rngs=rngs), nnx.relu, nnx.Linear(width, width, rngs=rngs))


class AdditiveCritic(nnx.Module):
    """A branch for the state and one for the action, summed."""

    def __init__(self, inputs, actions, outputs, key, width=64):
        rngs = nnx.Rngs(key)
        self.state, self.action = two_layers(inputs, width, rngs), two_layers(actions, width, rngs)
        self.head = nnx.Linear(width, outputs, rngs=rngs)

    def __call__(self, features, action):
        return self.head(nnx.relu(self.state(features) + self.action(action)))


class ResidualActor(nnx.Module):
    def __init__(self, inputs, outputs, key, width=32, depth=2):
        rngs = nnx.Rngs(key)
        self.embed = nnx.Linear(inputs, width, rngs=rngs)
        self.blocks = nnx.List(
            nnx.Sequential(nnx.LayerNorm(width, rngs=rngs), two_layers(width, width, rngs)) for _ in range(depth)
        )
        self.head = nnx.Sequential(nnx.LayerNorm(width, rngs=rngs), nnx.Linear(width, outputs, rngs=rngs))

    def __call__(self, features):
        x = self.embed(features)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


additive = elevon.Networks(critic=AdditiveCritic)
residual = elevon.Networks(actor=ResidualActor)
