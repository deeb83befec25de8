"""docker-compose.yml as Compose reads it, and what `up` says when it cannot start."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from support import needs, project

from lookalike.errors import ConfigError
from lookalike.services.processes import Processes, ServiceError
from lookalike.services.stack import up

ROOT = Path(__file__).parents[2]


def write_env(folder, to):
    command = [sys.executable, ROOT / "deploy" / "write_env.py", folder, "--to", to]
    return subprocess.run(command, capture_output=True, text=True)


def compose(env_file):
    command = ["docker-compose", "--env-file", env_file, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def env_file(tmp_path):
    folder = project(tmp_path / "Tom's #1 shop").parent
    assert write_env(folder, tmp_path / ".env").returncode == 0
    return tmp_path / ".env"


def test_secrets_are_private_and_never_overwritten(env_file):
    before = env_file.read_text()
    assert env_file.stat().st_mode & 0o777 == 0o600
    assert "exists" in write_env(env_file.with_name("Tom's #1 shop"), env_file).stderr
    assert env_file.read_text() == before


@needs("docker-compose")
def test_every_service_is_checked_pinned_and_on_loopback(env_file):
    services = json.loads(compose(env_file).stdout)["services"]
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["airflow-migrate"]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", [])] == [
        "127.0.0.1"
    ] * 3
    images = [each["image"] for each in services.values() if "build" not in each]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert len(images) == 2 and all(re.search(r":\d+\.\d+", image) for image in images)
    for name in ("airflow-scheduler", "spark-worker"):
        assert services[name]["volumes"][0]["source"] == str(env_file.with_name("Tom's #1 shop"))


@needs("docker-compose")
def test_no_secret_has_a_default(env_file):
    lines = env_file.read_text().splitlines()
    for missing in lines:
        env_file.write_text("\n".join(line for line in lines if line != missing))
        refusal = compose(env_file)
        assert refusal.returncode != 0 and missing.partition("=")[0] in refusal.stderr


def test_up_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="--airflow-port"):
        up(project(tmp_path), airflow_port=taken.getsockname()[1]).__enter__()


def test_up_does_not_start_twice_in_one_home(tmp_path):
    with FileLock(tmp_path / "up.lock"), pytest.raises(ConfigError, match="already runs"):
        up(project(tmp_path), home=tmp_path).__enter__()


def test_a_server_that_dies_is_reported_and_its_children_are_stopped(tmp_path):
    processes = Processes(dict(os.environ), tmp_path)
    processes.start("server", ["sh", "-c", "sleep 300 & echo $!; exit 3"])
    with pytest.raises(ServiceError, match="server stopped with status 3") as raised:
        processes.wait_until(lambda: False, "It")
    child = psutil.Process(int(str(raised.value).split()[-1]))
    processes.stop()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


STUBBORN = """
import os, signal, subprocess, sys, time

def start_another(*_):
    print(subprocess.Popen(["sleep", "300"], start_new_session=True).pid, flush=True)

if os.fork() == 0:
    signal.signal(signal.SIGTERM, start_another if sys.argv[1] == "starts another" else signal.SIG_IGN)
    slow_to_free = b"x" * 300_000_000
    print(os.getpid(), flush=True)
time.sleep(300)
"""


@pytest.mark.parametrize(("reaction", "count"), [("ignores it", 1), ("starts another", 2)])
def test_stopping_returns_only_once_a_worker_that_outlives_sigterm_is_gone(
    tmp_path, monkeypatch, reaction, count
):
    monkeypatch.setattr("lookalike.services.processes.GRACE_SECONDS", 3)
    processes = Processes(dict(os.environ), tmp_path)
    processes.start("server", [sys.executable, "-c", STUBBORN, reaction])
    processes.wait_until((tmp_path / "server.log").read_text, "The worker")
    processes.stop()
    started = {int(pid) for pid in (tmp_path / "server.log").read_text().split()}
    assert len(started) == count
    for pid in started:
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
