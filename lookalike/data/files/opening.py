"""A file or a frame as a lazy DuckDB relation with exactly a layout's columns."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from lookalike.data.files import values
from lookalike.data.files.formats import JSON, Raw, frame_raw, read_raw
from lookalike.data.files.layout import DateOrder, Layout, fold
from lookalike.data.files.listing import File
from lookalike.data.files.streams import ending
from lookalike.data.files.times import as_time, settle_order
from lookalike.errors import InputError

_READ_ERRORS = (duckdb.Error, pa.ArrowException, OSError, ValueError, EOFError)
_UNPACK_ERRORS = (csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_NOT_THE_FILE = re.compile(r"No space left|Disk quota|File too large|Could not write|Out of Memory", re.I)


def open_file(connection: DuckDBPyConnection, file: File, layout: Layout) -> DuckDBPyRelation:
    """Text is trimmed and NULL when empty; an unreadable time is NULL. Consume it inside `reading`."""
    with reading(file):
        return _shaped(_with_partitions(_raw(connection, file, layout), file), layout, file.name)


def open_frame(connection: DuckDBPyConnection, frame: Any, layout: Layout) -> DuckDBPyRelation:
    """Like `open_file`, for a pandas frame or Arrow data."""
    name = f"The {layout.setting} table"
    with reading(name):
        _offline_and_quiet(connection)
        return _shaped(frame_raw(connection, frame), layout, name)


def columns_of(file: File) -> list[str]:
    """The file's column names, then those that its folders give it."""
    with duckdb.connect() as connection, reading(file):
        # Only its usual names tell the header of a one-column list from a title above it.
        usual = Layout() if ending(file) in JSON else Layout({"user_id": "user_id", "email": "email"})
        return [name for name in _with_partitions(_raw(connection, file, usual), file).names if name]


def date_order_of(file: File, column: str) -> DateOrder | None:
    """The order of day and month that a column proves, or None if it has no such dates."""
    layout = Layout(text={"spelled": column})
    with duckdb.connect() as connection, reading(file):
        return settle_order(open_file(connection, file, layout), "spelled", Layout(time=column), file.name)


@contextmanager
def reading(file: File | str) -> Iterator[None]:
    """Turns a reader's error into an InputError. A full disk or memory is not the file's fault."""
    try:
        yield
    except (*_READ_ERRORS, *_UNPACK_ERRORS) as error:
        if isinstance(error, MemoryError) or _NOT_THE_FILE.search(str(error)):
            raise
        raise InputError(_explain(file if isinstance(file, str) else file.name, str(error))) from None


def _explain(name: str, message: str) -> str:
    cause = re.split(r"\. Detail: |\n", message.strip())[0]
    if values.REFUSAL in cause:
        return f"{name}: {cause.partition(values.REFUSAL)[2]}"
    if "codec can't decode" in message:
        return f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8), or as Parquet."
    return (
        f"Cannot read {name}: {cause[:300].rstrip('. ')}. "
        "Check that it is whole and that its ending matches its format, or export it again."
    )


def _offline_and_quiet(connection: DuckDBPyConnection) -> None:
    connection.execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")


def _raw(connection: DuckDBPyConnection, file: File, layout: Layout) -> Raw:
    _offline_and_quiet(connection)
    return read_raw(connection, file, list(layout.columns.values()))


def _with_partitions(raw: Raw, file: File) -> Raw:
    """Adds a text column for each `key=value` folder above the file, unless the file has that column."""
    pairs = (part.split("=", 1) for part in PurePosixPath(file.name).parent.parts if "=" in part)
    own = {fold(name) for name in raw.names}
    decode = (lambda text: unquote(unquote(text))) if "://" in file.name else unquote
    keys = {decode(key): decode(value) for key, value in pairs if fold(decode(key)) not in own}
    if not keys:
        return raw
    constants = ", ".join(
        f"nullif({values.literal(value)}, '__HIVE_DEFAULT_PARTITION__') AS c{position}"
        for position, value in enumerate(keys.values(), len(raw.names))
    )

    def select(positions: list[int]) -> DuckDBPyRelation:
        return raw.select([n for n in positions if n < len(raw.names)]).project(f"*, {constants}")

    return replace(raw, names=[*raw.names, *keys], select=select)


def _shaped(raw: Raw, layout: Layout, source: str) -> DuckDBPyRelation:
    positions = layout.locate(raw.names, source)
    rows = raw.select(sorted(set(positions.values())))
    kinds = {name: kind.id for name, kind in zip(rows.columns, rows.types, strict=True)}
    outputs = []
    for output, column in layout.columns.items():
        value = f"c{positions[output]}" if output in positions else "CAST(NULL AS INTEGER)"
        kind = kinds.get(value, "integer")
        if kind in values.NESTED:
            raise InputError(
                f"{source}: column {column!r} holds lists or records. Give each value a row or a column."
            )
        if output in layout.numbers:
            expression = values.as_number(value, kind, column, raw.semicolons)
        elif output not in layout.text:
            expression = _time(rows, value, kind, layout, source)
        elif kind == "varchar" and raw.typed and layout.tidied_later:
            expression = value
        elif raw.typed or kind != "varchar":
            expression = values.as_text(value, kind, column)
        else:
            expression = values.as_typed_in(value, column, is_user=output in ("user", "user_id"))
        outputs.append(f"{expression} AS {values.identifier(output)}")
    return rows.project(", ".join(outputs))


def _time(rows: DuckDBPyRelation, value: str, kind: str, layout: Layout, source: str) -> str:
    if kind in ("varchar", "enum") and not layout.date_order:
        layout = replace(layout, date_order=settle_order(rows, f"CAST({value} AS VARCHAR)", layout, source))
    return as_time(value, kind, layout)
