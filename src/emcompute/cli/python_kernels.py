"""Compiles the kernels of a Python file for `emcompute check`, with arguments that suit them."""

import inspect
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.wgsl.interface import Interface
from ..errors import ArgumentError, CompileError
from ..lang.decorator import PythonKernel
from ..runtime.engine import Engine

_LONG = 8
_SHAPES = [
    (_LONG,) * rank + rest for rest in ((), (3,), (2,), (4,), (3, 3), (2, 2)) for rank in (1, 2, 3)
]
#: What is tried for a parameter, in this order.
_EXAMPLES: list[Any] = [np.zeros(shape, dtype) for dtype in ("f4", "i4", "u4") for shape in _SHAPES]
_EXAMPLES[1:1] = 1, 0.5


def compiled(
    engine: Engine, path: Path, entry: str | None, given: str | None
) -> Iterator[tuple[str, Interface]]:
    """Each kernel's name with the types of its arguments, and its interface."""
    sys.path.insert(0, str(path.parent))
    try:
        scope = runpy.run_path(str(path), run_name=path.stem)
        arguments = None if given is None else eval(f"({given},)", {"np": np, **scope})
    except Exception as error:  # It is the user's own code.
        raise ArgumentError(f"{path}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
    kernels = {
        name: x
        for name, x in scope.items()
        if isinstance(x, PythonKernel) and entry in (None, name)
    }
    if not kernels:
        raise CompileError(f"{path} has no @kernel function{f' called {entry}' if entry else ''}")
    for name, kernel in kernels.items():
        own = kernel._bound(arguments, {}) if arguments else _suitable(engine, kernel)
        yield _call(name, own), kernel._compiled(engine, own).interface


def _call(name: str, arguments: Any) -> str:
    def shown(x: Any) -> str:
        if not isinstance(x, np.ndarray):
            return type(x).__name__
        return f"{x.dtype}[{', '.join([':' if n > 4 else str(n) for n in x.shape])}]"

    return f"{name}({', '.join(map(shown, arguments))})"


def _suitable(engine: Engine, kernel: PythonKernel) -> list[Any]:
    """Change one argument at a time, for as long as that gets the compiler further."""

    def tried(arguments: list[Any]) -> tuple[Any, CompileError | None]:
        try:
            kernel._translated(engine, arguments)
        except CompileError as error:
            return getattr(error, "progress", 0), error
        return np.inf, None

    defaults = [each.default for each in inspect.signature(kernel).parameters.values()]
    best = [_EXAMPLES[0].copy() if x is inspect.Parameter.empty else x for x in defaults]
    progress, error = tried(best)
    while error is not None:
        changes = (
            [*best[:n], np.copy(x) if np.ndim(x) else x, *best[n + 1 :]]
            for x in _EXAMPLES
            for n in range(len(best))
        )
        better = next((each for each in changes if tried(each)[0] > progress), None)
        if better is None:
            advice = "name the kernel with --entry, and give --arguments, if that is wrong"
            error.args = (f"{error}\nThis is for {_call(kernel.name, best)}; {advice}",)
            raise error
        progress, error = tried(best := better)
    return best
