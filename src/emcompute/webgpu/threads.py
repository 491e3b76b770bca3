"""Where native calls may run: on a deep stack, and never in a forked child."""

import _thread
import atexit
import sys
from _queue import SimpleQueue
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from .. import _platform
from .._interruptions import if_permitted
from ..errors import NoDeviceError
from .stacks import DeepThread

T = TypeVar("T")

FORK_MESSAGE = (
    "the GPU cannot be used after fork(), because the driver's threads stay in the parent; "
    "fork before the first use, or start the child with exec (multiprocessing's 'spawn')"
)

#: The ids of the threads that run on a deep stack.
_deep: set[int] = set()
#: The threads that nobody has joined, each with the lock that it holds until it is done.
_started: dict[DeepThread, _thread.LockType] = {}
#: The jobs of each thread that is kept, and of those among them that have none. None ends a thread.
_kept: list[SimpleQueue[Callable[[], None] | None]] = []
_idle: list[SimpleQueue[Callable[[], None] | None]] = []
_drivers_loaded = False
_forked = False
_is_exiting = False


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


def on_deep_stack(work: Callable[[], T], keeps_thread: bool = False) -> T:
    """Run `work` on a thread with a large stack. With `keeps_thread`, the thread then waits for
    more such work."""
    global _drivers_loaded
    refuse_after_fork()
    _drivers_loaded = True
    if _thread.get_ident() in _deep:  # A finalizer, on a thread that may hold any of our locks.
        return work()
    if sys.is_finalizing():
        raise NoDeviceError("Python is shutting down, and can start no thread for the driver")
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            failures.append(error)

    if keeps_thread and not _is_exiting:
        _run_on_kept_thread(run)
    else:
        thread, running = _start(run)
        with running:
            _join(thread)
    # An interrupted caller has left its thread behind.
    for other in [each for each, lock in [*_started.items()] if not lock.locked()]:
        _join(other)
    if failures:
        raise failures.pop()
    return results[0]


def _start(work: Callable[[], None]) -> tuple[DeepThread, _thread.LockType]:
    running = _thread.allocate_lock()
    running.acquire()

    def run() -> None:
        try:
            _deep.add(_thread.get_ident())
            _platform.leave_signals_to_other_threads()
            work()
        finally:
            _deep.discard(_thread.get_ident())
            running.release()

    thread = DeepThread(run)
    thread.start(partial(_started.__setitem__, thread, running))
    return thread, running


def _run_on_kept_thread(work: Callable[[], None]) -> None:
    """Never on a busy one, whose work may wait for a lock that the caller holds."""
    try:
        jobs = _idle.pop()
    except IndexError:
        _kept.append(jobs := SimpleQueue())
        _start(partial(_serve, jobs))
    running = _thread.allocate_lock()
    running.acquire()

    def job() -> None:
        work()
        _idle.append(jobs)
        running.release()

    jobs.put(job)
    running.acquire()


def _serve(jobs: SimpleQueue[Callable[[], None] | None]) -> None:
    while job := jobs.get():
        job()
        del job  # It holds what the work has made.


def _join(thread: DeepThread) -> None:
    if_permitted(partial(_started.pop, thread, None), [thread.join])


@atexit.register
def _finish() -> None:
    """A compiler that a Ctrl-C has left running would crash in the driver's exit handlers."""
    global _is_exiting
    _is_exiting = True
    for jobs in [] if _forked else _kept:
        jobs.put(None)
    for thread, running in [] if _forked else [*_started.items()]:
        with running:
            _join(thread)
