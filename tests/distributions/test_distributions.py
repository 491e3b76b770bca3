"""Installs each file that `make dist` has built, with what it needs, away from the checkout."""

import sys
import venv

import pytest
from shipping.installing import EXAMPLE, RIGHT
from support import ROOT, run
from windows import wine

SUM = "import emcompute as emc; print(emc.arange(5).sum().item())"


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*manylinux*.whl"])
def test_on_linux(pattern, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python, command = (tmp_path / "env/bin" / name for name in ("python", "emcompute"))
    run([sys.executable, "-m", "pip", "--python", python, "install", built(pattern)])
    assert run([python, "-c", SUM], cwd="/").stdout == "10\n"
    run(["cc", EXAMPLE, "-o", tmp_path / "add", *run([command, "config"]).stdout.split()])
    assert run([tmp_path / "add"], clean=True).stdout == RIGHT


def test_auditwheel_accepts_the_linux_wheel():
    report = run([sys.executable, "-m", "auditwheel", "show", built("*manylinux*.whl")]).stdout
    assert 'platform tag: "manylinux_' in " ".join(report.split())


@pytest.fixture(scope="module")
def running_wine():
    wine.keep_running()
    yield
    wine.stop()


def test_the_windows_wheel(running_wine, tmp_path):
    prefix = wine.install(tmp_path / "env", built("*win_amd64.whl"))
    assert wine.wine(prefix / "Scripts/python.exe", "-c", SUM).stdout == "10\n"
    program = wine.build(tmp_path / "add.exe", EXAMPLE, prefix=prefix)
    assert wine.wine(program, env={"WINEPATH": f"Z:{prefix}/bin"}).stdout == RIGHT


def test_the_sdist_on_a_windows_without_a_compiler(running_wine, tmp_path):
    python = wine.install(tmp_path / "env", built("*.tar.gz")) / "Scripts/python.exe"
    done = wine.wine(python, "-c", f"{SUM}; emc.library_path()", status=1)
    assert (done.stdout, "there is no C compiler" in done.stderr) == ("10\n", True)
