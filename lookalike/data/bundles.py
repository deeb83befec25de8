"""Bundles: Arrow IPC streams whose record batches ("parts") are read and verified one at a time.

A task writes one bundle with a part for each of its readers, which is how data crosses from
shards to campaigns and back without passing through the driver.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from lookalike.data.rows import one_chunk
from lookalike.data.store import Store, checksum, fresh_name
from lookalike.errors import DamageError

Arrays = dict[str, np.ndarray]
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class Bundle(TypedDict):
    """Where a bundle is: `ends` and `checksums` describe its schema, then each part."""

    path: str
    ends: list[int]
    checksums: list[str]


class Part(NamedTuple):
    """All that a task needs to read one part."""

    path: str
    schema: tuple[int, int, str]
    batch: tuple[int, int, str]


class Parquet(TypedDict):
    path: str
    checksum: str


def part(bundle: Bundle, index: int = 0) -> Part:
    ends, sums = bundle["ends"], bundle["checksums"]
    return Part(bundle["path"], (0, ends[0], sums[0]), (ends[index], ends[index + 1], sums[index + 1]))


def _verified(store: Store, path: str, start: int, stop: int | None, expected: str) -> pa.Buffer:
    buffer = store.read_buffer(path, start, None if stop is None else stop - start)
    if buffer is None or checksum(buffer) != expected:
        raise DamageError(path)
    return buffer


def read_part(store: Store, where: Part) -> pa.RecordBatch:
    schema = pa.ipc.read_schema(_verified(store, where.path, *where.schema))
    return pa.ipc.read_record_batch(_verified(store, where.path, *where.batch), schema)


def read_parts(store: Store, parts: Iterable[Part]) -> pa.Table:
    """One or more parts with the same columns, as one table."""
    return pa.Table.from_batches([read_part(store, where) for where in parts])


def read_arrays(store: Store, bundle: Bundle, index: int = 0) -> Arrays:
    batch = read_part(store, part(bundle, index))
    cells = zip(batch.schema.names, batch.columns, strict=True)
    return {name: cell[0]["data"].values.to_numpy().reshape(cell[0]["shape"].as_py()) for name, cell in cells}


def pack_arrays(arrays: Arrays) -> pa.RecordBatch:
    """Numeric arrays of any shape as one row, which is how models are stored."""

    def cell(array: np.ndarray) -> pa.Array:
        data = pa.LargeListArray.from_arrays([0, array.size], pa.array(array.ravel()))
        shape = pa.array([array.shape], pa.list_(pa.int64()))
        return pa.StructArray.from_arrays([data, shape], ["data", "shape"])

    return pa.record_batch({name: cell(np.asarray(array)) for name, array in arrays.items()})


def pack_vectors(vectors: Arrays) -> pa.RecordBatch:
    """As `pack_arrays` for one dimension, and several times quicker to unpack."""
    cells = [
        pa.LargeListArray.from_arrays(np.array([0, len(vector)]), pa.array(vector))
        for vector in vectors.values()
    ]
    return pa.RecordBatch.from_arrays(cells, list(vectors))


def unpack_vectors(batch: pa.RecordBatch) -> Arrays:
    return {
        name: cell.values.to_numpy() for name, cell in zip(batch.schema.names, batch.columns, strict=True)
    }


def read_parquet(store: Store, file: Parquet) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(_verified(store, file["path"], 0, None, file["checksum"])))


def _one_batch(table: pa.Table | pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([one_chunk(column) for column in table.columns], schema=table.schema)


class _Summing:
    """A sink that keeps a checksum of what passes through it."""

    closed = False

    def __init__(self, stream: pa.NativeFile) -> None:
        self.stream, self.digest = stream, xxhash.xxh3_64()

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return self.stream.write(data)


@dataclass(frozen=True)
class Folder:
    """A fresh place for one stage's files. Every file gets a new name, so a retried task harms nothing."""

    store: Store
    path: str

    @classmethod
    def fresh(cls, store: Store, stage: str) -> "Folder":
        return cls(store, f"files/{stage}/{fresh_name()}")

    def write(self, parts: Iterable[pa.Table | pa.RecordBatch]) -> Bundle:
        """Write one or more parts with the same columns."""
        bundle = Bundle(path=f"{self.path}/{fresh_name()}.arrows", ends=[], checksums=[])
        batches = map(_one_batch, parts)
        first = next(batches)
        with self.store.create(bundle["path"]) as stream:
            for message in itertools.chain([first.schema, first], batches):
                data = message.serialize()
                stream.write(data)
                bundle["ends"].append(stream.tell())
                bundle["checksums"].append(checksum(data))
            stream.write(_END_OF_STREAM)
        return bundle

    def write_arrays(self, arrays: Arrays) -> Bundle:
        return self.write([pack_arrays(arrays)])

    @contextmanager
    def parquet(self, schema: pa.Schema, **options: Any) -> Iterator[tuple[pq.ParquetWriter, Parquet]]:
        """A writer of a durable Parquet file, and its record, which is complete after the block."""
        file = Parquet(path=f"{self.path}/{fresh_name()}.parquet", checksum="")
        with self.store.create(file["path"], durable=True) as stream:
            sink = _Summing(stream)
            with pq.ParquetWriter(sink, schema, **options) as writer:
                yield writer, file
            file["checksum"] = sink.digest.hexdigest()

    def write_parquet(self, table: pa.Table) -> Parquet:
        with self.parquet(table.schema) as (writer, file):
            writer.write_table(table)
        return file

    def delete(self) -> None:
        self.store.delete_folder(self.path)


@contextmanager
def scratch(store: Store) -> Iterator[Folder]:
    """A folder for what one round of tasks hands to the next."""
    folder = Folder.fresh(store, "scratch")
    try:
        yield folder
    finally:
        folder.delete()
