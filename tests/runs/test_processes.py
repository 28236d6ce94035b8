"""Workers end when they should and no sooner, and a container's limits count as the machine's."""

import multiprocessing
import os
import signal
import time

import psutil
import pytest

from elevon.processes import Worker, WorkerDied, close_workers, machine, usable_memory, workers


def simulator():
    """Made in a function, so that it is pickled whole."""

    class Simulator:
        def fork(self):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(90,))
            child.start()
            return child.pid

        def signal_itself(self, number):
            os.kill(os.getpid(), number)
            return "still here"

        def hang(self):
            time.sleep(90)

    return Simulator


def started():
    worker = Worker("the simulator", simulator())
    worker.receive()
    return worker


def call(worker, *request):
    worker.send(*request)
    return worker.receive()


def has_ended(pid):
    for _ in range(600):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_a_worker_outlasts_sigterm_and_its_death_is_seen_though_its_child_holds_the_pipe():
    worker = started()
    told, left = call(worker, "fork"), call(worker, "fork")
    assert call(worker, "signal_itself", signal.SIGTERM) == "still here"
    began = time.monotonic()
    while psutil.Process(told).status() != psutil.STATUS_ZOMBIE:  # it may not have reset its handler yet
        os.kill(told, signal.SIGTERM)
        time.sleep(0.05)
        assert time.monotonic() - began < 15
    with pytest.raises(WorkerDied, match="exit status -9"):
        call(worker, "signal_itself", signal.SIGKILL)
    assert time.monotonic() - began < 60
    assert has_ended(left)
    worker.close()


def test_workers_that_hang_share_one_wait(monkeypatch):
    hung, waits = [started(), started()], []
    monkeypatch.setattr(workers, "CLOSING_SECONDS", 0.2)
    for worker in hung:
        worker.send("hang")
        join = worker._undertaker.join
        monkeypatch.setattr(worker._undertaker, "join", lambda wait=None, join=join: (waits.append(wait), join(wait)))
    close_workers(hung)
    assert sum(filter(None, waits)) <= 0.21
    assert [worker.process.returncode for worker in hung] == [-signal.SIGKILL] * 2


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
        ("0::/", {"memory.max": "5000"}, 5000),
        ("0::/job/step", {"job/memory.max": "70", "job/step/memory.max": "90"}, 70),
        ("4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab", {"memory/memory.limit_in_bytes": "800"}, 800),
    ],
    ids=["no-limit", "container", "scheduler", "version-1"],
)
def test_a_control_group_limits_memory(memberships, files, expected, tmp_path, monkeypatch):
    for name, text in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    assert usable_memory() == expected
