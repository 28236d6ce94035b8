"""Starting JAX. Its thread count is fixed once it has started, and can change the last bits of a result."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jax
from jax._src.xla_bridge import backends_are_initialized

from elevon.algorithms.backend import JAX, Jax
from elevon.errors import ElevonWarning
from elevon.networks.network import Network
from elevon.processes import usable_cores

# Below this many multiplications in a batch's forward pass, a second thread costs more than it gives.
MULTIPLICATIONS_PER_THREAD = 12_000_000
MOST_THREADS = 8

_threads: int | None = None  # if it was Elevon that started JAX


class Engine(NamedTuple):
    backend: Jax
    name: str  # native or jax
    threads: int
    advice: str = ""  # why the native engine is missing, and how to get it


def start_engine(
    asked: str, threads: int | None, networks: Iterable[Network], batch_size: int, *, overlap: bool = False
) -> Engine:
    """What will compute the updates of these networks."""
    return Engine(JAX, "jax", start_jax(threads, batch_size * sum(network.multiplications for network in networks)))


def start_jax(threads: int | None, multiplications: int) -> int:
    """Start JAX unless it is running, with `threads` or as many as the size calls for. Returns the number in use."""
    global _threads
    if not backends_are_initialized():
        by_size = min(max(multiplications // MULTIPLICATIONS_PER_THREAD, 1), MOST_THREADS, usable_cores())
        _threads = threads or int(os.environ.get("PJRT_NPROC") or by_size)
        _start(_threads)
    in_use = _threads or int(os.environ.get("PJRT_NPROC") or usable_cores())
    if threads not in (None, in_use):
        warnings.warn(
            f"threads is {threads}, but JAX has already started with {in_use} in this process, so results may differ "
            "in their last bits. A new process can use any number.",
            ElevonWarning,
            stacklevel=2,
        )
    return in_use


def compiler_options() -> dict[str, bool | int | str]:
    """On a GPU, the kernels must be the same in every process and add in a fixed order, for an exact resume."""
    if jax.default_backend() == "gpu":
        return {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
    return {
        "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256 bits, also where the CPU has more
        "xla_cpu_copy_insertion_use_region_analysis": True,  # spares copies of the weights in each update
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # uses each result while it is in the cache
    }


def device_name() -> str:
    return jax.devices()[0].device_kind


def _start(threads: int) -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "elevon" / "jax"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # the next action waits for the update anyway
    before = dict(os.environ)
    os.environ["PJRT_NPROC"] = str(threads)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of a GPU's memory
    try:
        jax.devices()
    finally:
        for name in ("PJRT_NPROC", "XLA_PYTHON_CLIENT_PREALLOCATE"):
            del os.environ[name]
            os.environ.update({name: before[name]} if name in before else {})
