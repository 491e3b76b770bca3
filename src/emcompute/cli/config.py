"""Print the flags that build a C or C++ program against this installation."""

import argparse
import os
import shlex
import sys

from .._install import prefix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="the compiler's flags")
    parser.add_argument("--libs", action="store_true", help="the linker's flags, with the rpath")
    parser.add_argument("--prefix", action="store_true", help="the folder, for CMAKE_PREFIX_PATH")


def run(options: argparse.Namespace) -> int:
    root = prefix()
    if options.prefix:
        print(root)
    both = not (options.cflags or options.libs or options.prefix)
    flags = []
    if options.cflags or both:
        flags.append(f"-I{os.path.join(root, 'include')}")
    if options.libs or both:
        folder = os.path.join(root, "lib", "emcompute")  # It holds only our own libraries.
        rpath = [] if sys.platform == "win32" else [f"-Wl,-rpath,{folder}"]
        flags += [f"-L{folder}", *rpath, "-lEMCompute"]
    if sys.platform == "win32":  # The shells there differ over backslashes and single quotes.
        flags = [flag.replace("\\", "/") for flag in flags]
    if flags:  # `$(...)` does not remove quotes, so quote only the flags that contain spaces.
        print(*(_quoted(flag) if len(flag.split()) > 1 else flag for flag in flags))
    return 0


def _quoted(flag: str) -> str:
    return f'"{flag}"' if sys.platform == "win32" else shlex.quote(flag)
