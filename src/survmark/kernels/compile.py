"""How every kernel is compiled, and how its machine code is kept between runs.

The busiest kernels fill arrays that NumPy made: its large arrays get huge pages, and Numba's do
not, which at a million rows costs a fifth of the time in page faults.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

Function = TypeVar("Function", bound=Callable[..., object])

# NumPy's error model turns division by zero into inf or NaN, which marks a failed resample.
# No kernel is passed as a C callback, and that wrapper takes time to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

_KERNELS = Path(__file__).parent
_IMPORT = re.compile(rb"^from survmark\.kernels\.(\w+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile with strict floating-point order, so that equal inputs stay exactly tied."""
    return _compile(function, fastmath=False, _nrt=True)  # else it follows its first caller


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which lets them run on vector units."""
    return _compile(function, fastmath={"reassoc", "contract"})


def lean_kernel(function: Function) -> Function:
    """As `kernel`, for one that makes no array, and so need not count references to its slices.

    With a few hundred subjects, that counting is a third of a likelihood's time.
    """
    return _compile(function, fastmath=False, _nrt=False)


def _compile(function: Function, **options: object) -> Function:
    compiled = numba.njit(**options, **_OPTIONS)(function)
    source = Path(function.__code__.co_filename)
    # `_build` knows nothing of other folders, or of the values in a closure.
    if source.parent == _KERNELS and source.is_file() and not function.__closure__:
        compiled._cache = _Cache(f"{source.stem}.{function.__name__}", _build(source.stem))
    return cast(Function, compiled)


@cache
def _build(module: str) -> bytes:
    """A checksum of all that a module's machine code is made from, with the modules it imports."""
    source = (_KERNELS / f"{module}.py").read_bytes()
    imported = b"".join(_build(name.decode()) for name in _IMPORT.findall(source))
    versions = f"{numba.__version__} {np.__version__}".encode()
    return hashlib.sha256(versions + imported + source).digest()


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature of a kernel: a checksum, then the machine code.

    Numba's own cache is keyed on the kernel's file alone, though the code holds a copy of every
    kernel that it calls, and it hands a damaged file to LLVM. Here the checksum covers `_build`
    too, so a stale, damaged or half-written file is simply compiled again.
    """

    def __init__(self, name: str, build: bytes) -> None:
        self.name, self.build = name, build

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs of Numba's slow `context.refresh()`
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, code = content[: len(self.build)], content[len(self.build) :]
                if checksum == self._checksum(path, code):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that only this process can use
            return
        code = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)  # it may be another user's
                path.write_bytes(self._checksum(path, code) + code)
                return

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """In NUMBA_CACHE_DIR if that is set; else beside the package, or in the user's cache.

        Installations of the same code share their files in NUMBA_CACHE_DIR. Elsewhere each
        installation has its own, which an upgrade replaces.
        """
        owner = self.build if config.CACHE_DIR else _KERNELS
        variant = repr((owner, sys.version, codegen.magic_tuple(), signature))
        name = f"{self.name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"
        if config.CACHE_DIR:
            return [Path(config.CACHE_DIR, "survmark", name)]
        users = AppDirs("survmark", appauthor=False).user_cache_dir
        return [_KERNELS / "__pycache__" / name, Path(users, name)]

    def _checksum(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self.build + path.name.encode() + code).digest()
