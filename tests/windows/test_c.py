import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import PureWindowsPath

import numpy as np
import pytest
from exporting.players import in_c
from shipping.installing import CMAKE, EXAMPLE, RIGHT
from support import C_SUITES, ROOT, WARNINGS, c_cases, run
from windows.wine import build, wine


@pytest.mark.parametrize("suite", C_SUITES)
@pytest.mark.parametrize("source", ["environment", "bundle"])
def test_the_c_suites(request, source, suite, tmp_path):
    prefix = request.getfixturevalue(source)
    program = build(tmp_path / "suite.exe", *C_SUITES[suite], prefix=prefix)

    def check(case):
        (folder := tmp_path / case).mkdir()
        # Wine kills a process that takes half a second to go after it has exited, as one can on a
        # busy machine. cmd goes quickly, and passes on the status.
        command = "cmd", "/c", PureWindowsPath(f"Z:{program}"), case
        printed = wine(*command, env={"WINEPATH": f"Z:{prefix}/bin"}, cwd=folder).stdout
        assert printed == "before\nkernel 0\n" * (case == "printing") + "passed\n"

    # A short program spends half of its time waiting for Wine.
    with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
        assert list(pool.map(check, c_cases(C_SUITES[suite][0], on_windows=True)))


def test_an_export(environment, tmp_path):
    """It is made by the Windows Python, and so has the DLL."""
    code = "import emcompute as e, sys; w = e.arange(4.0); "
    code += "e.export(lambda x: x[::-1] * w, {'x': w}, sys.argv[1], name='work')"
    wine(environment / "Scripts/python.exe", "-c", code, "export", cwd=tmp_path)
    x, folder = np.float32([4, 3, 2, 1]), tmp_path / "export"

    def launch(command):
        return wine(*command, env={"WINEPATH": f"Z:{folder}"})

    ((found,),) = in_c(folder, [{"x": x}], [x], launch, compiler="x86_64-w64-mingw32-gcc")
    assert found.tolist() == [0, 2, 6, 12]


def test_two_bundles_in_one_process(bundle, tmp_path):
    program = build(tmp_path / "host.exe", ROOT / "tests/shipping/plugins.c", prefix=bundle)
    copies = [shutil.copytree(bundle, tmp_path / name) for name in ("one", "other")]
    libraries = [f"Z:{copy}/bin/EMCompute.dll".replace("/", "\\") for copy in copies]
    assert wine(program, *libraries).stdout == "0 -1 the emc_device is NULL\n" * 2


def test_an_application_that_cmake_installs(bundle, tmp_path):
    options = ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++"]
    options += [f"-DCMAKE_PREFIX_PATH={bundle}", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    run([CMAKE, "-S", ROOT / "c_examples/shipped", "-B", tmp_path / "build", *options])
    run([CMAKE, "--build", tmp_path / "build"])
    run([CMAKE, "--install", tmp_path / "build", "--prefix", tmp_path / "package"])
    program = (tmp_path / "package").rename(tmp_path / "my application") / "bin/statistics.exe"
    done = wine(program, env={"WINEDEBUG": "-all,+loaddll"})
    assert done.stdout.startswith("77031 takes 350 steps")
    loaded = [line for line in done.stderr.splitlines() if "Loaded" in line]
    assert all("my application" in line or "C:\\\\windows" in line for line in loaded)
    assert any("python3" in line for line in loaded)
    assert sum(path.stat().st_size for path in bundle.rglob("*")) <= 80e6
    next(program.parent.rglob("difflib.pyc")).unlink()
    assert "the bundle lacks" in wine(program, status=1).stderr


def test_a_dll_that_was_copied_out_of_its_environment(environment, tmp_path):
    program = build(tmp_path / "add.exe", EXAMPLE, prefix=environment)
    assert wine(program, env={"WINEPATH": f"Z:{environment}/bin"}).stdout == RIGHT
    shutil.copy(environment / "bin/EMCompute.dll", tmp_path)
    assert "keep the folder `emcompute` beside" in wine(program, status=1).stderr


@pytest.mark.parametrize("header", ["EMCompute.h", "EMCompute.hpp"])
def test_the_headers_need_nothing_that_msvc_lacks(header):
    """MSVC itself is not here: this is ISO C and C++ after windows.h, with MSVC's macros."""
    language = ["-xc++", "-std=c++17"] if header.endswith("pp") else ["-xc", "-std=c99"]
    standard = "#include <bits/stdc++.h>\n" * header.endswith("pp")
    code = f"""{standard}#include <stdbool.h>
        #include <stdint.h>
        #include <windows.h>
        #undef min
        #undef max
        #define min(a, b) a
        #define max(a, b) a
        #undef __GNUC__
        #pragma GCC poison __attribute__ __typeof__ __restrict__ __int128 __extension__ ssize_t
        #include "{header}"
    """
    options = [*language, *WARNINGS, "-Wvla", "-fsyntax-only", f"-I{ROOT}/include", "-"]
    run(["x86_64-w64-mingw32-g++", *options], input=code)
