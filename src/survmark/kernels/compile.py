"""How every kernel is compiled.

Numba keys its cache on a kernel's own file, so after editing a kernel that another file's kernel
calls, delete `__pycache__` here.

The busiest kernels fill arrays that NumPy made: its large arrays get huge pages, and Numba's do
not, which at a million rows costs a fifth of the time in page faults.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# NumPy's error model turns division by zero into inf or NaN, which marks a failed resample.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile with strict floating-point order, so that equal inputs stay exactly tied."""
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which lets them run on vector units."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(function: Function, *, fastmath: bool | set[str]) -> Function:
    compiled = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    # Numba caches beside the package or in the user's folder, and raises if neither is writable.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)
