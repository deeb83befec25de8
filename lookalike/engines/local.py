"""The local engine: DuckDB for queries, and threads over kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import sqlglot
from duckdb import DuckDBPyConnection

from lookalike.data.files import File, open_file, reading
from lookalike.data.pieces import Piece
from lookalike.engines.base import (
    PASSING_ROWS,
    Engine,
    Result,
    Scan,
    Task,
    connect,
    gathered,
    query_text,
    single_threaded_blas,
)
from lookalike.progress import Progress

_LEAST_TASK_MEMORY = 150 * 10**6


class LocalEngine(Engine):
    def __init__(self, memory: int, progress: Progress) -> None:
        super().__init__(memory, progress)
        self._cores = threading.Semaphore(self.workers)

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, min(cores, self.memory // 2 // _LEAST_TASK_MEMORY))

    @property
    def task_memory(self) -> int:
        return min(super().task_memory, self.memory // 2 // self.workers)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        def run(task: Task) -> Result:
            with self._cores:
                return function(task)

        results = []
        self.progress.add_tasks(len(tasks))
        with single_threaded_blas(), ThreadPoolExecutor(self.workers) as pool:
            for result in pool.map(run, tasks):
                results.append(result)
                self.progress.finish_tasks(1)
        return results

    def scan_files(self, scan: Scan, files: Sequence[File]) -> list[list[Piece]]:
        sql = sqlglot.transpile(query_text(scan.query), read="spark", write="duckdb")[0]
        with connect(max(1, self.workers // max(1, len(files)))) as database:
            return self.map(partial(_scan_file, scan, sql, self.batch_rows(scan.layout), database), files)


def _scan_file(
    scan: Scan, sql: str, batch_rows: int, database: DuckDBPyConnection, file: File
) -> list[Piece]:
    pieces: list[Piece] = []
    with database.cursor() as connection:
        rows = open_file(connection, file, scan.layout).project("0 AS file_number, *")
        with reading(file):
            result = rows.query("input_rows", sql)
            assert result is not None
            batches = gathered(result.to_arrow_reader(min(PASSING_ROWS, batch_rows)), batch_rows)
        while True:
            with reading(file):
                batch = next(batches, None)
            if batch is None:
                return pieces
            pieces.append(scan.reduce(batch))
            del batch
