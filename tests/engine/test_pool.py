"""The kernels' pool of threads, under the thread sanitizer."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "src" / "elevon" / "engine" / "kernels"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_no_race_and_a_failed_allocation_reaches_the_caller_once_all_threads_are_done(tmp_path):
    flags = ["-std=c++17", "-pthread", "-fsanitize=thread", f"-I{KERNELS}", "-include", KERNELS / "pool.cpp"]
    subprocess.run(["g++", *flags, HERE / "pool_driver.cpp", "-o", tmp_path / "pool"], check=True)
    options = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}
    ended = subprocess.run(tmp_path / "pool", env=options, capture_output=True, text=True, timeout=60)
    if "unexpected memory mapping" in ended.stderr:
        pytest.skip("this compiler's sanitizer does not start on this kernel")
    assert ended.returncode == 0, ended.stderr
