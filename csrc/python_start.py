"""Sets up a Python that the core has started. It runs before any package can be imported."""

import gc
import sys

_thresholds = gc.get_threshold()
_hidden = {"@FOREIGN_MODULES@"} - set(sys.builtin_module_names)


def prepare(is_bundle, packages):
    # A second copy of a library that the host has, such as OpenSSL, can crash it.
    sys.modules.update(dict.fromkeys(_hidden))
    # A full collection stops a frame for 10 to 20 ms. Younger ones go on, and so does the one that
    # the pool asks for before it runs out of memory.
    gc.set_threshold(*_thresholds[:2], 10_000)
    if is_bundle:
        sys.dont_write_bytecode = True
        add_packages(packages)
        return
    import site

    site.main()
    if packages:
        site.addsitedir(packages)


def add_packages(folder):
    sys.path += [folder] if folder not in sys.path else []


def hand_over():
    """The host has asked for a Python of its own, and gets this one. Returns the search path."""
    for name in _hidden:
        sys.modules.pop(name, None)
    gc.set_threshold(*_thresholds)
    return sys.path[:]


def keep_paths(earlier):
    """After the host's configuration has been applied, which passes over PYTHONPATH this late."""
    import os

    wanted = "" if sys.flags.ignore_environment else os.environ.get("PYTHONPATH", "")
    sys.path[:0] = [folder for folder in wanted.split(os.pathsep) if folder]
    sys.path += [folder for folder in earlier if folder not in sys.path]
