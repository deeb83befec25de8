"""Tidies text after it is read. Nearly all text is tidy, and a kernel sees that ten times faster than SQL."""

import duckdb
import numpy as np
import pyarrow as pa

from lookalike.data.files.values import as_text
from lookalike.data.jit import kernel
from lookalike.data.rows import chunks_of, spans_of

_BLANK, _POINT, _ZERO = b" .0"


def tidied(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """What `as_text` makes of each value, except that an empty one may stay empty."""
    if not any(_may_change(*spans_of(chunk)) for chunk in chunks_of(column)):
        return column
    with duckdb.connect(config={"threads": 1}) as connection:
        rows = connection.from_arrow(pa.table({"v": column})).project(as_text("v", "varchar", ""))
        return rows.to_arrow_table().column(0)


@kernel
def _may_change(offsets: np.ndarray, data: np.ndarray) -> bool:
    one, two = np.uint32(1), np.uint32(2)
    for i in range(len(offsets) - 1):
        start, stop = np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        if stop > start:
            last, before = data[stop - one], data[max(stop, start + two) - two]
            if (data[start] <= _BLANK) | (last == _BLANK) | (last == _ZERO) & (before == _POINT):
                return True
    return False
