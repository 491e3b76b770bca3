"""All that makes shared state safe from signal handlers and finalizers.

They run between any two steps of Python code. One may raise, as Ctrl-C does, so that the next step
never comes; or it may use the library, so that the next step finds things changed. Nothing runs in
the middle of a call of a C function, or of a statement without calls. Shared state therefore
changes in one of those or through the helpers here, and whatever an interruption leaves half done,
the next caller finishes.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from operator import call
from types import CodeType, FrameType
from typing import Any, TypeAlias, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

#: A C function with its arguments, usually a `functools.partial`. It must run no bytecode.
Action: TypeAlias = Callable[[], object]


def uninterrupted(actions: Iterable[Action]) -> None:
    """Take all of the actions or none: the loop over them is in C."""
    list(map(call, actions))


def once() -> Action:
    """A permit for `if_permitted`: it gives True to its first caller alone."""
    return functools.partial(next, iter((True,)), False)


def if_permitted(permit: Action, actions: Iterable[Action]) -> bool:
    """`if permit(): uninterrupted(actions)`, where nothing can come between the two. The iterators
    are lazy, so the permit is asked, and the actions are taken, within the one call of `list`."""
    answer = map(call, (permit,))
    permitted = chain.from_iterable(compress((actions,), answer))
    return bool(list(map(call, permitted)))


def unless_locked(lock: "threading.RLock", work: Callable[[], object]) -> None:
    """Do some work under a lock, unless another thread holds it. `if lock.acquire(): try:` would
    keep the lock for good if Ctrl-C fell between the two."""
    taken: list[bool] = []
    release_once = map(type(lock).release, compress((lock,), taken))
    try:
        taken += map(lock.acquire, (False,))
        if taken[0]:
            work()
        list(release_once)
    finally:  # Ctrl-C can hit one of the two releases, but not both.
        list(release_once)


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


class Scope:
    """Sets an attribute of a thread-local object for a `with` block, and never for longer.

    Ctrl-C can stop `__exit__` before its first line. But the `with` statement lets go of that
    method however it ends, and a weak reference to it then clears the attribute.
    """

    def __init__(self, local: threading.local, attribute: str, value: object) -> None:
        self._local, self._attribute, self._value = local, attribute, value
        self._thread: dict[str, object] = {}
        self.exit: Callable[[], object] = lambda: None
        self._guard: object = None

    def open(self) -> None:
        self._thread = vars(self._local)
        end = functools.partial(self._thread.pop, self._attribute)
        self._guard = self.exit() and weakref.ref(self.exit(), end)
        self._thread[self._attribute] = self._value

    @property
    def is_open(self) -> bool:
        return self._thread.get(self._attribute) is self._value

    def close(self) -> None:
        """Any thread may."""
        if self.is_open:
            self._thread.pop(self._attribute, None)
        self._guard = None


class _ExitMethod:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, instance: Any, _owner: object = None) -> Callable[..., Any]:
        if instance is None:
            return self._function
        # A bound method would be taken apart, and dropped, before it is called.
        bound = functools.partial(self._function, instance)
        instance._scope.exit = weakref.ref(bound)
        return bound


def closes_scope(function: F) -> F:
    """For the `__exit__` of a class that has a `_scope`."""
    return _ExitMethod(function)  # type: ignore[return-value]
