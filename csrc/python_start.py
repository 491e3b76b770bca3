"""Sets up a Python that the core has started. It runs before any package can be imported."""

import gc
import sys

_thresholds = gc.get_threshold()
_switch_interval = sys.getswitchinterval()
_hidden = {"@FOREIGN_MODULES@"} - set(sys.builtin_module_names)


def prepare(is_bundled):
    # A second copy of a library that the host has, such as OpenSSL, can crash it.
    sys.modules.update(dict.fromkeys(_hidden))
    # A full collection stops a frame for 10 to 20 ms. Younger ones go on, and so does the one that
    # the pool asks for before it runs out of memory.
    gc.set_threshold(*_thresholds[:2], 10_000)
    # A call waits this long for the GIL while another thread runs Python, for example to compile.
    sys.setswitchinterval(0.0001)
    if is_bundled:
        sys.dont_write_bytecode = sys.frozen = True
    else:
        import site

        site.main()


def add_packages(folder):
    """For any Python, the host's too, unless it has the package already."""
    try:
        import emcompute  # noqa: F401
    except ImportError:
        if "site" in sys.modules:  # It also follows an editable installation's link.
            sys.modules["site"].addsitedir(folder)
        else:
            sys.path.append(folder)


def finish_calls_at_exit(stop_calls):
    import atexit
    import os
    import time

    process = os.getpid()  # A forked child has none of the threads whose calls are counted.

    @atexit.register
    def finish_calls():
        deadline = time.monotonic() + 10
        while os.getpid() == process and stop_calls() and time.monotonic() < deadline:
            time.sleep(0.001)


def hand_over():
    """The host has asked for a Python of its own, and gets this one. Returns the search path."""
    for name in _hidden:
        sys.modules.pop(name, None)
    gc.set_threshold(*_thresholds)
    sys.setswitchinterval(_switch_interval)
    return sys.path[:]


def finish_start(earlier, takes_signals):
    """Do what the host's configuration passes over, when it is applied this late."""
    import os
    import signal

    wanted = "" if sys.flags.ignore_environment else os.environ.get("PYTHONPATH", "")
    sys.path[:0] = [folder for folder in wanted.split(os.pathsep) if folder]
    sys.path += [folder for folder in earlier if folder not in sys.path]
    if takes_signals:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
