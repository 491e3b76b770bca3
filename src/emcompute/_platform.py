"""All Python code that depends on the operating system. Only Linux has been run."""

import contextlib
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator

if sys.platform == "darwin":
    _LIBRARY_PATTERN = "lib{}.dylib"
elif sys.platform == "win32":
    _LIBRARY_PATTERN = "{}.dll"
else:
    _LIBRARY_PATTERN = "lib{}.so"

#: The library that has `memcpy`; None stands for the process itself.
C_LIBRARY = "msvcrt" if sys.platform == "win32" else None

#: For each package manager, the command that installs a software Vulkan driver.
_DRIVER_COMMANDS = {
    "apt-get": "apt-get install mesa-vulkan-drivers",
    "dnf": "dnf install mesa-vulkan-drivers vulkan-loader",
    "pacman": "pacman -S vulkan-swrast vulkan-icd-loader",
    "zypper": "zypper install libvulkan_lvp libvulkan1",
}


def library_name(stem: str) -> str:
    """The file name of the shared library called `stem`."""
    return _LIBRARY_PATTERN.format(stem)


def driver_advice() -> str:
    """What to install on a machine that has no adapter."""
    import shutil

    command = next((line for tool, line in _DRIVER_COMMANDS.items() if shutil.which(tool)), None)
    how = f"sudo {command}" if command else "the package is often called mesa-vulkan-drivers"
    return f"install your GPU's Vulkan driver, or Mesa's software driver ({how})"


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def leave_signals_to_other_threads() -> None:
    """Block asynchronous signals on this thread, and on the driver threads that it starts."""
    import signal

    if hasattr(signal, "pthread_sigmask"):
        faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)


def wait_until_gone(thread_id: int | None) -> None:
    """`Thread.join` returns before the drivers' thread-local destructors have run. If the process
    exits meanwhile, they and the drivers' exit handlers free the same memory."""
    deadline = time.monotonic() + 1
    while os.path.exists(f"/proc/self/task/{thread_id}") and time.monotonic() < deadline:
        time.sleep(0.00005)


def after_fork(in_child: Callable[[], None]) -> None:
    """Have every forked child call `in_child`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


@contextlib.contextmanager
def redirected_lookup(library: str, symbol: bytes, wrap: Callable[[int], int]) -> Iterator[None]:
    """While this is open, `library` gets `wrap(address)` when it looks `symbol` up with dlsym.

    Only that library's own pointer to dlsym is changed, and it is put back. Where the pointer
    cannot be found, nothing happens.
    """
    if sys.platform != "linux":
        yield
        return
    import ctypes

    pointer = ctypes.c_void_p
    process = ctypes.CDLL(None)
    signature = ctypes.CFUNCTYPE(pointer, pointer, ctypes.c_char_p)
    original = ctypes.cast(process.dlsym, pointer).value or 0
    dlsym = signature(original)

    def look_up(handle: int, name: bytes) -> int | None:
        address: int | None = dlsym(handle, name)
        return wrap(address) if address and name == symbol else address

    def store(slot: int, value: int | None) -> None:
        page = pointer(slot - slot % mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE)
        if process.mprotect(*page, mmap.PROT_READ | mmap.PROT_WRITE) == 0:
            pointer.from_address(slot).value = value
            process.mprotect(*page, mmap.PROT_READ)

    slots = []
    for start, end in _read_only_segments(library):
        at = ctypes.string_at(start, end - start).find(bytes(pointer(original)))
        if at >= 0 and at % ctypes.sizeof(pointer) == 0:
            slots.append(start + at)
    replacement = signature(look_up)
    _callbacks.append(replacement)
    try:
        for slot in slots:
            store(slot, ctypes.cast(replacement, pointer).value)
        yield
    finally:
        for slot in slots:
            store(slot, original)


_callbacks: list[object] = []  # Another thread may still be inside one.


def _read_only_segments(library: str) -> list[tuple[int, int]]:
    path = os.fsencode(os.path.realpath(library))
    try:
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    except OSError:
        return []
    spans = [row[0].split(b"-") for row in rows if row[1] == b"r--p" and row[5:] == [path]]
    return [(int(start, 16), int(end, 16)) for start, end in spans]
