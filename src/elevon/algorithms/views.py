"""Where a traced weight lies in its group's vector. XLA would copy each slice; the native engine reads it in place."""

import math
import weakref

import jax

from elevon.networks.backend import Array

_origins: dict[int, tuple[weakref.ref[Array], int]] = {}  # by the id of a living view


def view(vector: Array, start: int, shape: tuple[int, ...]) -> Array:
    array = vector[start : start + math.prod(shape)].reshape(shape)
    if isinstance(vector, jax.core.Tracer):
        _remember(array, vector, start)
    return array


def same_view(array: Array, earlier: Array) -> Array:
    """`array`, which has the value of `earlier`, as the argument of a function that is differentiated has."""
    _remember(array, *origin(earlier))
    return array


def origin(array: Array) -> tuple[Array, int]:
    """An array that holds its values, and the flat index of the first. At worst that is the array itself."""
    reference, start = _origins.get(id(array), (None, 0))
    vector = reference and reference()
    return (array, 0) if vector is None else (vector, start)


def _remember(array: Array, vector: Array, start: int) -> None:
    _origins[id(array)] = weakref.ref(vector), start
    weakref.finalize(array, _origins.pop, id(array), None)
