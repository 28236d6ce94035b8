"""A network in Keras 3, whose models take a batch.

elevon train Pendulum-v1 --networks examples/nets_keras.py:additive
"""

import keras
from keras import layers

import elevon


def additive_critic(inputs, actions, outputs, key, width=64):
    """A branch for the state and one for the action, summed. Keras needs no key: Elevon seeds it."""
    state, action = keras.Input((inputs,)), keras.Input((actions,))
    branches = [layers.Dense(width)(layers.Dense(width, "relu")(x)) for x in (state, action)]
    return keras.Model([state, action], layers.Dense(outputs)(layers.ReLU()(layers.Add()(branches))))


additive = elevon.Networks(critic=additive_critic)
