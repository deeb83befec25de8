"""Each file format as raw rows: the user's column names, and a relation to take them from."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from pyarrow import fs, parquet

from lookalike.data.files.layout import fold
from lookalike.data.files.listing import File, filesystem
from lookalike.data.files.streams import Batches, ending, open_seekable, open_text
from lookalike.data.files.tables import read_delimited, read_workbook
from lookalike.data.files.values import identifier, literal, refuse
from lookalike.errors import InputError

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
JSON = {".jsonl", ".ndjson", ".json"}
DELIMITED = {".csv", ".tsv", ".txt", ".tab", ".psv"}
PARQUET = {".parquet", ".pq", ".parq"}


@dataclass(frozen=True)
class Raw:
    names: list[str]
    select: Callable[[list[int]], DuckDBPyRelation]
    """The columns at some positions as c0, c1, ... by position, without wholly blank rows."""
    typed: bool
    """Whether a program wrote typed columns, as opposed to text that a person may have edited."""
    semicolons: bool = False
    """Spreadsheets separate with semicolons where a point can group thousands."""


def read_raw(connection: DuckDBPyConnection, file: File, wanted: Collection[str]) -> Raw:
    if not file.size:
        raise InputError(f"{file.name} is empty. Export it again, or remove it.")
    suffix = ending(file)
    if suffix in JSON:
        return _json(connection, file, wanted)
    if suffix in PARQUET or (suffix not in WORKBOOKS | DELIMITED and _starts_as_parquet(file)):
        return _parquet(connection, file)
    if suffix in WORKBOOKS:
        return _cells(connection, *read_workbook(file, wanted))
    return _cells(connection, *read_delimited(file, wanted))


def _cells(connection: DuckDBPyConnection, names: list[str], data: Any, separator: str = "") -> Raw:
    rows = connection.from_arrow(data)
    filled = " OR ".join(rf"regexp_matches({name}, '[^\s\x{{a0}}]')" for name in rows.columns)
    return Raw(names, lambda _: rows.filter(filled), typed=False, semicolons=separator == ";")


def _starts_as_parquet(file: File) -> bool:
    """Athena and Hive write Parquet files with no ending."""
    with open_seekable(file) as raw:
        return bool(raw.read(4) == b"PAR1")


def _parquet(connection: DuckDBPyConnection, file: File) -> Raw:
    system, path = filesystem(file.uri)
    local = isinstance(system, fs.LocalFileSystem)
    with open_seekable(file) as raw:
        footer = parquet.read_metadata(raw)
    schema = footer.schema.to_arrow_schema()
    blanks = all(_has_nulls(footer, column) for column in range(footer.num_columns))

    def select(positions: list[int]) -> DuckDBPyRelation:
        if local:
            exact = "".join(f"[{letter}]" if letter in "*?[" else letter for letter in path)
            rows = connection.sql(f"FROM read_parquet({literal(exact)}, hive_partitioning = false)")
            return _numbered(rows, range(len(schema)), blanks)
        kept = range(len(schema)) if blanks or not positions else positions
        part = pa.schema([schema.field(position) for position in kept])
        batches = Batches(part, lambda: _row_groups(file, footer, part.names))
        return _numbered(connection.from_arrow(batches), kept, blanks)

    return Raw(schema.names, select, typed=True)


def _has_nulls(footer: parquet.FileMetaData, column: int) -> bool:
    groups = (footer.row_group(group).column(column).statistics for group in range(footer.num_row_groups))
    return any(statistics is not None and statistics.null_count for statistics in groups)


def _row_groups(file: File, footer: parquet.FileMetaData, names: list[str]) -> Iterator[pa.RecordBatch]:
    with open_seekable(file) as raw:
        reader = parquet.ParquetFile(raw, metadata=footer, pre_buffer=True)
        for group in range(footer.num_row_groups):
            yield from reader.read_row_group(group, names).select(names).to_batches(1 << 17)


def _numbered(rows: DuckDBPyRelation, positions: Collection[int], blanks: bool) -> DuckDBPyRelation:
    names = [identifier(name) for name in rows.columns]
    if blanks:
        rows = rows.filter(" OR ".join(f"{name} IS NOT NULL" for name in names))
    return rows.project(", ".join(f"{name} AS c{n}" for name, n in zip(names, positions, strict=True)))


def frame_raw(connection: DuckDBPyConnection, frame: Any) -> Raw:
    """A pandas frame, or anything that Arrow takes as a table."""
    is_pandas = hasattr(frame, "iloc")
    if is_pandas and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    table = frame if is_pandas else pa.table(frame)

    def select(positions: list[int]) -> DuckDBPyRelation:
        kept = positions or [0]
        columns = [_from_pandas(table.iloc[:, n]) if is_pandas else table.column(n) for n in kept]
        part = pa.table(columns, [f"c{n}" for n in kept])
        if all(column.null_count for column in columns):
            nulls = (
                table.isna()
                if is_pandas
                else pa.table([column.is_null() for column in table.columns], table.column_names).to_pandas()
            )
            part = part.filter(~nulls.all(axis=1).to_numpy())
        return connection.from_arrow(part)

    return Raw(
        [str(name) for name in (table.columns if is_pandas else table.column_names)], select, typed=True
    )


def _from_pandas(column: Any) -> pa.Array:
    """A column of Python objects can mix numbers and text, so it goes as text."""
    if column.dtype == object and not any(isinstance(value, list | dict) for value in column.iloc[:100]):
        column = column.astype("string")
    return pa.array(column, from_pandas=True)


def _json(connection: DuckDBPyConnection, file: File, wanted: Collection[str]) -> Raw:
    lines = connection.from_arrow(Batches(pa.schema([("line", pa.string())]), lambda: _json_lines(file)))
    names = _keys(lines.limit(1000))
    if not {fold(name) for name in wanted} <= {fold(name) for name in names}:
        names = _keys(lines)  # a key can first appear on any line

    def select(positions: list[int]) -> DuckDBPyRelation:
        pointers = [literal("/" + names[n].replace("~", "~0").replace("/", "~1")) for n in positions]
        values = lines.project(f"json_extract(line, [{', '.join(pointers) or literal('/')}]) AS v")
        columns = [f"{_json_text(f'v[{i}]', names[n])} AS c{n}" for i, n in enumerate(positions, 1)]
        return values.project(", ".join(columns) or "v")

    return Raw(names, select, typed=False)


def _json_text(value: str, column: str) -> str:
    nested = refuse(column, value, "a list or a record. Give each value a row or a key of its own.")
    return f"CASE WHEN json_type({value}) IN ('ARRAY', 'OBJECT') THEN {nested} ELSE {value} ->> '$' END"


def _keys(lines: DuckDBPyRelation) -> list[str]:
    shapes = sorted(keys for (keys,) in lines.project("json_keys(line)").distinct().fetchall())
    return list(dict.fromkeys(key for keys in shapes for key in keys))


def _json_lines(file: File) -> Iterator[pa.RecordBatch]:
    with open_text(file) as text:
        lines = text.readlines(1 << 20)
        if "".join(lines[:10]).lstrip().startswith("["):
            lines = [json.dumps(row) for row in json.loads("".join(lines) + text.read())]
        while lines:
            yield pa.record_batch([pa.array([line for line in lines if line.strip()], pa.string())], ["line"])
            lines = text.readlines(1 << 22)
