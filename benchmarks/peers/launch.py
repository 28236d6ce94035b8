"""Runs one library's job in a process of its own, pinned to one core or several. Pinning needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
REQUIREMENTS = HERE / "requirements.txt"
ENVIRONMENT = HERE.parent / ".peers"
CORES = sorted(os.sched_getaffinity(0))
LAST_CORE = CORES[-1]
BEFORE = "435e819"  # the last commit without the native engine. It is installed among the peers

# The first two force slower OpenBLAS kernels on a peer; the third makes every process compile its imports again.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
RUNNERS = {
    "elevon": "run_elevon.py",
    BEFORE: "run_elevon.py",
    "sb3": "run_sb3.py",
    "sbx": "run_sb3.py",
    "rltools": "run_rltools.py",
}


def peers_python() -> Path:
    """The peers' interpreter. Their environment is made, or brought up to date, when it is first needed."""
    python = ENVIRONMENT / "bin" / "python"
    installed = ENVIRONMENT / REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        print(f"Installing the peers into {ENVIRONMENT}", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
        before = f"git+{HERE.parents[1].as_uri()}@{BEFORE}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS, before], check=True)
        installed.write_text(REQUIREMENTS.read_text())
    return python


def run_pinned(command: list[str | Path], cores: int | Sequence[int], **more_variables: str) -> tuple[str, float]:
    """Run a command on a core or on several, and give its output and the seconds that the whole process took."""
    cores = [cores] if isinstance(cores, int) else cores
    # A peer must not find this checkout on PYTHONPATH.
    unset = (*UNSET, "PYTHONPATH") if Path(command[0]).is_relative_to(ENVIRONMENT) else UNSET
    variables = {name: value for name, value in os.environ.items() if name not in unset} | more_variables
    variables |= {"OMP_NUM_THREADS": str(len(cores)), "OPENBLAS_NUM_THREADS": str(len(cores)), "JAX_PLATFORMS": "cpu"}
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]
    start = time.perf_counter()
    done = subprocess.run(pinned, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nFailed: {' '.join(pinned)}")
    return done.stdout, time.perf_counter() - start


def run_job(library: str, cores: int | Sequence[int], **job: Any) -> dict[str, Any]:
    """Run a job (`job.Job` lists its fields), and give what the runner reports, with `process_seconds`."""
    python = sys.executable if library == "elevon" else peers_python()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        description = json.dumps({"library": library, "report_path": str(report), **job})
        _, seconds = run_pinned([python, HERE / RUNNERS[library], description], cores)
        return json.loads(report.read_text()) | {"process_seconds": seconds}
