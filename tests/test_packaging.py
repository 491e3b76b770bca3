"""Installs the project outside the checkout, in each way that the README names."""

import os
import shutil
import site
import sys
import sysconfig
import venv

import pytest
from support import ROOT, build, run

import emcompute as emc

EXAMPLE = ROOT / "c_examples/vector_add.c"
RIGHT = "1000 of 1000 sums are right; the last is 2997\n"
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout") / "emcompute"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "_binding.py"))
    run(["git", "init", "-q"], cwd=folder)
    run(["git", "add", "."], cwd=folder)
    run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm."], cwd=folder
    )
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", folder, checkout])
    return next(folder.glob("*.whl"))


def install(prefix, *what):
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
    run([prefix / "bin/python", "-m", "pip", "install", *OFFLINE, *what])
    return packages


@pytest.mark.parametrize("way", ["folder", "wheel", "editable", "git"])
def test_each_way_of_installing_gives_a_working_c_library(way, checkout, wheel, tmp_path):
    what = {
        "folder": [checkout],
        "wheel": [wheel],
        "editable": ["-e", checkout],
        "git": [f"git+file://{checkout}"],
    }
    prefix = tmp_path / "env"
    install(prefix, *what[way])
    code = "import emcompute.webgpu._binding as b, emcompute; print(emcompute.library_path())"
    found = run([prefix / "bin/python", "-c", code], cwd="/").stdout
    assert found == f"{prefix}/lib/libEMCompute.so\n"
    flags = run([prefix / "bin/emcompute", "config", "--cflags", "--libs"]).stdout.split()
    run(["cc", EXAMPLE, "-o", tmp_path / "add", *flags])
    assert run([tmp_path / "add"], clean=True, cwd="/").stdout == RIGHT


def test_a_prefix_with_no_python_of_its_own(wheel, tmp_path):
    """The layout of `pip install --user`."""
    prefix = tmp_path / "a user's prefix é"
    options = ["--ignore-installed", "--prefix", prefix]
    run([sys.executable, "-m", "pip", "install", *OFFLINE, *options, wheel])
    program = build(tmp_path / "add", EXAMPLE, prefix=prefix)
    assert run([program], clean=True, cwd="/").stdout == RIGHT


def test_links_into_an_installers_cache_and_from_elsewhere(wheel, tmp_path):
    prefix, cache, elsewhere = (tmp_path / name for name in ("env", "cache", "elsewhere"))
    install(prefix, wheel)
    cache.mkdir()
    (elsewhere / "lib").mkdir(parents=True)
    for name in ("include", "lib/libEMCompute.so", "lib/emcompute"):
        (elsewhere / name).symlink_to(os.path.relpath(prefix / name, (elsewhere / name).parent))
    programs = [build(place / "add", EXAMPLE, prefix=place) for place in (prefix, elsewhere)]
    assert run([programs[1]], clean=True).stdout == RIGHT
    for path in (prefix / "lib/libEMCompute.so", prefix / "lib/emcompute/core.so"):
        path.symlink_to(path.rename(cache / path.name))
    for program in programs:
        assert run([program], clean=True).stdout == RIGHT


def test_pkg_config(tmp_path):
    folder = os.path.join(os.path.dirname(emc.library_path()), "pkgconfig")
    flags = run(["pkg-config", "--cflags", "--libs", "EMCompute"], env={"PKG_CONFIG_PATH": folder})
    run(["cc", EXAMPLE, "-o", tmp_path / "add", *flags.stdout.split()])
    assert run([tmp_path / "add"], clean=True).stdout == RIGHT


def test_cmake(tmp_path):
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"
    prefix = run([sys.executable, "-m", "emcompute", "config", "--prefix"]).stdout.strip()
    run([cmake, "-S", ROOT / "c_examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"])
    run([cmake, "--build", tmp_path])
    assert run([tmp_path / "vector_add"], clean=True).stdout == RIGHT
    assert "angular momentum" in run([tmp_path / "nbody", 10, 2], clean=True).stdout


def test_a_broken_installation_is_an_error_that_says_so(wheel, tmp_path):
    prefix = tmp_path / "env"
    packages = install(prefix, wheel)
    program = build(tmp_path / "add", EXAMPLE, prefix=prefix)
    for part, message in [
        (packages / "emcompute", "No module named 'emcompute'"),
        (prefix / "borrowed/wgpu", "the wgpu package is missing"),
        (packages / "borrowed.pth", "the cffi package"),
        (prefix / "lib/emcompute", "cannot load the core"),
        (prefix / "bin", "has no python3"),
    ]:
        part.rename(tmp_path / "away")
        stderr = run([program], clean=True, status=1).stderr
        (tmp_path / "away").rename(part)
        assert stderr.startswith("EMCompute: set_kernel_default_config: broken installation: ")
        assert message in stderr
        assert stderr.count("\n") == 1
