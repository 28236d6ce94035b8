"""Where compiled updates are kept between processes."""

import os
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

import jax
import platformdirs

CHECKED = "checked-by-elevon"  # entries older than this file were whole
SETTLED_SECONDS = 60  # a younger entry may not have reached the disk, and is checked again


def open_cache() -> None:
    """Use Elevon's own folder unless one is set, and drop damaged entries, which JAX would never replace."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("elevon", appauthor=False) / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if setting := jax.config.values["jax_compilation_cache_dir"]:
        with suppress(OSError):  # no folder yet, or not ours to change
            drop_damaged(Path(setting))


def drop_damaged(folder: Path) -> None:
    mark = folder / CHECKED
    settled = time.time() - SETTLED_SECONDS
    since = mark.stat().st_mtime if mark.exists() else 0
    for entry in folder.glob("*-cache"):
        with suppress(FileNotFoundError):
            if entry.stat().st_mtime >= since and not _is_whole(entry.read_bytes()):
                entry.unlink()
    mark.touch()
    os.utime(mark, (settled, settled))


def _is_whole(entry: bytes) -> bool:
    """JAX compresses with Zstandard where it has imported that, and with zlib elsewhere."""
    codec = (sys.modules.get("compression.zstd") or sys.modules.get("zstandard")) if entry[:1] == b"(" else zlib
    try:
        return codec is None or bool(codec.decompress(entry))
    except Exception:  # each has errors of its own
        return False
