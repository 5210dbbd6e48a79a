"""Runs a process, and measures it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    cores: float
    megabytes: float
    output: str


def quoted(path: Path) -> str:
    """A path as SQL names it."""
    return "'" + str(path).replace("'", "''") + "'"


def run(command: list[str]) -> Run:
    """From the start of the process to its exit.

    Linux counts the memory of the process that forks towards the child's peak, so the
    caller must be small: it imports none of the libraries that make the data.
    """
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {command}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cores = (usage.ru_utime + usage.ru_stime) / seconds
    return Run(seconds, cores, peak_bytes / 1e6, output)
