"""Starts servers, watches them, and stops them with everything they started."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from lookalike.errors import ConfigError, LookalikeError

HOST = "127.0.0.1"
GRACE_SECONDS = 15
KILL_SECONDS = 30


class ServiceError(LookalikeError):
    """A server did not start, or stopped by itself."""


def claim_port(port: int, option: str) -> int:
    """The port if nothing listens on it, or any free one for 0."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise ConfigError(
                f"Cannot use port {port}: {error.strerror}. Choose one with {option}."
            ) from None
        return int(probe.getsockname()[1])


class Processes:
    """Named child processes, each with a log file."""

    def __init__(self, environment: dict[str, str], logs: Path) -> None:
        self.environment = environment
        self.logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: list[str]) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        with self._log(name).open("wb") as log:
            # A session of its own keeps Ctrl-C from reaching a server before `stop` has listed its children.
            self.running[name] = subprocess.Popen(
                command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def run(self, name: str, command: list[str]) -> None:
        """Run a command to its end."""
        self.start(name, command)
        if self.running[name].wait() != 0:
            raise self._stopped(name)
        del self.running[name]

    def check(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                raise self._stopped(name)

    def wait_until(self, ready: Callable[[], bool], what: str, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"{what} was not ready after {seconds:.0f} s. See the logs in {self.logs}."
                )
            time.sleep(0.5)

    def stop(self) -> None:
        """Airflow's tasks start sessions of their own, so signalling a process group would miss them."""
        family = self._family(set())
        _signal(family, signal.SIGTERM, GRACE_SECONDS)
        # A worker that is seeing a task out ignores the request, and any process may have started others since.
        _signal(self._family(family), signal.SIGKILL, KILL_SECONDS)
        for process in self.running.values():
            process.wait()
        self.running.clear()

    def _family(self, known: set[psutil.Process]) -> set[psutil.Process]:
        """The `known`, each server's session, which outlives a server that crashed, and all that descends from them."""
        sessions = {leader.pid for leader in self.running.values()}
        family = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process in known or os.getsid(process.pid) in sessions:
                    family |= {process, *process.children(recursive=True)}
        return family

    def _log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def _stopped(self, name: str) -> ServiceError:
        ending = "\n".join(self._log(name).read_text(errors="replace").splitlines()[-10:])
        status = self.running[name].returncode
        return ServiceError(f"{name} stopped with status {status}. The end of {self._log(name)}:\n{ending}")


def _signal(family: set[psutil.Process], number: signal.Signals, seconds: float) -> None:
    """Send the signal, and wait up to `seconds` for them to end. Even a killed process takes time to."""
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
    deadline = time.monotonic() + seconds
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
