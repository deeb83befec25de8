"""Reaches MLflow: an SQLite file in the store by default, or any tracking URI."""

import importlib
import os
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from lookalike.aside import aside
from lookalike.config import Config
from lookalike.errors import TrackingError
from lookalike.tracking import views

_SQLITE = "sqlite:///"
_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_opening = threading.Lock()


def tracking_uri(config: Config) -> str:
    """SQLite cannot live on an object store, so with one the file goes in the user's home."""
    folder = Path.home() / ".lookalike" if "://" in config.output else Path(config.output)
    return config.tracking.uri or f"{_SQLITE}{folder / 'mlflow.db'}"


def without_secrets(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*", "", text)


def load() -> None:
    with _opening:
        os.environ.update(_DEFAULTS | dict(os.environ) | _QUIET)
        importlib.import_module("mlflow")


def _create(database: Path) -> None:
    """MLflow makes its tables in many steps, and cannot resume them. So they are made aside."""
    from mlflow import MlflowClient

    for abandoned in database.parent.glob(f"{database.name}.*.new*"):
        abandoned.unlink()
    draft = database.with_name(f"{database.name}.{uuid.uuid4().hex}.new")
    MlflowClient(f"{_SQLITE}{draft}").search_experiments()
    draft.replace(database)


def _open(config: Config, database: Path | None) -> tuple[Any, str]:
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    client: Any = MlflowClient(tracking_uri(config))
    name = config.tracking.experiment
    if client.get_experiment_by_name(name) is None:
        with suppress(MlflowException):  # another run may just have created it
            artifacts = (database.parent / "mlflow-artifacts").as_uri() if database else None
            views.describe(client, client.create_experiment(name, artifacts))
    return client, client.get_experiment_by_name(name).experiment_id


@contextmanager
def experiment(config: Config) -> Iterator[tuple[Any, str]]:
    """A client and the experiment's id. Any failure inside becomes a TrackingError."""
    uri = tracking_uri(config)
    database = Path(uri.removeprefix(_SQLITE)).absolute() if uri.startswith(_SQLITE) else None
    try:
        load()
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
        # Two processes would both create an empty database's tables, or both log the same results.
        with FileLock(f"{database}.lock") if database else nullcontext():
            if database and not database.exists():
                _create(database)
            yield _open(config, database)
    except Exception as error:
        cause = without_secrets(str(error)).strip().splitlines() or [type(error).__name__]
        raise TrackingError(
            f"Logging to MLflow at {without_secrets(tracking_uri(config))} failed: {cause[0][:300]}\n"
            "The results are stored. When MLflow is back, "
            "`lookalike track CONFIG --as-of DATE` completes the logging."
        ) from None


@aside
def warm_up(config: Config) -> None:
    """Loading MLflow and creating its tables takes seconds, which can overlap the stages."""
    if config.tracking.enabled and tracking_uri(config).startswith(_SQLITE):
        with suppress(TrackingError), experiment(config):
            pass
