"""The kernels as JAX functions. kernels/handlers.cpp is the other side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from elevon.engine import library
from elevon.networks.backend import Array

KINDS = ("dense", "affine", "rms_norm", "layer_norm", "relu", "tanh", "elu")  # in the order of kernels.h

_NOT_WANTED = jax.ShapeDtypeStruct((0,), np.float32)


class Operation(NamedTuple):
    kind: str
    outputs: int
    arrays: int  # how many of the weights it takes


def program(x_shape: tuple[int, int], operations: Sequence[Operation]) -> np.ndarray:
    words = [word for kind, outputs, arrays in operations for word in (KINDS.index(kind), outputs, arrays)]
    return np.array([*x_shape, len(operations), *words], np.int32)


def _like(array: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, np.float32)


def _call(name: str, results: Sequence[Any], threads: int, **options: Any) -> Any:
    return partial(jax.ffi.ffi_call(name, results, vmap_method="sequential", **options), threads=np.int32(threads))


def _forward(operations: tuple[Operation, ...], threads: int, x: Array, weights: Sequence[Array], taped: bool) -> Any:
    words = program(x.shape, operations)
    y = jax.ShapeDtypeStruct((len(x), operations[-1].outputs), np.float32)
    tape = jax.ShapeDtypeStruct((library.load().elevon_tape_size(words),), np.float32) if taped else _NOT_WANTED
    return _call("elevon_forward", (y, tape), threads)(x, *weights, program=words)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def stack(operations: tuple[Operation, ...], threads: int, x: Array, weights: Sequence[Array]) -> Array:
    """Apply the operations to the rows of `x`."""
    return _forward(operations, threads, x, weights, taped=False)[0]


def _stack_forward(operations: tuple[Operation, ...], threads: int, x: Any, weights: Sequence[Any]) -> Any:
    values = custom_vjp_primal_tree_values(weights)
    y, tape = _forward(operations, threads, x.value, values, taped=True)
    wanted = _Wanted(x.value.shape, x.perturbed, any(weight.perturbed for weight in weights))
    return y, (wanted, tape, values)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Wanted:
    """Which gradients anything depends on. The actor's step has no use for the critic's."""

    x_shape: tuple[int, int]
    x: bool
    weights: bool


def _stack_backward(operations: tuple[Operation, ...], threads: int, saved: Any, gradient: Array) -> Any:
    wanted, tape, weights = saved
    if isinstance(gradient, SymbolicZero):
        return None, None
    results = [jax.ShapeDtypeStruct(wanted.x_shape, np.float32) if wanted.x else _NOT_WANTED]
    results += map(_like, weights if wanted.weights else ())
    call = _call("elevon_backward", results, threads)
    of_x, *of_weights = call(tape, gradient, *weights, program=program(wanted.x_shape, operations))
    return of_x if wanted.x else None, of_weights or None


stack.defvjp(_stack_forward, _stack_backward, symbolic_zeros=True)


def adam(threads: int, vectors: Sequence[Array], gradients: Sequence[Array], *scalars: Array) -> Sequence[Array]:
    """The vectors are parameters, both moments and perhaps a target. The scalars are rate, epsilon and tau."""
    if len({sum(piece.size for piece in gradients), *(vector.size for vector in vectors)}) != 1:
        raise ValueError("the gradients and the vectors differ in size")
    in_place = {index + 1: index for index in range(len(vectors))}
    call = _call("elevon_adam", list(map(_like, vectors)), threads, input_output_aliases=in_place)
    return call(jnp.stack(scalars, dtype=np.float32), *vectors, *gradients)
