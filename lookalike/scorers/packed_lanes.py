"""Adds up packed rows, each a mask of lanes followed by the values of those lanes alone."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from lookalike.data.jit import intrinsic
from lookalike.scorers.vectors import LANES, NARROW, WORD, Code, vector

MASK_ITEMS = LANES // 32
AHEAD = 48
"""How many rows before its turn a row is fetched."""


def _can_expand(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


@intrinsic
def can_expand(_: Any) -> Any:
    """Whether the processor spreads packed values over a vector in one step, as AVX-512 does."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.boolean, _can_expand(context))

    return types.boolean(), emit


def _expanded(code: Code, mask: Any, values: Any, lanes: int) -> list[Any]:
    """A row as vectors of `NARROW` lanes.

    Gaps are filled with -0, which changes no sum. With +0, AMD processors wait for the register's last use.
    """
    builder, bits, lines = code.builder, ir.VectorType(ir.IntType(1), NARROW), []
    kind = ir.FunctionType(vector(NARROW), [values.type, bits, vector(NARROW)])
    expand = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.expandload.v16f32")
    for lane in range(0, lanes, NARROW):
        first = builder.gep(values, [builder.ctpop(builder.and_(mask, WORD((1 << lane) - 1)))])
        own = builder.bitcast(builder.trunc(builder.lshr(mask, WORD(lane)), ir.IntType(NARROW)), bits)
        lines.append(builder.call(expand, [first, own, vector(NARROW)([-0.0] * NARROW)]))
    return lines


def _laid_out(code: Code, mask: Any, values: Any, lanes: int) -> list[Any]:
    """As `_expanded`, on any processor. A full row is read where it is, and another is first written out."""
    builder, count = code.builder, code.builder.ctpop(mask)
    spare, left = cgutils.alloca_once(builder, vector(lanes)), cgutils.alloca_once_value(builder, mask)
    items, has_gaps = builder.bitcast(spare, values.type), builder.icmp_signed("<", count, WORD(lanes))
    with builder.if_then(has_gaps):
        builder.store(vector(lanes)(None), spare)
        with cgutils.for_range(builder, count) as loop:
            bits = builder.load(left)
            lane = builder.cttz(bits, ir.IntType(1)(1))
            builder.store(builder.load(builder.gep(values, [loop.index])), builder.gep(items, [lane]))
            builder.store(builder.and_(bits, builder.sub(bits, WORD(1))), left)
    row = builder.bitcast(builder.select(has_gaps, items, values), vector(NARROW).as_pointer())
    return [code.load(builder.gep(row, [WORD(line)])) for line in range(lanes // NARROW)]


@intrinsic
def gather_packed(
    _: Any, out: Any, row: Any, packed: Any, picks: Any, scales: Any, start: Any, stop: Any, first: Any
) -> Any:
    """As `lanes.gather`, where a pick is the place of a packed row. Every processor gives the same sums.

    `scales` may be None. `picks` begins at item `first`, and must go on for `AHEAD` items after `stop`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code, unpack = (
            Code(context, builder, signature, values),
            _expanded if _can_expand(context) else _laid_out,
        )
        for lanes in code.widths(0):
            target = builder.bitcast(code.row(0, code.integer(1), lanes), vector(NARROW).as_pointer())
            places = [builder.gep(target, [WORD(line)]) for line in range(lanes // NARROW)]
            totals = [cgutils.alloca_once_value(builder, code.load(place)) for place in places]
            with code.loop(5, 6) as (at, _):
                pick = builder.sub(at, code.integer(7))
                later = code.address(2, code.pick(3, builder.add(pick, WORD(AHEAD))))
                code.fetch(later, lanes + NARROW)  # a row starts anywhere in a cache line
                head = code.address(2, code.pick(3, pick))
                mask = code.load(builder.bitcast(head, WORD.as_pointer()))
                terms = unpack(code, mask, builder.gep(head, [WORD(MASK_ITEMS)]), lanes)
                for total, term in zip(totals, terms, strict=True):
                    code.add(total, term if scales == types.none else code.scaled(term, code.item(4, at)))
            for place, total in zip(places, totals, strict=True):
                builder.store(builder.load(total), place, align=4)

    return types.void(out, row, packed, picks, scales, start, stop, first), emit
