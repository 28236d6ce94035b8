"""Finding and loading the compiled kernels."""

import ctypes
from functools import cache
from importlib.resources import files

import jax
import numpy as np

FILE_NAME = "_kernels.so"
INTERFACE = 3  # as in handlers.cpp
HANDLERS = ("elevon_forward", "elevon_backward", "elevon_adam")

REBUILD = "Install a C++ compiler (GCC or Clang), and then Elevon again, with pip's --no-cache-dir --force-reinstall."


class Unavailable(Exception):
    """Says why there is no native engine, and how to get it."""


@cache
def load() -> ctypes.CDLL:
    """The library, with its handlers registered. JAX need not have started."""
    path = files("elevon.engine") / FILE_NAME
    if not path.is_file():
        raise Unavailable(f"Elevon was installed without its native engine, which is faster. {REBUILD}")
    try:
        library = ctypes.PyDLL(str(path))  # its direct calls are too short to give up the GIL for
        if library.elevon_interface() != INTERFACE:
            raise OSError("it was built from other sources")
        handlers = {name: jax.ffi.pycapsule(getattr(library, name)) for name in HANDLERS}
    except (OSError, AttributeError) as error:
        raise Unavailable(f"The native engine does not load ({error}). {REBUILD}") from error
    library.elevon_runs_here.restype = ctypes.c_bool
    if not library.elevon_runs_here():
        raise Unavailable("The native engine needs AVX2, which this CPU lacks.")
    library.elevon_apply.restype = library.elevon_shift.restype = None
    library.elevon_shift.argtypes = [np.ctypeslib.ndpointer(kind, flags="C") for kind in (np.uint8, np.int64, np.int64)]
    library.elevon_tape_size.restype = ctypes.c_int64
    library.elevon_tape_size.argtypes = [np.ctypeslib.ndpointer(np.int32)]
    for name, handler in handlers.items():
        jax.ffi.register_ffi_target(name, handler, platform="cpu")
    return library
