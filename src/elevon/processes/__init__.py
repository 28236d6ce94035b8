"""Worker processes, and the cores and memory that they may use."""

from elevon.processes.machine import usable_cores, usable_memory
from elevon.processes.workers import Worker, WorkerDied, close_workers

__all__ = ["Worker", "WorkerDied", "close_workers", "usable_cores", "usable_memory"]
