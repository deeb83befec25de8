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


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """Peak resident memory. Linux reports no less than that of the process that started it."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def process(*arguments: object, fails: bool = False) -> Cost:
    """Run `python -m ...`."""
    started = time.perf_counter()
    errors = subprocess.DEVNULL if fails else None
    child = subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if bool(status) != fails:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)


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
