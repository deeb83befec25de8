"""Campaigns are scored 64 at a time. These primitives treat such a block as one vector value.

Numba's own loops keep the running sums in memory; written as vector IR they stay in registers,
at whatever width the processor has. Matrices must be C-contiguous float32 with `LANES` columns.
Multiplying and adding stay separate steps, so that every processor rounds alike.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from lookalike.data.jit import intrinsic
from lookalike.data.memory import emit_prefetch

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LANE, _MASK = ir.IntType(32), ir.IntType(LANES)
MASK_ITEMS = LANES // 32
AHEAD = 32
"""How many rows before its turn a row is fetched."""
NARROW = 16
_QUARTER, _QUARTER_MASK = ir.VectorType(ir.FloatType(), NARROW), ir.VectorType(ir.IntType(1), NARROW)


def new_tile(rows: int) -> np.ndarray:
    """Zeroed rows that start on cache lines, which halves the lines that a row touches."""
    memory = np.zeros(rows * LANES + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * LANES].reshape(rows, LANES)


def as_tile(matrix: np.ndarray) -> np.ndarray:
    """A copy with up to `LANES` columns, padded with zeros."""
    tile = new_tile(len(matrix))
    tile[:, : matrix.shape[1]] = matrix
    return tile


class _Code:
    """The arguments of an intrinsic, with the few operations the ones below need."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, signature.args, values

    def _data(self, argument: int) -> Any:
        return self.context.make_array(self.kinds[argument])(
            self.context, self.builder, self.values[argument]
        ).data

    def integer(self, argument: int) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.kinds[argument], types.intp)

    def address(self, argument: int, at: Any) -> Any:
        return self.builder.gep(self._data(argument), [at])

    def item(self, argument: int, at: Any) -> Any:
        return self.builder.load(self.address(argument, at))

    def row(self, argument: int, index: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(self._data(argument), _VECTOR.as_pointer()), [index])

    def load(self, pointer: Any) -> Any:
        return self.builder.load(pointer, align=4)

    def scaled(self, vector: Any, scale: Any) -> Any:
        one = self.builder.insert_element(ir.Constant(vector.type, None), scale, _LANE(0))
        every = self.builder.shuffle_vector(
            one, one, ir.Constant(ir.VectorType(_LANE, vector.type.count), None)
        )
        return self.builder.fmul(vector, every)

    def fetch_ahead(self, matrix: int, picks: int, at: Any) -> None:
        """Ask for the row of a pick that is yet to come."""
        builder, one = self.builder, self.context.get_constant(types.intp, 1)
        last = builder.sub(
            self.context.make_array(self.kinds[picks])(self.context, builder, self.values[picks]).nitems, one
        )
        later = builder.add(at, one.type(AHEAD // 2))
        row = self.row(
            matrix, self.item(picks, builder.select(builder.icmp_signed("<", later, last), later, last))
        )
        for line in range(LANES // NARROW):
            emit_prefetch(builder, builder.gep(builder.bitcast(row, _QUARTER.as_pointer()), [_LANE(line)]))

    def loop(self, start: int, stop: int) -> Any:
        step = self.context.get_constant(types.intp, 1)
        return cgutils.for_range_slice(self.builder, self.integer(start), self.integer(stop), step)


@intrinsic
def gather(
    _: Any, out: Any, row: Any, matrix: Any, picks: Any, scales: Any, start: Any, stop: Any, far: Any
) -> Any:
    """out[row] += scales[i] * matrix[picks[i]] for i in range(start, stop).

    `far` is a constant: whether the matrix may be too large for the cache.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        target = code.row(0, code.integer(1))
        total = cgutils.alloca_once_value(builder, code.load(target))
        with code.loop(5, 6) as (at, _):
            if far.literal_value:
                code.fetch_ahead(2, 3, at)
            term = code.scaled(code.load(code.row(2, code.item(3, at))), code.item(4, at))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), target, align=4)

    return types.void(out, row, matrix, picks, scales, start, stop, far), emit


@intrinsic
def can_expand(_: Any) -> Any:
    """Whether the processor spreads packed values over a vector in one step, as AVX-512 does."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512f" in context.codegen().magic_tuple()[2])

    return types.boolean(), emit


@intrinsic
def gather_packed(
    _: Any,
    out: Any,
    row: Any,
    packed: Any,
    picks: Any,
    scales: Any,
    start: Any,
    stop: Any,
    first: Any,
    lanes: Any,
) -> Any:
    """As `gather`, where a pick is the place of a mask that is followed by the values of its lanes.

    `scales` may be None.
    `picks` is uint32. It begins at item `first`, and must go on for `AHEAD` items after `stop`.
    `lanes` is a constant: `NARROW` if only so many are in use, or `LANES`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        target = builder.bitcast(code.row(0, code.integer(1)), _QUARTER.as_pointer())
        places = {
            lane: builder.gep(target, [_LANE(lane // NARROW)])
            for lane in range(0, lanes.literal_value, NARROW)
        }
        totals = {lane: cgutils.alloca_once_value(builder, code.load(at)) for lane, at in places.items()}
        kind = ir.FunctionType(_QUARTER, [ir.FloatType().as_pointer(), _QUARTER_MASK, _QUARTER])
        expand = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.expandload.v16f32")
        with code.loop(5, 6) as (at, _):
            place = builder.sub(at, code.integer(7))
            now, later = (
                code.address(2, builder.zext(code.item(3, builder.add(place, _MASK(ahead))), _MASK))
                for ahead in (0, AHEAD)
            )
            mask = code.load(builder.bitcast(now, _MASK.as_pointer()))
            quarters = builder.bitcast(now, ir.IntType(NARROW).as_pointer())
            for lane, total in totals.items():
                emit_prefetch(builder, builder.gep(later, [_LANE(lane)]))
                before = builder.ctpop(builder.and_(mask, _MASK((1 << lane) - 1)))
                first = builder.gep(now, [builder.add(before, _MASK(MASK_ITEMS))])
                own = builder.load(builder.gep(quarters, [_LANE(lane // NARROW)]), align=2)
                term = builder.call(expand, [first, builder.bitcast(own, _QUARTER_MASK), _QUARTER(None)])
                if scales != types.none:
                    term = code.scaled(term, code.item(4, at))
                builder.store(builder.fadd(builder.load(total), term), total)
        for lane, total in totals.items():
            builder.store(builder.load(total), places[lane], align=4)

    return types.void(out, row, packed, picks, scales, start, stop, first, lanes), emit


@intrinsic
def scatter(
    _: Any, source: Any, row: Any, matrix: Any, picks: Any, scales: Any, start: Any, stop: Any
) -> Any:
    """matrix[picks[i]] += scales[i] * source[row] for i in range(start, stop)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        vector = code.load(code.row(0, code.integer(1)))
        with code.loop(5, 6) as (at, _):
            code.fetch_ahead(2, 3, at)
            target = code.row(2, code.item(3, at))
            builder.store(
                builder.fadd(code.load(target), code.scaled(vector, code.item(4, at))), target, align=4
            )

    return types.void(source, row, matrix, picks, scales, start, stop), emit


@intrinsic
def at_least(_: Any, tile: Any, row: Any, floors: Any) -> Any:
    """A word with bit `lane` set where tile[row, lane] >= floors[lane]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, signature, values)
        scores, least = code.load(code.row(0, code.integer(1))), code.load(code.row(2, _LANE(0)))
        return builder.bitcast(builder.fcmp_ordered(">=", scores, least), ir.IntType(LANES))

    return types.uint64(tile, row, floors), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), emit
