"""Campaigns are scored 64 at a time, or 16 where there are no more. These primitives treat them as one value.

Numba's own loops keep the running sums in memory; written as vector IR they stay in registers,
at whatever width the processor has. A *tile* is a C-contiguous float32 matrix of one of the two widths.
Multiplying and adding stay separate steps, so that every processor rounds alike.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from lookalike.data.jit import intrinsic
from lookalike.scorers.vectors import LANES, NARROW, WORD, Code

_AHEAD = 16
"""How many rows before its turn a row is fetched."""


def width_for(lanes: int) -> int:
    return NARROW if lanes <= NARROW else LANES


def new_tile(rows: int, lanes: int) -> np.ndarray:
    """Zeroed rows with room for `lanes`. They start on cache lines, so that a row touches no more than it must."""
    width = width_for(lanes)
    memory = np.zeros(rows * width + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * width].reshape(rows, width)


def as_tile(matrix: np.ndarray) -> np.ndarray:
    """A copy of up to `LANES` columns, padded with zeros."""
    tile = new_tile(*matrix.shape)
    tile[:, : matrix.shape[1]] = matrix
    return tile


@intrinsic
def gather(
    _: Any, out: Any, row: Any, matrix: Any, picks: Any, scales: Any, start: Any, stop: Any, far: Any
) -> Any:
    """out[row] += scales[i] * matrix[picks[i]] for i in range(start, stop). `out` must not be the narrower.

    `far` is a constant: whether the matrix may be too large for the cache.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = Code(context, builder, signature, values)
        for lanes in code.widths(2):
            target = code.row(0, code.integer(1), lanes)
            total = cgutils.alloca_once_value(builder, code.load(target))
            with code.loop(5, 6) as (at, _):
                if far.literal_value:
                    code.fetch(code.row(2, code.later_pick(3, at, _AHEAD), lanes, whole=True), lanes)
                term = code.load(code.row(2, code.pick(3, at), lanes, whole=True))
                code.add(total, code.scaled(term, code.item(4, at)))
            builder.store(builder.load(total), target, align=4)

    return types.void(out, row, matrix, picks, scales, start, stop, far), emit


@intrinsic
def scatter(
    _: Any, source: Any, row: Any, matrix: Any, picks: Any, scales: Any, start: Any, stop: Any
) -> Any:
    """matrix[picks[i]] += scales[i] * source[row] for i in range(start, stop). `source` must not be the narrower."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = Code(context, builder, signature, values)
        for lanes in code.widths(2):
            term = code.load(code.row(0, code.integer(1), lanes))
            with code.loop(5, 6) as (at, _):
                code.fetch(code.row(2, code.later_pick(3, at, _AHEAD), lanes, whole=True), lanes)
                code.add(
                    code.row(2, code.pick(3, at), lanes, whole=True), code.scaled(term, code.item(4, at))
                )

    return types.void(source, row, matrix, picks, scales, start, stop), emit


@intrinsic
def at_least(_: Any, tile: Any, row: Any, floors: Any) -> Any:
    """A word with bit `lane` set where tile[row, lane] >= floors[lane]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code, word = Code(context, builder, signature, values), cgutils.alloca_once_value(builder, WORD(0))
        for lanes in code.widths(0):
            scores, least = (
                code.load(code.row(0, code.integer(1), lanes)),
                code.load(code.row(2, WORD(0), lanes)),
            )
            reached = builder.bitcast(builder.fcmp_ordered(">=", scores, least), ir.IntType(lanes))
            builder.store(builder.zext(reached, WORD), word)
        return builder.load(word)

    return types.uint64(tile, row, floors), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), emit
