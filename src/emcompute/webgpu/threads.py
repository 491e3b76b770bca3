"""Where native calls may run: on a deep stack, and never in a forked child."""

import _thread
import atexit
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from .. import _platform
from .._interruptions import uninterrupted
from ..errors import NoDeviceError, OutOfMemoryError

T = TypeVar("T")

FORK_MESSAGE = (
    "the GPU cannot be used after fork(), because the driver's threads stay in the parent; "
    "fork before the first use, or start the child with exec (multiprocessing's 'spawn')"
)

# The shader compilers recurse over expressions, and a stack overflow ends the process.
# These are addresses only: the pages are not touched unless a source needs them.
_STACK_BYTES = _platform.DEEP_STACK_BYTES

_stack_size_lock = threading.RLock()
#: The deep threads by their id, each with the lock that it holds until it is done.
_deep: dict[int, _thread.LockType] = {}
_drivers_loaded = False
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = _drivers_loaded


_platform.after_fork(_note_fork)


def has_forked() -> bool:
    """Whether this is the child of a process that had used a driver, where any call could hang."""
    return _forked


def refuse_after_fork() -> None:
    if _forked:
        raise NoDeviceError(FORK_MESSAGE)


def on_deep_stack(work: Callable[[], T]) -> T:
    """Run `work` on a thread with a large stack."""
    global _drivers_loaded
    refuse_after_fork()
    _drivers_loaded = True
    if _thread.get_ident() in _deep:  # A finalizer, on a thread that may hold any of our locks.
        return work()
    results: list[T] = []
    failures: list[BaseException] = []
    native_ids: list[int] = []
    running = _thread.allocate_lock()
    running.acquire()

    def run() -> None:
        try:
            _deep[_thread.get_ident()] = running
            native_ids.append(_thread.get_native_id())
            _platform.leave_signals_to_other_threads()
            results.append(work())
        except BaseException as error:
            failures.append(error)
        finally:
            _deep.pop(_thread.get_ident(), None)
            running.release()

    _start(run)
    with running:
        _platform.wait_until_gone(native_ids[0])
    if failures:
        raise failures.pop()
    return results[0]


def _start(run: Callable[[], None]) -> None:
    """Not a `threading.Thread`, whose locks an interruption can leave held."""
    with _stack_size_lock:
        previous = _thread.stack_size()  # Asking also resets it.
        restore = partial(_thread.stack_size, previous)
        start = partial(_thread.start_new_thread, run, ())
        try:
            uninterrupted([partial(_thread.stack_size, _STACK_BYTES), start, restore])
        except RuntimeError as error:
            restore()
            if "thread" not in str(error):
                raise
            raise OutOfMemoryError(
                f"cannot start a thread with a {_STACK_BYTES >> 20} MiB stack: {error}"
            ) from error


@atexit.register
def _finish() -> None:
    """A compiler that a Ctrl-C has left running would crash in the driver's exit handlers."""
    for running in [] if _forked else [*_deep.values()]:
        with running:
            pass
