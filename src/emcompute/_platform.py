"""What depends on the operating system."""

import os
import sys
from collections.abc import Callable

_LIBRARY_PATTERN = {"darwin": "lib{}.dylib", "win32": "{}.dll"}.get(sys.platform, "lib{}.so")

#: The library that has `memcpy`; None stands for the process itself.
C_LIBRARY = "msvcrt" if sys.platform == "win32" else None

#: The stack of a thread that runs a shader compiler. On Windows, Python refuses 256 MiB or more.
DEEP_STACK_BYTES = (255 if sys.platform == "win32" else 512) << 20

#: For each package manager, the command that installs a software Vulkan driver.
_DRIVER_COMMANDS = {
    "apt-get": "apt-get install mesa-vulkan-drivers",
    "dnf": "dnf install mesa-vulkan-drivers vulkan-loader",
    "pacman": "pacman -S vulkan-swrast vulkan-icd-loader",
    "zypper": "zypper install libvulkan_lvp libvulkan1",
}
_DEVICE_FILES = ("dri", "nvidia", "nvhost", "dxg", "mali", "kgsl", "galcore", "pvr")
_DRIVER_SETTINGS = ("__EGL_VENDOR_LIBRARY_FILENAMES", "LIBGL_DRIVERS_PATH", "GALLIUM_DRIVER")


def library_name(stem: str) -> str:
    """The file name of the shared library called `stem`."""
    return _LIBRARY_PATTERN.format(stem)


def driver_advice() -> str:
    """What to install on a machine that has no adapter."""
    if sys.platform != "linux":
        return "install or update your GPU's driver"
    import shutil

    command = next((line for tool, line in _DRIVER_COMMANDS.items() if shutil.which(tool)), None)
    how = f"sudo {command}" if command else "the package is often called mesa-vulkan-drivers"
    return f"install your GPU's Vulkan driver, or Mesa's software driver ({how})"


def may_have_gpu() -> bool:
    """False only where there is clearly none: on Linux, with no driver's device file and no
    setting that names a driver."""
    if sys.platform != "linux" or any(name in os.environ for name in _DRIVER_SETTINGS):
        return True
    try:
        return any(name.startswith(_DEVICE_FILES) for name in os.listdir("/dev"))
    except OSError:
        return True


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


def import_numpy_sparingly() -> None:
    """NumPy's BLAS maps 40 MiB for each core that it may use, which `mlockall` would fill and pin.
    In such a process, this thread is limited to one core for the duration of the import."""
    if sys.platform != "linux" or "numpy" in sys.modules or not _is_memory_locked():
        return
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(cores)])
        import numpy  # noqa: F401
    finally:
        os.sched_setaffinity(0, cores)


def _is_memory_locked() -> bool:
    """Whether most of the process's memory is locked, and not just a few buffers."""
    try:
        with open("/proc/self/status", "rb") as status:
            rows = {line.split()[0]: line.split()[1:] for line in status}
        return 2 * int(rows[b"VmLck:"][0]) > int(rows[b"VmRSS:"][0])
    except (OSError, LookupError):
        return False


def after_fork(in_child: Callable[[], None]) -> None:
    """Have every forked child call `in_child`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
