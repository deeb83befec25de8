"""Ragged rows in compressed sparse form, and their zero-copy passage to and from Arrow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lookalike.data.jit import kernel
from lookalike.data.memory import prefetch, set_word, word_at

_AHEAD, _STRIDE = 16, 32


class Rows(NamedTuple):
    """Row `i` is `items[starts[i]:starts[i + 1]]`; `starts` is int64 and begins at zero."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Rows":
        lists = one_chunk(column)
        starts = lists.offsets.to_numpy().astype(np.int64)
        return cls(starts - starts[0], lists.flatten().to_numpy())

    @classmethod
    def from_lengths(cls, lengths: np.ndarray | Sequence[int], items: np.ndarray) -> "Rows":
        return cls(starts_of(lengths), items)

    @classmethod
    def of_text(cls, column: pa.Array | pa.ChunkedArray) -> "Rows":
        """The bytes of each string."""
        if not len(column):
            return cls(np.zeros(1, np.int64), np.zeros(0, np.uint8))
        spans = [spans_of(chunk) for chunk in chunks_of(column)]
        starts, row, byte = np.empty(len(column) + 1, np.int64), 0, 0
        for edges, _ in spans:
            np.add(edges, np.int64(byte - int(edges[0])), out=starts[row : row + len(edges)])
            row, byte = row + len(edges) - 1, byte + int(edges[-1] - edges[0])
        data = [data[edges[0] : edges[-1]] for edges, data in spans]
        return cls(starts, data[0] if len(data) == 1 else np.concatenate(data))

    @classmethod
    def picked(cls, parts: Sequence["Rows"], rows: np.ndarray) -> "Rows":
        """`joined(parts).take(rows)` for rising rows, without the copy of all parts."""
        edges = starts_of([part.size for part in parts])
        own = np.split(rows, np.searchsorted(rows, edges[1:-1]))
        return cls.joined([part.take(own[i] - edges[i]) for i, part in enumerate(parts)])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        lengths, items = zip(*((rows.lengths, rows.items) for rows in parts), strict=True)
        return cls.from_lengths(np.concatenate(lengths), np.concatenate(items))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def owners(self) -> np.ndarray:
        """The row of each item."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.lengths)

    def row(self, index: int) -> np.ndarray:
        return self.items[self.starts[index] : self.starts[index + 1]]

    def holding(self, items: np.ndarray) -> "Rows":
        """The same shape with other items."""
        return Rows(self.starts, items)

    def cut(self, start: int, stop: int) -> "Rows":
        starts = self.starts[start : stop + 1]
        return Rows(starts - starts[0], self.items[starts[0] : starts[-1]])

    def take(self, rows: np.ndarray) -> "Rows":
        """Fetching ahead makes a random order several times faster than Arrow's `take`."""
        firsts, starts = np.empty(len(rows), np.int64), np.empty(len(rows) + 1, np.int64)
        _bounds(_fixed(self.starts), rows.astype(np.int64, copy=False), firsts, starts)
        taken, data = np.empty(starts[-1], self.items.dtype), _fixed(self.items).view(np.uint8)
        _copy_bytes(data, firsts, starts, taken.itemsize, taken.view(np.uint8))
        return Rows(starts, taken)

    def where(self, kept: np.ndarray) -> "Rows":
        """Only the items for which `kept` holds."""
        return Rows(starts_of(self.holding(kept).sums().astype(np.int64)), self.items[kept])

    def sums(self) -> np.ndarray:
        return _sum_rows(self.starts, self.items)

    def to_arrow(self) -> pa.Array:
        return pa.ListArray.from_arrays(pa.array(self.starts, pa.int32()), pa.array(self.items))

    def text(self) -> pa.Array:
        """The reverse of `of_text`."""
        return pa.LargeStringArray.from_buffers(self.size, *map(pa.py_buffer, self))


def _fixed(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written to, as Arrow's are, so that a kernel is compiled for one kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def starts_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    starts = np.empty(len(lengths) + 1, np.int64)
    starts[0], starts[1:] = 0, lengths
    return _accumulated(starts)


def chunks_of(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """Those that are not empty."""
    return [chunk for chunk in ([column] if isinstance(column, pa.Array) else column.chunks) if len(chunk)]


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def spans_of(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of a string array that is not empty."""
    _, offsets, data = strings.buffers()
    edges = np.frombuffer(offsets, np.int32 if strings.type == pa.string() else np.int64)
    edges = edges[strings.offset : strings.offset + len(strings) + 1]
    return _fixed(edges), _fixed(np.frombuffer(data or b"", np.uint8))


def interleaved(columns: list[pa.Array]) -> pa.Array:
    """Every column's first value, then every second, and so on. Arrow would copy lists item by item."""
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
    if pa.types.is_list(columns[0].type):
        return Rows.joined([Rows.of(column) for column in columns]).take(order).to_arrow()
    return pa.concat_arrays(columns).take(order)


def matrix_column(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def matrix_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return one_chunk(column).flatten().to_numpy().reshape(-1, column.type.list_size)


@kernel
def _accumulated(values: np.ndarray) -> np.ndarray:
    total = 0
    for i in range(len(values)):
        values[i] = total = total + values[i]
    return values


@kernel
def _bounds(offsets: np.ndarray, rows: np.ndarray, firsts: np.ndarray, starts: np.ndarray) -> None:
    starts[0] = total = 0
    for i in range(len(rows)):
        prefetch(offsets, rows[min(i + 2 * _AHEAD, len(rows) - 1)])
        row = np.uint64(rows[i])
        total += offsets[row + np.uint64(1)] - offsets[row]
        firsts[i], starts[i + 1] = offsets[row], total


@kernel
def _copy_bytes(
    data: np.ndarray, firsts: np.ndarray, into: np.ndarray, width: int, taken: np.ndarray
) -> None:
    for i in range(len(firsts)):
        prefetch(data, firsts[min(i + _AHEAD, len(firsts) - 1)] * width)
        source, target, length = firsts[i] * width, into[i] * width, (into[i + 1] - into[i]) * width
        if source + length + _STRIDE <= len(data) and target + length + _STRIDE <= len(taken):
            for step in range(0, length, _STRIDE):  # what runs over is overwritten by the next row
                for at in range(step, step + _STRIDE, 8):
                    set_word(taken, target + at, word_at(data, source + at))
        else:
            for step in range(length):
                taken[target + step] = data[source + step]


@kernel
def _sum_rows(starts: np.ndarray, items: np.ndarray) -> np.ndarray:
    sums = np.empty(len(starts) - 1)
    for i in range(len(sums)):
        total = 0.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += items[at]
        sums[i] = total
    return sums


@kernel
def tally(items: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount` without its copy to int64, and without the GIL."""
    counts = np.zeros(size, np.int32)
    for item in items:
        counts[np.uint32(item)] += 1
    return counts
