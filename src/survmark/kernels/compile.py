"""How every kernel is compiled.

Numba keys its cache on a kernel's own file, so after editing a kernel that another file's kernel
calls, delete `__pycache__` here.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# NumPy's error model turns division by zero into inf or NaN, which marks a failed resample.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile with strict floating-point order, so that equal inputs stay exactly tied."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which lets them run on vector units."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))
