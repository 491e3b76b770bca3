import shutil
import sys

import pytest
from shipping.installing import OFFLINE
from support import ROOT, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout") / "emcompute"
    shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "dist", "_binding.py")
    )
    run(["git", "init", "-q"], cwd=folder)
    run(["git", "add", "."], cwd=folder)
    run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm."], cwd=folder
    )
    return folder


@pytest.fixture(scope="session")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", folder, checkout])
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """One that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("bundle")
    run([sys.executable, "-m", "emcompute", "bundle", folder / "first"])
    return (folder / "first").rename(folder / "moved é")
