"""Starts `lookalike up` on loopback, and drives it through Airflow's REST API. The tests use it too."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

from lookalike.config.root import assign


class Airflow:
    """What `up` printed, and Airflow's REST API."""

    def __init__(self, process, config):
        self.process, self.config, self.printed = process, config, ""
        for line in process.stdout:
            self.printed += line
            if "Ctrl-C" in line:
                break
        assert "Ctrl-C" in self.printed, self.printed
        shown = dict(re.findall(r"^  (\w+) +(.+)$", self.printed, re.MULTILINE))
        self.url, self.mlflow = shown["Airflow"], shown["MLflow"]
        self.login = {"username": shown["user"], "password": shown["password"]}
        self.visitor = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        token = self.visitor.post("/auth/token", json=self.login).json()["access_token"]
        self.visitor.cookies.clear()
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def api(self, path, method="GET", **body):
        response = self.http.request(method, f"/api/v2/{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def until(self, find, seconds=900):
        deadline = time.monotonic() + seconds
        while not (found := find()):
            assert time.monotonic() < deadline and self.process.poll() is None
            time.sleep(1)
        return found

    def runs(self, dag, kind, count=1):
        def find():
            found = self.api(f"dags/lookalike_{dag}/dagRuns?run_type={kind}")["dag_runs"]
            return len(found) >= count and [Run(self, dag, each["dag_run_id"]) for each in found]

        return self.until(find)

    def trigger(self, dag, **conf):
        made = self.api(f"dags/lookalike_{dag}/dagRuns", "POST", logical_date=None, conf=conf)
        return Run(self, dag, made["dag_run_id"])

    @contextmanager
    def configured(self, **changes):
        """Every task reads the config anew."""
        before = self.config.read_text()
        settings = yaml.safe_load(before)
        for key, value in changes.items():
            assign(settings, key, value)
        self.config.write_text(yaml.safe_dump(settings))
        try:
            yield
        finally:
            self.config.write_text(before)


class Run:
    def __init__(self, airflow, dag, run_id):
        self.airflow, self.dag, self.id = airflow, f"lookalike_{dag}", run_id
        self.path = f"dags/{self.dag}/dagRuns/{run_id}"

    def tasks(self):
        return {
            each["task_id"]: each for each in self.airflow.api(f"{self.path}/taskInstances")["task_instances"]
        }

    def ends(self, expected="success"):
        def state():
            retrying = [name for name, task in self.tasks().items() if task["state"] == "up_for_retry"]
            assert not retrying, self.log(retrying[0])
            found = self.airflow.api(self.path)["state"]
            return found in ("success", "failed") and found

        outcome = self.airflow.until(state)
        assert outcome == expected, [self.log(n) for n, t in self.tasks().items() if t["state"] == "failed"]
        return self

    def log(self, task):
        return str(self.airflow.api(f"{self.path}/taskInstances/{task}/logs/1"))[-6000:]

    def result(self, task):
        return self.airflow.api(f"{self.path}/taskInstances/{task}/xcomEntries/return_value")["value"]

    def links(self, task):
        return self.airflow.api(f"{self.path}/taskInstances/{task}/links")["extra_links"]

    def tab(self, name, client=None, **query):
        return (client or self.airflow.http).get(
            f"/lookalike/{self.dag}/{name}", params={"run_id": self.id, **query}
        )


@contextmanager
def up(config, as_of, environment=None):
    command = [Path(sys.executable).with_name("lookalike"), "up", config, "--as-of", str(as_of)]
    command += ["--airflow-port", "0", "--mlflow-port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            yield Airflow(process, config)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
