"""Whole processes: runs that start together, a tracking server that is down, and the network."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from faults.servers import free_ports, serving
from support import AS_OF, needs, project

import lookalike
from lookalike.errors import StoreError
from lookalike.tracking.client import experiment


def test_four_runs_start_together_on_a_fresh_store_and_mlflow(tmp_path, spawn):
    path, sizes = project(tmp_path, **{"tracking.enabled": True}), (5, 10, 20, 20)
    config = lookalike.load_config(path)
    alone = config.replace(output=str(tmp_path / "alone"), **{"tracking.enabled": False})
    whole = [lookalike.run(alone, AS_OF, size=size, holdout=False).audience.to_arrow() for size in sizes]
    runs = [spawn("run", path, "--as-of", AS_OF, "--size", size, "--no-holdout") for size in sizes]
    seen = 0
    while any(run.poll() is None for run in runs):
        try:
            assert lookalike.audience(config).to_arrow() in whole
            seen += 1
        except StoreError as error:
            assert not seen and re.search("Nothing is stored|No audience", str(error))
        time.sleep(0.02)
    assert [run.returncode for run in runs] == [0] * 4, [run.stdout.read() for run in runs]
    assert lookalike.audience(config).to_arrow() in whole
    with experiment(config) as (client, experiment_id):
        names = [each.name for each in client.search_experiments()]
        logged = [int(run.data.params["audience.size"]) for run in client.search_runs([experiment_id])]
    assert sorted(names) == ["Default", "lookalike"]
    assert sorted(logged) == [5, 10, 20], "one run for each different result"


def test_a_kill_while_mlflow_makes_its_tables(tmp_path, spawn):
    path = project(tmp_path, **{"tracking.enabled": True})

    def grown_past(size):
        with suppress(FileNotFoundError):
            return any(file.stat().st_size > size for file in tmp_path.glob("out/mlflow.db*"))

    for size in (300_000, 400_000, 500_000):  # one kill alone may fall between two steps
        run = spawn("run", path, "--as-of", AS_OF, "--no-holdout")
        while run.poll() is None and not grown_past(size):
            time.sleep(0.002)
        run.kill()
        assert run.wait() == -signal.SIGKILL, run.stdout.read()
    assert lookalike.run(path, AS_OF, holdout=False).tracking["run_id"]


def test_logging_is_completed_once_mlflow_is_back(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    [port] = free_ports(1)
    tracking = {"enabled": True, "uri": f"http://me:hunter2@127.0.0.1:{port}"}
    path = project(tmp_path, tracking=tracking, **{"evaluation.scorers": ["m2m"]})

    code, said = cli("run", path, "--as-of", AS_OF)

    assert code == 1 and "lookalike track" in said and "hunter2" not in said
    assert len(lookalike.audience(path).to_arrow()) > 0
    for table in tmp_path.glob("*.parquet"):
        table.unlink()  # so nothing can be recomputed
    server = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving([*server, "--backend-store-uri", "sqlite:///server.db"], port, tmp_path, **quiet):
        assert [cli("track", path)[0] for _ in range(2)] == [0, 0]
        with experiment(lookalike.load_config(path)) as (client, experiment_id):
            runs = client.search_runs([experiment_id])
    assert sorted(run.data.tags["scorer"] for run in runs) == ["activity", "m2m", "random"]
    assert all(run.info.status == "FINISHED" and "lift" in run.data.metrics for run in runs)


def attempts(folder, script):
    """The addresses that a script tries to reach. The kernel refuses each, so nothing leaves."""
    calls = "connect,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-f", "--seccomp-bpf", "-o", folder / "trace", "-e", f"trace={calls}"]
    trace += ["-e", "inject=connect:error=ENETUNREACH"]
    # Libraries keep quiet under CI or pytest, and this process has told them to. A user's shell has not.
    plain = {name: os.environ[name] for name in ("PATH", "HOME", "NUMBA_CACHE_DIR") if name in os.environ}
    done = subprocess.run([*trace, sys.executable, "-c", script], cwd=folder, env=plain, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return set(re.findall(r"sa_family=AF_INET6?, [^}]*", Path(folder, "trace").read_text()))


@needs("strace")
def test_a_run_makes_no_connection(tmp_path):
    project(tmp_path, **{"tracking.enabled": True, "evaluation.scorers": ["m2m"]})
    [port] = free_ports(1)
    script = f"""
import lookalike, socket
with lookalike.second_process():
    lookalike.run("lookalike.yaml", "{AS_OF}", size=7)
lookalike.run("lookalike.yaml", "{AS_OF}")
lookalike.export("lookalike.yaml", to="members.csv")
socket.socket().connect_ex(("127.0.0.1", {port}))  # shows that the trace would see one
"""
    assert attempts(tmp_path, script) == {
        f'sa_family=AF_INET, sin_port=htons({port}), sin_addr=inet_addr("127.0.0.1")'
    }
