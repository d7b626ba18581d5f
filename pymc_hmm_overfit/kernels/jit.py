"""How this package compiles and caches its Numba code."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Infinities and NaN carry meaning here, so the only liberty taken is fused multiply-add.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


@cache
def hash_sources(*subpackages: str) -> str:
    """Return a short digest of the source files in and below these parts of the package."""
    package = Path(__file__).parent.parent
    files = sorted(path for name in subpackages for path in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    # Numba misses edits to callees in other files, but it does name cache files by qualname.
    # All compiled code lives in this package, which import-linter holds.
    function.__qualname__ += f"_{hash_sources('kernels')}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code may call, which is quicker to build."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a subroutine into its callers, so that its vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def summing(function: Callable[..., Any]) -> Any:
    """Compile a subroutine whose sums may be taken in any order, so that they vectorise."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return numba.njit(no_cpython_wrapper=True, **options)(function)


@subroutine
def overwrite(destination: Any, source: Any) -> None:
    """Do ``destination[...] = source``, at a small part of its compile time."""
    for i in range(source.size):
        destination.flat[i] = source.flat[i]


class _Compiler(event.Listener):
    """Knows whether Numba is compiling, which it does on one thread at a time."""

    _depth = 0

    def on_start(self, _: event.Event) -> None:
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1

    @property
    def is_busy(self) -> bool:
        return self._depth > 0


event.register("numba:compile", COMPILER := _Compiler())


def available_cores() -> int:
    """Return how many threads should run kernels: Numba's setting, by default all that may."""
    return numba.config.NUMBA_NUM_THREADS
