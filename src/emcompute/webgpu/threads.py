"""Where native calls may run: on a deep stack, and never in a forked child."""

import threading
from collections.abc import Callable
from typing import TypeVar

from .. import _platform
from ..errors import NoDeviceError, OutOfMemoryError

T = TypeVar("T")

FORK_MESSAGE = (
    "the GPU cannot be used after fork(), because the driver's threads stay in the parent; "
    "fork before the first use, or start the child with exec (multiprocessing's 'spawn')"
)

# The shader compilers recurse over expressions, and a stack overflow ends the process.
# These are addresses only: the pages are not touched unless a source needs them.
_STACK_BYTES = 512 << 20

_stack_size_lock = threading.Lock()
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
    """Run `work` on a new thread with a large stack. The caller must hold no device's lock."""
    global _drivers_loaded
    refuse_after_fork()
    _drivers_loaded = True
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            _platform.leave_signals_to_other_threads()
            results.append(work())
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=run, name="emcompute-driver", daemon=False)
    with _stack_size_lock:
        previous = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError as error:
            raise OutOfMemoryError(
                f"cannot start a thread with a {_STACK_BYTES >> 20} MiB stack: {error}"
            ) from error
        finally:
            threading.stack_size(previous)
    thread.join()
    _platform.wait_until_gone(thread.native_id)
    if failures:
        raise failures.pop()
    return results[0]
