"""Compiling in a fifth of the time, for tests that compile much and compute little."""

from functools import partial

import jax

from elevon.engine import runtime

_UNOPTIMISED = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # a later release may lack the option, and would refuse it
    _UNOPTIMISED["xla_cpu_use_fusion_emitters"] = False

quick_jit = partial(jax.jit, compiler_options=_UNOPTIMISED)


def compile_updates_quickly(monkeypatch):
    options = runtime._compiler_options
    monkeypatch.setattr(runtime, "_compiler_options", lambda: options() | _UNOPTIMISED)
