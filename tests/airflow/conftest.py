"""One `lookalike up` on a small shop, which all the tests of the running system share."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from support import AS_OF, project

from benchmarks.scheduler import up
from lookalike.services.processes import Processes, claim_port

NOTIFIER = """
from airflow.sdk import BaseNotifier

class ToFile(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, path, text):
        super().__init__()
        self.path, self.text = path, text

    def notify(self, context):
        with open(self.path, "a") as file:
            print(self.text, file=file)
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a shop")
    config = project(folder, tracking={"enabled": True}, evaluation={"scorers": ["m2m"]})
    (folder / "to_file.py").write_text(NOTIFIER)
    text = "{{ run_id }} {{ ti.task_id }}"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        "LOOKALIKE_NOTIFIER": "to_file.ToFile",
        "LOOKALIKE_NOTIFIER_ARGUMENTS": json.dumps({"path": str(folder / "failures.txt"), "text": text}),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder}/another-airflow.db",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    with up(config, AS_OF, environment) as running:
        yield running


@pytest.fixture(scope="module")
def scheduled(airflow):
    return airflow.runs("daily", "scheduled")[0].ends()


@pytest.fixture(scope="module")
def page(airflow):
    """Chromium, logged in through the login form."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1100})
        page.context.set_default_timeout(90_000)
        page.goto(airflow.url)
        for name, value in airflow.login.items():
            page.fill(f"[name={name}]", value)
        page.click("[type=submit]")
        page.wait_for_url(lambda url: "/auth/" not in url)
        yield page
        browser.close()


@pytest.fixture
def cluster(tmp_path):
    """A standalone Spark master and a worker. Gives the master's address and a reader of its status."""
    import pyspark

    home, port, ui = Path(pyspark.__file__).parent, claim_port(0, ""), claim_port(0, "")
    master = f"spark://127.0.0.1:{port}"
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    launch, processes = str(home / "bin" / "spark-class"), Processes(environment, tmp_path)
    options = ["--host", "127.0.0.1", "--port", str(port), "--webui-port", str(ui)]
    processes.start("master", [launch, "org.apache.spark.deploy.master.Master", *options])

    def status():
        with suppress(httpx.TransportError, ValueError):
            return httpx.get(f"http://127.0.0.1:{ui}/json/", trust_env=False).json()
        return {}

    try:
        processes.wait_until(status, "The master")
        options = [
            "--host",
            "127.0.0.1",
            "--webui-port",
            "0",
            "--cores",
            "2",
            "--work-dir",
            str(tmp_path),
            master,
        ]
        processes.start("worker", [launch, "org.apache.spark.deploy.worker.Worker", *options])
        processes.wait_until(lambda: status().get("aliveworkers"), "The worker")
        yield master, status
    finally:
        processes.stop()
