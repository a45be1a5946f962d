"""How kernels are compiled, and the memory that they work in.

Kernels run without numba's runtime: they count no references and allocate nothing. Their arrays are reserved at full
size from the start, and the system supplies a page only when it is first written.
"""

import math
import mmap
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from nextread.errors import UserError
from nextread.kernels.cache import cache_for
from nextread.kernels.compiler import KernelCompiler, LinkOnly

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"_nrt": False, "error_model": "numpy", "pipeline_class": KernelCompiler}
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_HUGE_PAGE = 2 << 20
_WIPE_ON_FORK = 18


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    with cache_for(function):
        return cast(Function, numba.njit(cache=True, no_cfunc_wrapper=True, **OPTIONS)(function))


def inner(function: Function, *, forceinline: bool = False) -> Function:
    """Compile a function that only kernels call. Integers of any width arrive as 64 bits, so it compiles once."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **OPTIONS, "pipeline_class": LinkOnly}
    compiled = numba.njit(forceinline=forceinline, **options)(function)
    compile_for = compiled.get_call_template

    def widen(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)

    compiled.get_call_template = lambda kinds, keywords: compile_for(tuple(map(widen, kinds)), keywords)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a small function that only kernels call into each of its callers."""
    return inner(function, forceinline=True)


def inline_view(function: Function) -> Function:
    """Like `inline`, for a function that returns a slice of an array. Without numba's runtime, no call can do that."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def reserve(shape: int | tuple[int, ...], dtype: DTypeLike, *, inherited: bool = True) -> NDArray[Any]:
    """Return zeros that take memory only as they are written.

    Unless `inherited`, a forked child sees zeros, which spares copying each page that changes during a snapshot.
    """
    count = shape if isinstance(shape, int) else math.prod(shape)
    size = max(count * np.dtype(dtype).itemsize, 1)
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except OSError as error:
        raise UserError(
            f"The system refused {size / 2**20:,.0f} MB of virtual memory ({error.strerror}). nextread reserves far "
            "more addresses than it uses. Lift `ulimit -v` (in systemd, `LimitAS`), and set `vm.overcommit_memory` "
            "to 0 or 1. To cap its real memory, use a cgroup or a container's limit."
        ) from None
    if size > 2 * _HUGE_PAGE:
        with suppress(AttributeError, OSError):  # a hint, which not every system knows
            memory.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGE)  # a small state stays in small pages
    if not inherited and sys.platform == "linux":
        with suppress(OSError):
            memory.madvise(_WIPE_ON_FORK)
    return np.frombuffer(memory, dtype, count).reshape(shape)


@inline
def mix(first: int, second: int) -> int:
    """Hash two integers to one that is never 0."""
    bits = np.uint64(first) + np.uint64(second) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return max(int(np.int64((bits ^ (bits >> np.uint64(32))) >> np.uint64(1))), 1)
