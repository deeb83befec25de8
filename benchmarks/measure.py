"""Times whole processes, and prepares the generated logs for them."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.generate import AS_OF, Shape, generate

Lines = Iterator[tuple[str, object, object, str]]
"""Rows of a table: the work, our figure, the peer's, and their ratio."""

_MEASURING = """
import contextlib, psutil, re, resource, subprocess, sys, threading, time
peaks = {}
def watch():
    while not time.sleep(0.2):
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(OSError, TypeError), open(f"/proc/{child.pid}/status") as status:
                peaks[child.pid] = int(re.search("VmHWM:(.*)kB", status.read())[1])
threading.Thread(target=watch, daemon=True).start()
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds, largest = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(status, seconds, largest + sum(sorted(peaks.values())[:-1]))
"""
"""A small process in between, since Linux counts the peak memory of a process's parent as its own."""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The sum of each process's peak resident memory, mapped files included."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def process(*arguments: object, fails: bool = False) -> Cost:
    """Run `python -m ...`."""
    line = [sys.executable, "-m", *map(str, arguments)]
    errors = subprocess.DEVNULL if fails else None
    measured = subprocess.check_output([sys.executable, "-c", _MEASURING, *line], stderr=errors)
    status, seconds, kilobytes = map(float, measured.split())
    if bool(status) != fails:
        raise subprocess.CalledProcessError(int(status), line)
    return Cost(seconds, kilobytes * 1024 / 1e9)


def run(config: Path, *options: object, as_of: object = AS_OF) -> Cost:
    return process("lookalike", "run", config, "--as-of", as_of, *options)


def best_of(times: int, work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    spent = []
    for _ in range(times):
        started = clock()
        work()
        spent.append(clock() - started)
    return min(spent)


def fresh_log(work: Path, shape: Shape) -> Path:
    """The config of a generated log with an empty store."""
    name = f"{shape.users}-{shape.features}-{shape.campaigns}-{shape.seed}{'-skewed' * shape.skewed}"
    config = generate(work / name, shape)
    shutil.rmtree(config.parent / "out", ignore_errors=True)
    os.sync()
    return config


@contextmanager
def before_the_last_day(config: Path) -> Iterator[None]:
    """The log as it stood at the first cut-off."""
    files = [config.parent / table / f"{AS_OF}.parquet" for table in ("events", "conversions")]
    hidden = [file.rename(file.with_name(f".{file.name}")) for file in files]
    try:
        yield
    finally:
        for file, away in zip(files, hidden, strict=True):
            away.rename(file)
