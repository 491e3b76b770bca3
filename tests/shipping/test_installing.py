"""Installs the project outside the checkout, in each way that the README names."""

import os
import re
import sys

import pytest
from shipping.installing import CMAKE, EXAMPLE, OFFLINE, RIGHT, install
from support import ROOT, build, run, run_python

import build_tools
import emcompute as emc

pytestmark = pytest.mark.slow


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
    prefix = run([sys.executable, "-m", "emcompute", "config", "--prefix"]).stdout.strip()
    run([CMAKE, "-S", ROOT / "c_examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"])
    run([CMAKE, "--build", tmp_path])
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


def test_the_flags_name_no_folder_with_the_environments_other_libraries():
    folder = os.path.dirname(emc.library_path())
    search = {"PKG_CONFIG_PATH": f"{folder}/pkgconfig"}
    for command in (
        [sys.executable, "-m", "emcompute", "config"],
        ["pkg-config", "--libs", "EMCompute"],
    ):
        named = re.findall(r"(?:-L|-rpath,)(\S+)", run(command, env=search).stdout)
        assert [sorted(os.listdir(each)) for each in named] == [["core.so", "libEMCompute.so"]] * 2


def test_both_copies_of_the_library_can_be_in_one_process():
    run_python("""
        import ctypes, pathlib
        outer = pathlib.Path(emc.library_path())
        for path in (outer, outer.parent / "emcompute" / outer.name):
            lib = ctypes.CDLL(str(path))
            lib.emc_last_error.restype = ctypes.c_char_p
            assert lib.emc_device_flush(None) == -1 and b"NULL" in lib.emc_last_error()
    """)


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [("no-such-cc", "no C compiler 'no-such-cc'"), ("false", "false failed")],
)
def test_without_a_compiler_the_python_package_is_whole(checkout, tmp_path, compiler, reason):
    prefix = tmp_path / "env"
    install(prefix, checkout, env={"CC": compiler})
    code = "import emcompute as emc; print(emc.ones(3).sum().item()); emc.library_path()"
    done = run([prefix / "bin/python", "-c", code], cwd="/", status=1)
    assert (done.stdout, reason in done.stderr) == ("3.0\n", True)
    assert reason in run([prefix / "bin/emcompute", "bundle", tmp_path / "out"], status=1).stderr
    assert not (tmp_path / "out").exists()


def test_macos_is_told_that_it_gets_no_c_library(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(build_tools.sysconfig, "get_platform", lambda: "macosx-14.0-arm64")
    with pytest.raises(
        build_tools.CannotBuild, match="for Linux and Windows x64, and this is macosx"
    ):
        build_tools.toolchain()
