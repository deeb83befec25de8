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
from lookalike.scorers.vectors import LANES, NARROW, WORD, Code, vector

MASK_ITEMS = LANES // 32
AHEAD = 32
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
                    code.fetch(code.row(2, code.later_pick(3, at, AHEAD // 2), lanes, whole=True), lanes)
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
                code.fetch(code.row(2, code.later_pick(3, at, AHEAD // 2), lanes, whole=True), lanes)
                code.add(
                    code.row(2, code.pick(3, at), lanes, whole=True), code.scaled(term, code.item(4, at))
                )

    return types.void(source, row, matrix, picks, scales, start, stop), emit


@intrinsic
def can_expand(_: Any) -> Any:
    """Whether the processor spreads packed values over a vector in one step, as AVX-512 does."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512f" in context.codegen().magic_tuple()[2])

    return types.boolean(), emit


def _expanded(code: Code, masked: Any, lane: int) -> Any:
    """`NARROW` lanes, from `lane` on, of the packed row that starts with its mask at `masked`."""
    builder, bits = code.builder, ir.VectorType(ir.IntType(1), NARROW)
    kind = ir.FunctionType(vector(NARROW), [masked.type, bits, vector(NARROW)])
    expand = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.expandload.v16f32")
    mask = code.load(builder.bitcast(masked, WORD.as_pointer()))
    before = builder.ctpop(builder.and_(mask, WORD((1 << lane) - 1)))
    own = builder.bitcast(builder.trunc(builder.lshr(mask, WORD(lane)), ir.IntType(NARROW)), bits)
    return builder.call(
        expand, [builder.gep(masked, [builder.add(before, WORD(MASK_ITEMS))]), own, vector(NARROW)(None)]
    )


@intrinsic
def gather_packed(
    _: Any, out: Any, row: Any, packed: Any, picks: Any, scales: Any, start: Any, stop: Any, first: Any
) -> Any:
    """As `gather`, where a pick is the place of a mask that is followed by the values of its lanes.

    `scales` may be None. `picks` begins at item `first`, and must go on for `AHEAD` items after `stop`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = Code(context, builder, signature, values)
        for lanes in code.widths(0):
            target = builder.bitcast(code.row(0, code.integer(1), lanes), vector(NARROW).as_pointer())
            places = [builder.gep(target, [WORD(line)]) for line in range(lanes // NARROW)]
            totals = [cgutils.alloca_once_value(builder, code.load(place)) for place in places]
            with code.loop(5, 6) as (at, _):
                pick = builder.sub(at, code.integer(7))
                code.fetch(code.address(2, code.pick(3, builder.add(pick, WORD(AHEAD)))), lanes)
                masked = code.address(2, code.pick(3, pick))
                for line, total in enumerate(totals):
                    term = _expanded(code, masked, line * NARROW)
                    code.add(total, term if scales == types.none else code.scaled(term, code.item(4, at)))
            for place, total in zip(places, totals, strict=True):
                builder.store(builder.load(total), place, align=4)

    return types.void(out, row, packed, picks, scales, start, stop, first), emit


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
