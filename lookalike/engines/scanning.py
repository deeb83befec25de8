"""Runs a query from `sql/` over rows, and reduces the result to pieces."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import duckdb
import pyarrow as pa

from lookalike import shipped
from lookalike.data.files import File, Layout, open_file, reading
from lookalike.data.pieces import Piece

PASSING_ROWS = 100_000
"""Rows travel in batches that stay in the cache."""


@dataclass(frozen=True)
class Scan:
    """Rows in `layout` go through `sql/<query>.sql`, and each batch of the result through `reduce`."""

    query: str
    layout: Layout
    reduce: Callable[[pa.Table], Piece]

    @property
    def sql(self) -> str:
        """Queries are written in Spark's dialect, and read a table called `input_rows`."""
        return (shipped.folder("sql") / f"{self.query}.sql").read_text()


def connect(threads: int = 1) -> duckdb.DuckDBPyConnection:
    settings = {"threads": threads, "autoinstall_known_extensions": False, "temp_directory": ""}
    return duckdb.connect(config=settings | {"enable_external_file_cache": False})  # type: ignore[arg-type]


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Starting one takes longer than reading a small file. A forked child must not share its parent's."""
    return connect()


@cache
def _for_duckdb(sql: str) -> str:
    import sqlglot

    return sqlglot.transpile(sql, read="spark", write="duckdb")[0]


def gathered(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Tables of at most `rows` rows."""
    waiting: list[pa.RecordBatch] = []
    for batch in (whole.slice(start, rows) for whole in batches for start in range(0, len(whole), rows)):
        if sum(map(len, waiting)) + len(batch) > rows:
            yield pa.Table.from_batches(waiting)
            waiting.clear()
        waiting.append(batch)
    if waiting:
        yield pa.Table.from_batches(waiting)


def scan_file(scan: Scan, batch_rows: int, threads: int, file: File) -> list[Piece]:
    with connect(threads) if threads > 1 else _database(os.getpid()).cursor() as connection:
        try:
            return list(map(scan.reduce, gathered(_result(connection, scan, file), batch_rows)))
        except Exception:
            _database.cache_clear()  # some errors leave a database unusable
            raise


def _result(connection: duckdb.DuckDBPyConnection, scan: Scan, file: File) -> Iterator[pa.RecordBatch]:
    rows = open_file(connection, file, scan.layout)
    with reading(file):
        result = rows.query("input_rows", _for_duckdb(scan.sql))
        assert result is not None
        yield from result.to_arrow_reader(PASSING_ROWS)
