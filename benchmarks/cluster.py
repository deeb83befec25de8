"""A real standalone Spark cluster on loopback, from the pip package alone. The tests use it too."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

_START_SECONDS = 90


@dataclass
class Cluster:
    master: str
    workers: list[subprocess.Popen]


def run_line(config: Path, as_of: object, scorer: str) -> list[str]:
    """The command for a run on Spark without holdout."""
    options = ["--as-of", str(as_of), "--engine", "spark", "--no-holdout", "--scorer", scorer]
    return [sys.executable, "-m", "lookalike", "run", str(config), *options]


def kill(process: subprocess.Popen) -> None:
    """With its executors and their Python workers."""
    with suppress(psutil.NoSuchProcess):
        for own in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                own.kill()
    process.wait()


def _free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def _start(log: Path, ready: str, arguments: list[str], core: int | None = None) -> subprocess.Popen:
    home = Path(find_spec("pyspark").origin).parent  # type: ignore[union-attr, arg-type]
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    environment |= {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false", "SPARK_DAEMON_MEMORY": "256m"}
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    line = [
        *pinned,
        home / "bin/spark-class",
        arguments[0],
        "--host",
        "127.0.0.1",
        "--webui-port",
        "0",
        *arguments[1:],
    ]
    with log.open("w") as stream:
        process = subprocess.Popen(line, env=environment, stdout=stream, stderr=stream)
    for _ in range(_START_SECONDS * 5):
        if ready in log.read_text():
            return process
        time.sleep(0.2)
    kill(process)
    raise TimeoutError(log.read_text())


@contextmanager
def standalone(folder: Path, workers: int, pinned: bool = False) -> Iterator[Cluster]:
    folder.mkdir(parents=True, exist_ok=True)
    port, deploy = _free_port(), "org.apache.spark.deploy"
    started = [_start(folder / "master.log", "ALIVE", [f"{deploy}.master.Master", "--port", port])]
    try:
        for number in range(workers):
            sized = [
                "--cores",
                "1",
                "--memory",
                "2g",
                "--work-dir",
                str(folder / f"worker-{number}"),
                f"spark://127.0.0.1:{port}",
            ]
            log, core = folder / f"worker-{number}.log", number if pinned else None
            started.append(_start(log, "Successfully registered", [f"{deploy}.worker.Worker", *sized], core))
        yield Cluster(f"spark://127.0.0.1:{port}", started[1:])
    finally:
        for process in started:
            kill(process)
