"""Finds or starts the Spark session."""

import importlib.util
import os
import re
import shutil
import sys
import warnings
from typing import Any

from lookalike.config.runtime import Spark
from lookalike.errors import ConfigError

_ON_THIS_MACHINE = re.compile(r"local(\[.*\])?$|spark://(127\.0\.0\.1|localhost):")
_DEFAULTS = {
    "spark.app.name": "lookalike",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    "spark.sql.files.maxPartitionBytes": "256m",
    "spark.locality.wait": "0",
}
_LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.python.unix.domain.socket.enabled": "true",  # over TCP, every task waits 40 ms for an acknowledgement
}
_QUICK_START = {
    f"spark.{side}.defaultJavaOptions": "-XX:TieredStopAtLevel=1" for side in ("driver", "executor")
}
"""Where no row passes through a JVM, its optimising compiler only takes cores from the tasks."""


def is_on_this_machine(master: str) -> bool:
    return bool(_ON_THIS_MACHINE.match(master))


def open_session(settings: Spark, files_only: bool = False) -> Any:
    """The session that is already running, unless the config names another master."""
    if importlib.util.find_spec("pyspark") is None:
        raise ConfigError('`engine: spark` needs PySpark. Install lookalike with the extra "[spark]".')
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    from pyspark.sql import SparkSession

    if (settings.master or "").startswith("sc://"):
        return (
            SparkSession.builder.remote(settings.master or "").config(map=dict(settings.conf)).getOrCreate()
        )
    running = SparkSession.getActiveSession()
    if running is not None and settings.master not in (None, running.conf.get("spark.master", None)):
        raise ConfigError(f"A Spark session is running with another master than {settings.master}. Stop it.")
    if running is not None:
        return running
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise ConfigError("`engine: spark` needs Java 17 or later. Install it, or use `engine: local`.")
    return SparkSession.builder.config(map=_options(settings, files_only)).getOrCreate()


def _options(settings: Spark, files_only: bool) -> dict[str, Any]:
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has chosen the master and the addresses
        return _DEFAULTS | settings.conf
    master = settings.master or "local[*]"
    options = _DEFAULTS | {"spark.master": master}
    if is_on_this_machine(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        options |= _LOOPBACK | (_QUICK_START if files_only else {})
    os.environ.setdefault("PYSPARK_PYTHON", str(settings.conf.get("spark.pyspark.python", sys.executable)))
    return options | settings.conf
