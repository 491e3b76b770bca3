import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT
from windows.wine import wine

#: Some tests of each layer.
PARTS = [
    "compiler/wgsl/test_interface.py compiler/wgsl/test_preprocessor.py compiler/ir",
    "runtime/test_device.py runtime/test_queue.py runtime/test_capture.py runtime/test_faults.py",
    "kernels",
    "plans/test_plans.py ops/test_manipulation.py arrays/test_array.py",
    "nn/test_layers.py test_batches.py",
    "cli",
]


@pytest.fixture(scope="module")
def runs(environment):
    """The parts and OpenGL's self-test run side by side."""
    selftest = [environment / "Scripts/emcompute.exe", "selftest", "--backend", "opengl"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {"opengl": pool.submit(wine, *selftest)}
        yield started | {part: pool.submit(run_part, environment, part) for part in PARTS}


def run_part(environment, part):
    options = ["-q", "-p", "no:cacheprovider", "-m", "not alone and not posix", "-k", "not opengl"]
    files = [f"tests/{name}" for name in part.split()]
    python, env = environment / "Scripts/python.exe", {"PYTHONDONTWRITEBYTECODE": "1"}
    return wine(python, "-m", "pytest", *options, *files, cwd=ROOT, env=env).stdout


@pytest.mark.parametrize("part", PARTS)
def test_under_wine(runs, part):
    assert " passed" in runs[part].result()


def test_opengl(runs):
    assert ", 0 failed" in runs["opengl"].result().stdout


def test_a_dx12_that_compiles_nothing_is_passed_over(environment):
    code = """if True:
        import emcompute as emc, pytest
        assert emc.adapters("dx12") and emc.default_device().info.backend == "vulkan"
        with pytest.raises(emc.NoDeviceError, match="cannot compile"):
            emc.Device(backend="dx12")
    """
    wine(environment / "Scripts/python.exe", "-c", code)


def test_ctypes(environment):
    code = """if True:
        import ctypes, emcompute as emc
        lib, device = ctypes.CDLL(emc.library_path()), ctypes.c_void_p()
        assert lib.emc_device_default(ctypes.byref(device)) == lib.emc_device_close(device) == 0
        assert lib.emc_device_free(device) == 0 and lib.emc_device_flush(device) == -1
    """
    wine(environment / "Scripts/python.exe", "-c", code)
