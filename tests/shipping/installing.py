"""Helpers for installing, and for running what was installed."""

import os
import shutil
import site
import sys
import sysconfig
import venv

from support import ROOT, run

EXAMPLE = ROOT / "c_examples/vector_add.c"
RIGHT = "1000 of 1000 sums are right; the last is 2997\n"
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
CMAKE = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"


def install(prefix, *what, env=None):
    """A new environment that borrows this one's other packages, so that it needs no network."""
    venv.create(prefix, symlinks=True)
    packages = next(prefix.glob("lib/python*/site-packages"))
    borrowed = prefix / "borrowed"
    borrowed.mkdir()
    for folder in filter(os.path.isdir, {*site.getsitepackages(), *sys.path}):
        for entry in os.scandir(folder) if folder.endswith("-packages") else ():
            if "emcompute" not in entry.name.lower() and not (borrowed / entry.name).exists():
                (borrowed / entry.name).symlink_to(entry.path)
    (packages / "borrowed.pth").write_text(str(borrowed))
    run([prefix / "bin/python", "-m", "pip", "install", *OFFLINE, *what], env=env)
    return packages
