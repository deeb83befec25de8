"""Writes the vector operations of `lanes.py` in LLVM's terms."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from lookalike.data.memory import emit_prefetch

LANES, NARROW = 64, 16
"""The two widths of a tile. The narrow one is a cache line."""
WORD, _INDEX = ir.IntType(64), ir.IntType(32)


def vector(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


class Code:
    """The arguments of an intrinsic, which are named by their positions, and operations on them."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, signature.args, values

    def _array(self, argument: int) -> Any:
        return self.context.make_array(self.kinds[argument])(
            self.context, self.builder, self.values[argument]
        )

    def _width(self, argument: int) -> Any:
        return self.builder.extract_value(self._array(argument).shape, self.kinds[argument].ndim - 1)

    def integer(self, argument: int) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.kinds[argument], types.intp)

    def address(self, argument: int, at: Any) -> Any:
        return self.builder.gep(self._array(argument).data, [at])

    def item(self, argument: int, at: Any) -> Any:
        return self.builder.load(self.address(argument, at))

    def pick(self, argument: int, at: Any) -> Any:
        """An item that is never negative, as a word."""
        return self.builder.zext(self.item(argument, at), WORD)

    def later_pick(self, argument: int, at: Any, ahead: int) -> Any:
        last, later = (
            self.builder.sub(self._array(argument).nitems, WORD(1)),
            self.builder.add(at, WORD(ahead)),
        )
        return self.pick(
            argument, self.builder.select(self.builder.icmp_signed("<", later, last), later, last)
        )

    def row(self, argument: int, index: Any, lanes: int, whole: bool = False) -> Any:
        """Points at the first lanes of a row, which may be known to be the `whole` of it."""
        start = self.builder.mul(index, WORD(lanes) if whole else self._width(argument))
        return self.builder.bitcast(self.address(argument, start), vector(lanes).as_pointer())

    def load(self, pointer: Any) -> Any:
        return self.builder.load(pointer, align=4)

    def add(self, pointer: Any, term: Any) -> None:
        self.builder.store(self.builder.fadd(self.load(pointer), term), pointer, align=4)

    def fetch(self, pointer: Any, lanes: int) -> None:
        first = self.builder.bitcast(pointer, vector(NARROW).as_pointer())
        for line in range(lanes // NARROW):
            emit_prefetch(self.builder, self.builder.gep(first, [WORD(line)]))

    def scaled(self, values: Any, scale: Any) -> Any:
        one = self.builder.insert_element(values.type(None), scale, _INDEX(0))
        every = self.builder.shuffle_vector(one, one, ir.VectorType(_INDEX, values.type.count)(None))
        return self.builder.fmul(values, every)

    def loop(self, start: int, stop: int) -> Any:
        return cgutils.for_range_slice(self.builder, self.integer(start), self.integer(stop), WORD(1))

    def widths(self, argument: int) -> Iterator[int]:
        """Each width in turn. What is written meanwhile runs only if the argument has that width."""
        for lanes in (NARROW, LANES):
            with self.builder.if_then(self.builder.icmp_signed("==", self._width(argument), WORD(lanes))):
                yield lanes
