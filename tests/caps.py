"""Trying input that is too large, in a process whose memory and time are capped."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({size}, {size}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))

import elevon
import elevon.cli
try:
{code}
except elevon.ElevonError as error:
    print(error)
"""


def capped(code, *, folder=None, megabytes=1000, seconds=15):
    """What `code` prints, with the message of an ElevonError that ends it. Any other failure fails the test.

    The code may use `elevon` and import the tests' modules. `seconds` are of CPU time, so a busy machine does no harm.
    """
    if sys.platform != "linux":
        pytest.skip("only Linux counts all of a process's memory against the cap")
    body = textwrap.indent(textwrap.dedent(code), "    ")
    script = _SCRIPT.format(size=megabytes * 10**6, seconds=seconds, code=body)
    search_path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    # Each thread's stack and buffers count too, so their number must not depend on the machine.
    variables = os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=20 * seconds)
    assert done.returncode == 0, f"It ended with {done.returncode}:\n{done.stderr}"
    return done.stdout + done.stderr
