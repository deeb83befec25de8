"""Machine instructions that numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from lookalike.data.jit import intrinsic

_BYTE, _WORD, _FLAG = ir.IntType(8), ir.IntType(64), ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of an item of a contiguous array, counted as if it were flat."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


@intrinsic
def word_at(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `data[at]`, which must all exist, as a little-endian word."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _WORD.as_pointer()), align=1)

    return types.uint64(data, at), emit


@intrinsic
def set_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    """The reverse of `word_at`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _WORD.as_pointer()), align=1)

    return types.void(data, at, types.uint64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, _BYTE.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _FLAG, _FLAG, _FLAG])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(fetch, [address, _FLAG(0), _FLAG(3), _FLAG(1)])


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching `array.flat[at]` into the cache. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, _address(context, builder, signature, values))

    return types.void(array, at), emit
