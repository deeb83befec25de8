"""The commands and the environment of a one-machine Airflow and MLflow."""

import json
import os
import secrets
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from lookalike import shipped
from lookalike.services.processes import HOST
from lookalike.tracking.client import without_secrets

USER = "admin"
PRELOADED = "airflow.executors.local_executor,lookalike.orchestration.preloading"


@dataclass(frozen=True)
class Settings:
    config: Path
    home: Path
    tracking_uri: str
    airflow_port: int
    mlflow_port: int | None
    """None if the config names a server, which is then used instead."""
    parallelism: int
    latest_as_of: date | None

    @property
    def airflow_url(self) -> str:
        return f"http://{HOST}:{self.airflow_port}"

    @property
    def mlflow_url(self) -> str:
        return f"http://{HOST}:{self.mlflow_port}" if self.mlflow_port else without_secrets(self.tracking_uri)

    def password(self) -> str:
        """Made on the first start, and kept where Airflow's login reads it."""
        logins = self._secret("passwords.json", json.dumps({USER: secrets.token_hex(12)}))
        return str(json.loads(logins)[USER])

    def environment(self) -> dict[str, str]:
        # Settings meant for another Airflow must not leak in: this one would migrate that one's database.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AIRFLOW__") and name != "AIRFLOW_CONFIG"
        }
        return inherited | self._airflow() | self._lookalike() | self._mlflow()

    def mlflow_command(self) -> list[str]:
        return [
            *(
                sys.executable,
                "-P",
                "-m",
                "mlflow",
                "server",
                "--host",
                HOST,
                "--port",
                str(self.mlflow_port),
            ),
            *("--workers", "1", "--artifacts-destination", str(self.home / "mlflow-artifacts")),
        ]

    def _secret(self, name: str, fresh: str) -> str:
        file = self.home / name
        file.touch(mode=0o600)
        if not file.read_text():
            file.write_text(fresh)
        return file.read_text()

    def _airflow(self) -> dict[str, str]:
        return {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self.airflow_port),
            "AIRFLOW__API__BASE_URL": self.airflow_url,
            "AIRFLOW__API_AUTH__JWT_SECRET": self._secret("jwt.key", secrets.token_hex(64)),
            "AIRFLOW__CORE__DAGS_FOLDER": str(shipped.folder("dags")),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(shipped.folder("plugins")),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": str(self.parallelism),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.home / "passwords.json"),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home / 'airflow.db'}",
            "AIRFLOW__SCHEDULER__MP_FORKSERVER_PRELOAD": PRELOADED,
            "AIRFLOW__SCHEDULER__MP_START_METHOD": "forkserver",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
        }

    def _lookalike(self) -> dict[str, str]:
        ends = {"LOOKALIKE_LATEST_AS_OF": self.latest_as_of.isoformat()} if self.latest_as_of else {}
        return ends | {
            "GX_ANALYTICS_ENABLED": "false",
            "LOOKALIKE_CONFIG": str(self.config),
            "LOOKALIKE_MLFLOW_UI": self.mlflow_url,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        }

    def _mlflow(self) -> dict[str, str]:
        return {
            "MLFLOW_BACKEND_STORE_URI": self.tracking_uri,  # may hold a password, which `ps` would show
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }


def airflow_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "airflow", *arguments]
