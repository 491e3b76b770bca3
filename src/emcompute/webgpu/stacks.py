"""Starts threads that have a deep stack.

The shader compilers recurse over expressions, and a stack overflow ends the process. The stack is
addresses only: its pages are not touched unless a source needs them.
"""

import _thread
import mmap
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from operator import call
from typing import Any

from .. import _platform
from .._interruptions import Action, uninterrupted
from ..errors import OutOfMemoryError
from .native import NULL, ffi, libc

_STACK_BYTES = _platform.DEEP_STACK_BYTES
_NO_RESERVE = 0x4000  # MAP_NORESERVE, which the mmap module has only from Python 3.13.
#: No pthread_attr_t is larger.
_ATTRIBUTE_WORDS = 16

_stack_size_lock = threading.RLock()


def _no_room(reason: object) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"cannot start a thread with a {_STACK_BYTES >> 20} MiB stack: {reason}"
    )


@cache
def _function(name: str, signature: str) -> Any:
    return ffi.cast(signature, libc.dlsym(NULL, name.encode()))


class _PythonThread:
    """Not a `threading.Thread`, whose locks an interruption can leave held."""

    def __init__(self, run: Callable[[], None]) -> None:
        self._run = run
        #: A thread on the system's own stack needs no joining.
        self.join: Action = tuple

    def start(self, note: Action) -> None:
        """Start the thread and take the action `note`, which returns None, without interruption."""
        with _stack_size_lock:
            previous = _thread.stack_size()  # Asking also resets it.
            restore = partial(_thread.stack_size, previous)
            start = partial(_thread.start_new_thread, self._run, ())
            try:
                uninterrupted([partial(_thread.stack_size, _STACK_BYTES), start, note, restore])
            except RuntimeError as error:
                restore()
                if "thread" not in str(error):
                    raise
                raise _no_room(error) from error


class _LinuxThread:
    """A thread on a stack of our own, which this object keeps until the thread is joined.

    The C library would keep its stack for reuse, and `mlockall` would fill and pin all of that.
    """

    def __init__(self, run: Callable[[], None]) -> None:
        def enter(_: object) -> Any:
            # AddressSanitizer must not report to the host what a driver leaks on this thread.
            if ignore_leaks := _function("__lsan_disable", "void (*)(void)"):
                ignore_leaks()
            run()
            return NULL

        self._enter = ffi.callback("void *(void *)", enter)
        self._id = ffi.new("uintptr_t *")
        try:
            # After mlockall(MCL_FUTURE) a new mapping is locked, but an unlocked one can grow.
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            self._stack = mmap.mmap(-1, mmap.PAGESIZE, flags)
            _function("munlock", "int (*)(void *, size_t)")(self._bottom(), mmap.PAGESIZE)
            self._stack.resize(_STACK_BYTES)
        except OSError as error:
            raise _no_room(error.strerror) from error
        libc.mprotect(self._bottom(), mmap.PAGESIZE, 0)  # The guard page.

    def _bottom(self) -> Any:
        return ffi.cast("void *", ffi.from_buffer(self._stack))

    def start(self, note: Action) -> None:
        attributes = ffi.new("uint64_t[]", _ATTRIBUTE_WORDS)
        _function("pthread_attr_init", "int (*)(void *)")(attributes)
        set_stack = _function("pthread_attr_setstack", "int (*)(void *, void *, size_t)")
        create = _function("pthread_create", "int (*)(void *, void *, void *, void *)")
        set_stack(attributes, self._bottom(), _STACK_BYTES)
        # One call in C starts the thread and then, unless that gives an error number, notes it.
        start = map(create, [self._id], [attributes], [self._enter], [NULL])
        failure: Any = next(chain(filter(None, start), map(call, [note])))
        if failure:
            raise _no_room(os.strerror(failure))

    @property
    def join(self) -> Action:
        """Joining also waits for the drivers' thread-local destructors. If the process exited while
        they ran, they and the drivers' exit handlers would free the same memory."""
        return partial(_function("pthread_join", "int (*)(uintptr_t, void *)"), self._id[0], NULL)


if sys.platform == "linux":
    DeepThread = _LinuxThread
else:
    DeepThread = _PythonThread
