"""Copes with signal handlers and finalizers, which run between any two steps of Python code.

One may raise, so that the step after it never comes, or use the library, so that the step finds
things changed. Shared state therefore changes only in ways that nothing can come between: in one
call of a C function, in one statement without calls, or through the functions here.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from operator import call
from types import CodeType, FrameType
from typing import Any, TypeAlias

#: A C function with its arguments, usually a `functools.partial`. It must run no bytecode.
Step: TypeAlias = Callable[[], object]


def uninterrupted(steps: Iterable[Step]) -> None:
    """Take all of the steps or none: the loop over them is in C."""
    list(map(call, steps))


def if_claimed(claim: Step, steps: Iterable[Step]) -> bool:
    """The same if `claim` gives something true, as it should for only one caller."""
    return bool(list(map(call, chain.from_iterable(compress((steps,), map(call, (claim,)))))))


def stack() -> Iterator[tuple[CodeType, bool]]:
    """The code that this thread is in, innermost first, and for each whether it is a signal
    handler or a finalizer: code that the frames below it did not ask for."""
    import _signal  # type: ignore[import-not-found]  # `signal` takes 50 times as long.

    handlers = set(map(_code_of, filter(callable, map(_signal.getsignal, range(1, _signal.NSIG)))))
    handlers.add(weakref.finalize.__call__.__code__)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame.f_code, frame.f_code in handlers or frame.f_code.co_name == "__del__"
        frame = frame.f_back


def depth() -> int:
    """How many signal handlers and finalizers this thread is in."""
    return sum([is_interruption for _, is_interruption in stack()])


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
