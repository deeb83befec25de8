"""The Spark engine: Spark SQL for queries, and `mapInArrow` for tasks. Executors use the store directly."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property, partial
from typing import Any

import pyarrow as pa

from lookalike.config import Config
from lookalike.config.inputs import Log
from lookalike.data.files import Layout, open_frame, reading
from lookalike.data.pieces import Piece
from lookalike.data.store import fingerprint, fresh_name
from lookalike.engines.base import Engine, Result, Task, single_threaded_blas
from lookalike.engines.scanning import PASSING_ROWS, Scan, connect, gathered
from lookalike.engines.spark_session import open_session
from lookalike.errors import InputError, LookalikeError
from lookalike.progress import Progress

Batches = Iterable[pa.RecordBatch]
_REPLIES = "number long, reply binary"


class SparkEngine(Engine):
    def __init__(self, config: Config, progress: Progress) -> None:
        super().__init__(config.memory, progress)
        self.settings = config.spark
        self.files_only = not any(isinstance(section, Log) and section.table for _, section in config)

    @cached_property
    def session(self) -> Any:
        return open_session(self.settings, self.files_only)

    @property
    def workers(self) -> int:
        """Executors may still be joining, so never plan for fewer than a few."""
        context = getattr(self.session, "_sc", None)  # Spark Connect has none
        return max(4, context.defaultParallelism) if context is not None else 64

    def shared(self) -> AbstractContextManager[None]:
        assert self.session is not None  # only this thread can see a session that is already running
        return super().shared()

    def _numbers(self, count: int) -> Any:
        return self.session.range(0, count, 1, count)

    def _collect(self, replies: Any, tasks: int) -> list[Any]:
        self.progress.add_tasks(tasks)
        answers = [(row["number"], pickle.loads(row["reply"])) for row in replies.collect()]
        self.progress.finish_tasks(tasks)
        for _, answer in answers:
            if isinstance(answer, LookalikeError):
                raise answer
        return [answer for _, answer in sorted(answers, key=lambda pair: pair[0])]

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        if not tasks:
            return []
        run = partial(_run_tasks, function, [pickle.dumps(task) for task in tasks])
        replies = self._numbers(len(tasks)).mapInArrow(run, _REPLIES)
        return self._collect(replies, len(tasks))

    def scan_table(self, scan: Scan, table: str) -> list[Piece]:
        rows = self._mapped(table, scan.layout).mapInArrow(
            partial(_read_rows, scan.layout), _schema(scan.layout)
        )
        view = f"lookalike_{fresh_name()}"
        rows.createTempView(view)
        try:
            result = self.session.sql(f"WITH input_rows AS (SELECT * FROM {view})\n{scan.sql}")
            reduce = partial(_reduce_rows, scan.reduce, self.batch_rows(scan.layout))
            with _input_errors():
                return self._collect(result.mapInArrow(reduce, _REPLIES), 1)
        finally:
            self.session.catalog.dropTempView(view)

    def table_columns(self, table: str) -> list[str]:
        from pyspark.errors import AnalysisException

        try:
            return list(self.session.table(table).columns)
        except AnalysisException:
            raise InputError(
                f"Spark's catalog has no table {table!r}. Check its name and database."
            ) from None

    def _mapped(self, table: str, layout: Layout) -> Any:
        names = self.table_columns(table)
        wanted = sorted(set(layout.locate(names, f"The table {table}").values()))
        return self.session.table(table).select(*("`" + names[i].replace("`", "``") + "`" for i in wanted))

    def table_version(self, table: str, layout: Layout) -> str:
        content = "sum(CAST(xxhash64(to_json(struct(*))) AS DECIMAL(38, 0)))"
        return fingerprint(list(self._mapped(table, layout).selectExpr("count(*)", content).first()))


@contextmanager
def _input_errors() -> Iterator[None]:
    """An error raised before the query reaches the driver only as text."""
    from pyspark.errors import PythonException

    from lookalike.data.files import MissingColumn

    try:
        yield
    except PythonException as error:
        for kind in (MissingColumn, InputError):
            if message := str(error).partition(f"{kind.__module__}.{kind.__name__}: ")[2]:
                raise kind(message.splitlines()[0]) from None
        raise


def _schema(layout: Layout) -> str:
    kinds = dict.fromkeys(layout.text, "string") | dict.fromkeys(layout.numbers, "double")
    columns = [f"`{name}` {kinds.get(name, 'timestamp_ntz')}" for name in layout.columns]
    return ", ".join(columns)


@cache
def _settle_worker(modules: int) -> None:
    """Spark searches a worker's objects for cycles after every task. Spare it those of the libraries loaded so far."""
    gc.collect()
    gc.freeze()


def _reply(number: int, work: Callable[[], Any]) -> pa.RecordBatch:
    """Our own errors travel as replies, so that Spark neither retries nor wraps them."""
    try:
        with single_threaded_blas():
            answer = work()
    except LookalikeError as error:
        answer = error
    _settle_worker(len(sys.modules))
    return pa.record_batch({"number": [number], "reply": [pickle.dumps(answer)]})


def _numbers_in(batches: Batches) -> list[int]:
    return [number for batch in batches for number in batch["id"].to_pylist()]


def _run_tasks(function: Callable[[Any], Any], tasks: list[bytes], numbers: Batches) -> Batches:
    for number in _numbers_in(numbers):
        yield _reply(number, partial(function, pickle.loads(tasks[number])))


def _read_rows(layout: Layout, batches: Batches) -> Batches:
    with connect() as connection, reading(f"The {layout.setting} table"):
        for batch in batches:
            rows = open_frame(connection, pa.table(batch), layout)
            yield from rows.to_arrow_reader(PASSING_ROWS)


def _reduce_rows(reduce: Callable[[pa.Table], Piece], batch_rows: int, batches: Batches) -> Batches:
    for table in gathered(batches, batch_rows):
        yield _reply(0, partial(reduce, table))
