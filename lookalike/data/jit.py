"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numba.extending


def kernel(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, so that plain threads use every core and forking stays safe."""
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """An operation for kernels, written in LLVM's terms. Callers leave out its first parameter."""
    return numba.extending.intrinsic(prefer_literal=True)(function)
