"""A real Ray cluster in a network namespace that has only loopback.

Ray's head probes cloud metadata addresses and finds its own address by routing toward a public one, so neither the
nodes nor their clients may see a network.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ADDRESS, CLIENT_ADDRESS = "127.0.0.2:6379", "ray://127.0.0.2:10001"
_IS_ROOT = getattr(os, "geteuid", lambda: 1)() == 0
_UNSHARE = ["unshare", "--net", *([] if _IS_ROOT else ["--map-root-user"])]


def obstacle():
    """Why no isolated cluster can be made here, if none can."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        return f"Ray is started only in a network namespace, which needs {', '.join(missing)}."
    script = f"ip link set lo up && mount -t tmpfs tmpfs {tempfile.gettempdir()}"
    trial = subprocess.run([*_UNSHARE, "--mount", "sh", "-c", script], capture_output=True, text=True)
    return trial.returncode and f"Ray is started only in a network namespace, and none can be made: {trial.stderr}"


class IsolatedCluster:
    """The nodes see `hidden` as an empty folder, as if it were on another machine's disk."""

    def __init__(self, hidden):
        self._hidden, self._home = hidden, Path(tempfile.mkdtemp(prefix="ray"))  # short, for Ray's socket paths
        (self._home / "ray_bootstrap_config.yaml").write_text("{}\n")
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(self._home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(self._home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        self._nodes, self._started = [], []
        self._holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", "ip link set lo up && echo ready && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._holder.stdout.readline() != b"ready\n":
            raise RuntimeError("The network namespace could not be made.")

    def popen(self, command, environment=None, **options):
        """Start a process inside the namespace."""
        user = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        enter = ["nsenter", "--target", str(self._holder.pid), "--net", *user]
        process = subprocess.Popen([*enter, *command], env=self._environment | (environment or {}), **options)
        self._started.append(process)
        return process

    def add_node(self, cpus, environment=None, *, client_server=False):
        """The first is the head."""
        head = ["--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats"]
        head += ["--ray-client-server-port=10001"] * client_server
        log = self._home / f"node-{len(self._nodes)}.log"
        command = [
            *("unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(self._hidden)),
            *(sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block"),
            *([f"--address={ADDRESS}"] if self._nodes else head),
            f"--node-ip-address=127.0.0.{len(self._nodes) + 2}",
            *(f"--num-cpus={cpus}", "--num-gpus=0", "--object-store-memory=100000000"),
        ]
        with log.open("wb") as file:
            node = self.popen(command, environment, stdout=file, stderr=file, cwd=self._home)
        self._nodes.append(node)
        deadline = time.monotonic() + 180
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The Ray node did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return node

    def kill(self, process):
        """End a process that was started here, and all its descendants, at the same moment."""
        if process.poll() is None:
            root = psutil.Process(process.pid)
            family = [root, *root.children(recursive=True)]
            for action in (psutil.Process.suspend, psutil.Process.kill):
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        action(member)
        process.wait()

    def close(self):
        for process in reversed(self._started):
            self.kill(process)
        self._holder.communicate()
        shutil.rmtree(self._home, ignore_errors=True)
