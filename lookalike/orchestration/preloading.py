"""Importing this loads what most tasks need. Airflow's workers are forked after it, which saves each task seconds."""

import importlib

from lookalike.data.hashing import key_of

for _name in (
    "lookalike.api.run",
    "scipy.linalg",
    "sqlglot.dialects.duckdb",
    "sqlglot.dialects.spark",
    "great_expectations",
    "mlflow",
):
    importlib.import_module(_name)
key_of("The first kernel to run also starts numba.")
