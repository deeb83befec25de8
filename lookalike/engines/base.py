"""What an engine does: run a query from `sql/` into pieces, and map a function over tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from lookalike.data.files import File, Layout
from lookalike.data.grouping import MOST_ROWS
from lookalike.data.pieces import Piece
from lookalike.engines.scanning import Scan, scan_file
from lookalike.errors import ConfigError
from lookalike.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")
_LIBRARIES = 700 * 10**6


class Engine(ABC):
    """Tasks and their results are small: references to stored data, and summaries."""

    def __init__(self, memory: int, progress: Progress) -> None:
        self.memory, self.progress = memory - _LIBRARIES, progress

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many tasks run at once."""

    @property
    def task_memory(self) -> int:
        """The bytes one task may work with; the other half is for the models that tasks share."""
        return min(self.memory // 2, 800 * 10**6)

    @abstractmethod
    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Results in the order of the tasks. A task may run twice, and must not call the engine."""

    def scan_files(self, scan: Scan, files: Sequence[File]) -> list[list[Piece]]:
        """The pieces of each file. A task reads a file with DuckDB on either engine, so both see the same rows."""
        return self.map(
            partial(scan_file, scan, self.batch_rows(scan.layout), self._threads(len(files))), files
        )

    def _threads(self, tasks: int) -> int:
        """How many cores each of so many tasks may use."""
        return 1

    def scan_table(self, scan: Scan, table: str) -> list[Piece]:
        raise _needs_spark(table)

    def table_columns(self, table: str) -> list[str]:
        raise _needs_spark(table)

    def table_version(self, table: str, layout: Layout) -> str:
        """Changes whenever the layout's columns of a catalog table do."""
        raise _needs_spark(table)

    def shared(self) -> AbstractContextManager[None]:
        """Within this, several threads may use the engine."""
        return single_threaded_blas()

    def call(self, function: Callable[[], Result]) -> Result:
        """Run one piece of heavy work where tasks run."""
        return self.map(_call, [function])[0]

    def map_sum(
        self, function: Callable[[Task], tuple[Result, Any]], tasks: Sequence[Task]
    ) -> tuple[list[Result], Any]:
        """Each task gives a result and an integer array. The arrays are added up where they are made."""
        lanes = min(len(tasks), self.workers)
        done = self.map(partial(_sum_over, function), [tasks[lane::lanes] for lane in range(lanes)])
        results = [done[i % lanes][0][i // lanes] for i in range(len(tasks))]
        return results, sum(total for _, total in done)

    def batch_rows(self, layout: Layout) -> int:
        row_bytes = 140 + 80 * len(layout.columns)
        return max(1000, min(MOST_ROWS // 2, self.task_memory // row_bytes))


def _needs_spark(table: str) -> ConfigError:
    return ConfigError(f"`table: {table}` is in Spark's catalog. Set `engine: spark`, or give a `path`.")


def _call(function: Callable[[], Result]) -> Result:
    return function()


def _sum_over(
    function: Callable[[Task], tuple[Result, Any]], tasks: Sequence[Task]
) -> tuple[list[Result], Any]:
    results, total = [], 0
    for task in tasks:
        result, counts = function(task)
        results.append(result)
        total = total + counts
    return results, total


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads its own BLAS, which must be seen here)

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Tasks already fill the cores, and one thread makes sums come out the same everywhere."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield
