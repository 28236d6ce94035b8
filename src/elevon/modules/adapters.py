"""Each library's module as named arrays and one pure function of a batch. None of the libraries is imported here."""

import inspect
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from elevon.errors import SettingError
from elevon.networks.backend import Array
from elevon.networks.layers import Weights

Apply = Callable[[Weights, tuple[Any, ...], bool], tuple[Any, Weights]]


class Module(NamedTuple):
    parameters: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]  # floats that no gradient trains: batch norm's, and frozen weights
    apply: Apply  # from all those arrays, batched arguments and whether it is training, to the output and statistics
    faults: tuple[str, ...] = ()  # what its own library would do in training, and Elevon does not


def build_module(part: str, factory: Callable[[Array], Any], seed: int, arguments: tuple[Any, ...]) -> Module:
    """`arguments` are a batch like those with which the module will be called."""
    before = random.getstate()
    random.seed(seed)  # Keras takes no key, and seeds its initialisers from here
    try:
        module = factory(jax.random.key(seed))
        if _is(module, "keras", "Layer"):
            return _keras(part, module, arguments)
    finally:
        random.setstate(before)
    return _flax(part, module) if _is(module, "flax.nnx", "Module") else _pytree(part, module)


def _pytree(part: str, module: Any) -> Module:
    """As in Equinox, it takes one sample, and its parameters are its arrays of floats."""
    jax.tree_util.tree_leaves(module, lambda node: _refuse_hidden_state(part, node))
    if not callable(module):
        raise SettingError(f"The function for your {part} gave a {type(module).__name__}, which cannot be called.")
    leaves, structure = _named_leaves(module)

    def apply(arrays: Weights, arguments: tuple[Any, ...], training: bool) -> tuple[Any, Weights]:
        filled = structure.unflatten(arrays.get(name, leaf) for name, leaf in leaves.items())
        return jax.vmap(lambda *sample: filled(*sample))(*arguments), {}

    return Module(_floats(leaves), {}, apply)


def _refuse_hidden_state(part: str, node: Any) -> bool:
    """In a plain pytree nothing tells statistics from weights, or training from acting."""
    name = type(node).__name__
    if _is(node, "equinox.nn", "Dropout") and node.p and not node.inference:
        raise SettingError(f"Your {part} has Dropout, which Elevon cannot train. Remove it, or set its rate to 0.")
    if _is(node, "equinox.nn", "StatefulLayer") and node.is_stateful() and not _is(node, "equinox.nn", "Sequential"):
        problem = f"a {name}, whose state Elevon cannot carry"
    elif _is(node, "equinox.nn", "StateIndex") or _is(node, "flax.nnx", "BatchStat"):
        problem = f"a {name}, which would be trained as a weight"
    elif (isinstance(node, dict) or _is(node, "flax.core", "FrozenDict")) and "batch_stats" in node:
        problem = "batch_stats, which would be trained as weights"
    elif _is(node, "keras", "Layer") or _is(node, "flax.nnx", "Module") or _is(node, "flax.linen", "Module"):
        raise SettingError(
            f"Your {part} is or holds a {name}, whose weights Elevon cannot find that way. Return a Keras model or a "
            "Flax NNX module itself, and Linen's as jax.tree_util.Partial(module.apply, variables)."
        )
    else:
        return False
    raise SettingError(f"Your {part} has {problem}. Use layer norm, or the batch norm of Flax NNX or Keras.")


def _flax(part: str, module: Any) -> Module:
    nnx = sys.modules["flax.nnx"]
    copy = nnx.clone(module)
    copy.train()
    in_training = nnx.graphdef(copy)
    copy.eval()
    in_acting, state = nnx.split(copy)
    leaves, structure = _named_leaves(state)
    parameters = _floats(_named_leaves(nnx.state(copy, nnx.Param))[0])
    statistics = {name: array for name, array in _floats(leaves).items() if name not in parameters}

    def apply(arrays: Weights, arguments: tuple[Any, ...], training: bool) -> tuple[Any, Weights]:
        filled = structure.unflatten(arrays.get(name, leaf) for name, leaf in leaves.items())
        merged = nnx.merge(in_training if training else in_acting, filled)
        output = merged(*arguments)
        after = _named_leaves(nnx.state(merged))[0] if statistics else {}
        return output, {name: after[name] for name in statistics}

    return Module(parameters, statistics, apply)


def _keras(part: str, model: Any, arguments: tuple[Any, ...]) -> Module:
    keras = sys.modules["keras"]
    if (backend := keras.backend.backend()) != "jax":
        raise SettingError(f"Keras is running on {backend}. Set KERAS_BACKEND=jax before it is imported.")
    needed = [each for each in inspect.signature(model.call).parameters.values() if each.default is each.empty]
    takes_list = len(arguments) > sum(each.kind is not each.VAR_KEYWORD for each in needed)
    state_only = takes_list and len(getattr(model, "inputs", arguments)) == 1
    if state_only and arguments[1].size:  # Keras would only warn, and drop the action
        raise SettingError("Your critic has one input, but needs two: keras.Model([features, action], outputs).")

    def packed(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if state_only:
            return arguments[:1]
        return (list(arguments),) if takes_list else arguments

    if not model.built:
        model(*jax.tree.map(lambda batch: keras.KerasTensor((None, *batch.shape[1:])), packed(arguments)))
    # By position, since Keras numbers its layers' names afresh for each model that a process builds.
    names = {id(variable): f"{index}.{variable.name}" for index, variable in enumerate(model.variables)}
    trained = {names[id(variable)]: variable.value for variable in model.trainable_variables}
    others = {names[id(variable)]: variable.value for variable in model.non_trainable_variables}
    statistics = _floats(others)

    def apply(arrays: Weights, arguments: tuple[Any, ...], training: bool) -> tuple[Any, Weights]:
        values = ([arrays.get(name, value) for name, value in group.items()] for group in (trained, others))
        output, after = model.stateless_call(*values, *packed(arguments), training=training)
        return output, {name: value for name, value in zip(others, after, strict=True) if name in statistics}

    def losses(*arguments: Any) -> list[Array]:
        """Those of activity regularizers and of `add_loss` exist only within a call."""
        values = list(trained.values()), list(others.values())
        return model.stateless_call(*values, *packed(arguments), training=True, return_losses=True)[-1]

    faults = [
        f"Your {part} has a Keras constraint on {variable.path}, which Elevon cannot apply. Remove it, or build it "
        "into a layer of your own: one that multiplies by keras.ops.softplus(kernel) has no negative weight."
        for variable in model.trainable_variables
        if variable.constraint is not None
    ]
    if model.activity_regularizer or jax.eval_shape(losses, *arguments):
        faults.append(
            f"Your {part} has a Keras regularizer or calls add_loss, which Elevon cannot add to its losses. Remove "
            "it. In DDPG and TD3, actor_l2 and critic_l2 keep the kernels small."
        )
    return Module(_floats(trained), statistics, apply, tuple(faults))


def _is(value: Any, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _named_leaves(tree: Any) -> tuple[dict[str, Any], Any]:
    found, structure = jax.tree.flatten_with_path(tree)
    return {jax.tree_util.keystr(path).removeprefix("."): leaf for path, leaf in found}, structure


def _floats(leaves: dict[str, Any]) -> dict[str, np.ndarray]:
    """An array that holds an infinity is a mask, and so stays a constant."""
    floats = {
        name: np.array(leaf, np.float32)
        for name, leaf in leaves.items()
        if isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
    }
    return {name: array for name, array in floats.items() if not np.isinf(array).any()}
