import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from shipping.installing import CMAKE, EXAMPLE, RIGHT
from support import C_SUITES, ROOT, build, c_cases, run

import emcompute as emc
from emcompute.cli import main
from emcompute.shipping import bundle as bundling
from emcompute.shipping import modules

pytestmark = pytest.mark.slow

PRIVATE = [str(ROOT), sys.prefix, sys.base_prefix]


@pytest.mark.parametrize("suite", C_SUITES)
def test_the_c_suites_pass_against_a_bundle(bundle, suite, tmp_path):
    program = build(tmp_path / "suite", *C_SUITES[suite], prefix=bundle)
    for case in c_cases(C_SUITES[suite][0]):
        assert run([program, case], clean=True, cwd=tmp_path).stdout.endswith("passed\n")


def test_what_a_bundle_holds(bundle):
    files = [path for path in bundle.rglob("*") if not path.is_dir()]
    assert sum(path.stat().st_size for path in files) <= 80e6
    assert not any(path.is_symlink() for path in files)
    for path in files:
        if re.search(r"\.so[.\d]*$", path.name):
            assert not re.search(r"R(UN)?PATH.*[\[:]/", run(["readelf", "-d", path]).stdout), path
        else:
            assert not any(
                place.encode() + b"/" in path.read_bytes() for place in PRIVATE if place != "/usr"
            )
    licences = bundle / "share/licenses/EMCompute"
    assert {"python", "numpy", "cffi", "wgpu", "emcompute"} <= set(os.listdir(licences))
    assert "not found" not in (licences / "README.txt").read_text()


def test_modules_that_only_rare_calls_import_are_found():
    names = {module.name for module in modules.needed()}
    rare = {"difflib", "json.encoder", "logging", "numpy.ma.core", "emcompute.webgpu.naga_reports"}
    assert rare <= names
    assert not names & {"_hashlib", "_ssl", "_ctypes", "numpy.f2py", "unittest", "tqdm"}


def install_example(prefix, folder):
    run(
        [
            CMAKE,
            "-S",
            ROOT / "c_examples/shipped",
            "-B",
            folder / "build",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        ]
    )
    run([CMAKE, "--build", folder / "build"])
    run([CMAKE, "--install", folder / "build", "--prefix", folder / "package"])
    shutil.rmtree(folder / "build")
    return (folder / "package").rename(folder / "my application")


@pytest.mark.parametrize("source", ["environment", "bundle"])
def test_an_installed_application_needs_no_other_python(source, bundle, tmp_path):
    prefix = bundle if source == "bundle" else Path(emc.library_path()).parent.parent
    package = install_example(prefix, tmp_path)
    program = package / "bin/statistics"
    assert re.findall(r"PATH.*\[(.*)\]", run(["readelf", "-d", program]).stdout) == [
        "$ORIGIN/../lib"
    ]
    before = sorted(package.rglob("*"))
    blind = tmp_path / "blind.so"
    run(["cc", "-shared", "-fPIC", Path(__file__).with_name("blind.c"), "-o", blind, "-ldl"])
    env = {
        "LD_PRELOAD": str(blind),
        "VISIBLE": str(package),
        "LD_DEBUG": "files",
        "PYTHONHOME": "/no",
    }
    done = run([program], clean=True, cwd="/", env=env)
    assert done.stdout.startswith("77031 takes 350 steps")
    loaded = re.findall(r"calling init: (.*(?:python|EMCompute|wgpu).*)", done.stderr)
    assert {path.startswith(str(package)) for path in loaded} == {True}
    assert sorted(package.rglob("*")) == before
    # The same trap does catch a program that uses the environment.
    assert (
        "outside" in run([build(tmp_path / "add", EXAMPLE)], clean=True, env=env, status=99).stderr
    )


def test_pkg_config_in_a_bundle(bundle, tmp_path):
    (tmp_path / "link").symlink_to(bundle)
    search = {"PKG_CONFIG_PATH": str(tmp_path / "link/lib/pkgconfig")}
    flags = run(["pkg-config", "--cflags", "--libs", "EMCompute"], env=search).stdout.split()
    run(["cc", EXAMPLE, "-o", tmp_path / "add", *flags])
    assert run([tmp_path / "add"], clean=True).stdout == RIGHT


def test_a_python_without_the_package_can_load_a_bundle(bundle):
    code = f"import ctypes; print(ctypes.CDLL('{bundle}/lib/libEMCompute.so').emc_array_free(1))"
    assert run([sys.executable, "-I", "-S", "-c", code]).stdout == "-1\n"


def test_a_bundle_with_files_missing_says_which(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy", copy_function=os.link)
    program, runtime = build(tmp_path / "add", EXAMPLE, prefix=copy), copy / "lib/emcompute"
    patterns = [
        "manifest",
        "core.so",
        "python",
        "**/libpython*",
        "**/encodings/utf_8.pyc",
        "**/difflib.pyc",
    ]
    for part in [*(next(runtime.glob(pattern)) for pattern in patterns), runtime]:
        part.rename(tmp_path / "away")
        stderr = run([program], clean=True, status=1).stderr
        assert (str(part) in stderr or "no " in stderr, stderr.count("\n")) == (True, 1)
        assert "broken installation" in stderr
        if part.name == "manifest":
            part.write_text((tmp_path / "away").read_text()[:1000].rpartition("\n")[0])
            assert "is damaged" in run([program], clean=True, status=1).stderr
        (tmp_path / "away").replace(part)
    assert run([program], clean=True).stdout == RIGHT


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "mine").write_text("kept")
    for target in (tmp_path, tmp_path / "mine", tmp_path / "new/.."):
        assert main(["bundle", str(target)]) == 1
        assert "is not an empty folder" in capsys.readouterr().err
    assert main(["bundle", str(tmp_path / "mine/below")]) == 1
    assert "cannot make a bundle" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine", "kept")]


def test_a_failure_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "PACKAGES", (*modules.PACKAGES, "absent"))
    monkeypatch.setattr(modules, "_WHOLE", ("absent",))
    for target in (tmp_path, tmp_path / "new/folder"):
        with pytest.raises(emc.EMComputeError, match="absent is missing"):
            bundling.bundle(target)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(emc.EMComputeError, match="cannot be bundled, as .* has no libpython"):
        bundling.bundle(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_program_that_links_through_a_library_of_its_own(bundle, tmp_path):
    (tmp_path / "empty.c").write_text("int unused;")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(Indirect C)
        find_package(EMCompute REQUIRED)
        add_library(own STATIC "{EXAMPLE}")
        target_link_libraries(own PRIVATE EMCompute::EMCompute)
        add_executable(app empty.c)
        target_link_libraries(app own)
        install(TARGETS app)
        emcompute_install_runtime(DESTINATION "private files")
    """)
    run(
        [CMAKE, "-B", "build[2]", f"-DCMAKE_PREFIX_PATH={bundle}", "-DCMAKE_INSTALL_PREFIX=/"],
        cwd=tmp_path,
    )
    run([CMAKE, "--build", "build[2]"], cwd=tmp_path)
    run([CMAKE, "--install", "build[2]"], cwd=tmp_path, env={"DESTDIR": str(tmp_path / "staged")})
    assert run([tmp_path / "staged/bin/app"], clean=True).stdout == RIGHT


@pytest.fixture
def blas_user(tmp_path):
    """A program that needs one library under two names, as conda's NumPy does."""
    (tmp_path / "blas.c").write_text("int answer(void) { return 42; }")
    (tmp_path / "main.c").write_text("int answer(void); int main(void) { return answer(); }")
    run(["cc", "-shared", "-fPIC", "blas.c", "-o", "libvendor.so"], cwd=tmp_path)
    links = ["-l:libblas.so.3", "-l:liblapack.so.3"]
    for link in links:
        (tmp_path / link[3:]).symlink_to("libvendor.so")
    run(["cc", "main.c", "-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", *links], cwd=tmp_path)
    return tmp_path / "a.out"


def test_a_library_with_several_names_is_copied_once(blas_user, tmp_path, monkeypatch):
    (tmp_path / "conda-meta").mkdir()
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    runtime = bundling._Runtime(tmp_path / "runtime")
    runtime.add_binary(blas_user, "python/lib/program")
    assert len(runtime.files) == 2
    run([tmp_path / "runtime/python/lib/program"], status=42)


def test_a_blas_that_loads_its_own_parts_is_refused(blas_user, tmp_path):
    (tmp_path / "libvendor.so").rename(tmp_path / "libmkl_rt.so.2")
    (tmp_path / "libvendor.so").symlink_to("libmkl_rt.so.2")
    with pytest.raises(emc.EMComputeError, match="libmkl_rt.* install NumPy with pip"):
        bundling._Runtime(tmp_path / "runtime").add_binary(blas_user, "program")
