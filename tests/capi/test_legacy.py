import re
from pathlib import Path

import numpy as np
import pytest
from support import ADD, NO_DRIVERS, ROOT, WARNINGS, build, c_cases, run, run_python

import build_ffi
import emcompute as emc
from emcompute import compat

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "legacy", HERE / "legacy.c")


@pytest.mark.parametrize("case", c_cases(HERE / "legacy.c"))
def test_from_c(program, backend, case):
    done = run([program, case], env={"EMCOMPUTE_BACKEND": backend}, clean=True, cwd="/")
    expected = "direct buffered passed\n" if case == "the_host_is_left_alone" else "passed\n"
    assert done.stdout == expected


def test_each_failure_prints_one_line_unless_silenced(program):
    def lines(**env):
        stderr = run([program, "bad_setup"], env=env, clean=True).stderr
        return [line for line in stderr.splitlines() if not line.startswith("error: XDG")]

    printed = [line for line in lines() if "software adapter" not in line]
    assert len(printed) == 15
    assert all(re.match(r"EMCompute: \w+: ", line) for line in printed)
    assert lines(EMCOMPUTE_LOG="off") == []


def test_no_adapter_from_c(tmp_path):
    program = build(tmp_path / "add", ROOT / "c_examples/vector_add.c")
    failed = run([program], env=NO_DRIVERS, clean=True, status=1)
    assert "no GPU adapter was found; install" in failed.stderr


def test_an_old_cpp_program(tmp_path):
    run([build(tmp_path / "old", HERE / "old_program.cpp", flags=["-std=c++11"])])


def test_the_short_names_can_be_hidden():
    code = '#include "EMCompute.h"\nint all = EMC_BACKEND_ALL, none = EMC_POWER_NONE;'
    command = ["cc", "-std=c99", *WARNINGS, "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    run([*command, "-DEMC_NO_SHORT_NAMES"], input=code)
    assert "redeclared" in run(command, input=code, status=1).stderr


def test_the_committed_header_is_current():
    assert (ROOT / "include/EMCompute.h").read_text() == build_ffi.header(), "run build_ffi.py"


def test_the_library_exports_only_what_the_header_declares():
    symbols = run(["nm", "-D", "--defined-only", "-j", emc.library_path()]).stdout.split()
    declared = re.findall(
        r"^(?!static|inline|template)\w.*?(\w+)\(", build_ffi.header(), re.MULTILINE
    )
    # Through this one, copies of the library in one process find each other.
    assert set(symbols) == {*declared, "emc_start_of_process"}
    assert "python" not in run(["readelf", "-d", emc.library_path()]).stdout


def test_pythons_enums_are_the_headers():
    text = (ROOT / "include/EMCompute.h").read_text()
    enums = re.findall(r"enum class (\w+) \{(.*?)\}", text, re.DOTALL)
    assert len(enums) == 5
    for name, body in enums:
        values = {member.name: str(member.value) for member in getattr(compat, name)}
        assert values == dict(re.findall(r"(\w+) = (\d+)", body))


def test_compat_takes_buffers_and_raises():
    compat.free_compute_cache()
    kernel = compat.CKernel(x=1)
    device = compat.set_kernel_default_config(kernel)
    kernel.kernel_code_index = compat.register_computing_kernel_code(device, ADD, "main")
    a, total = np.float32([1, 2, 3]), np.zeros(3, np.float32)

    def compute(*buffers, length=None):
        binders = [compat.DataBinder(i, data, length) for i, data in enumerate(buffers)]
        return compat.compute(kernel, [compat.GroupOfBinders(0, binders)])

    assert compute(a, a.tobytes(), total, length=8) == 0
    assert total.tolist() == [2, 4, 0]
    for buffers, message in [((a, a, bytes(12)), "read-only"), ((a, a[::2], total), "contiguous")]:
        with pytest.raises(emc.ArgumentError, match=message):
            compute(*buffers)
    with pytest.raises(emc.ArgumentError, match="Python objects"):
        compute(a, a, np.empty(3, object))
    with pytest.raises(emc.ArgumentError, match="data_len is 16"):
        compute(a, a, total, length=16)
    devices = compat.get_computing_gpu_infos(compat.GPUComputingBackend.all)
    assert [info.name for info in devices.infos] == [info.name for info in emc.adapters()]


@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"])
def test_ctypes_shares_the_interpreters_tables(loader):
    run_python(f"""
        import ctypes, signal
        from concurrent.futures import ThreadPoolExecutor
        from emcompute import compat
        handler = signal.getsignal(signal.SIGINT)
        lib = ctypes.{loader}(emc.library_path())
        def first_call(_):
            return lib.set_kernel_default_config((ctypes.c_uint64 * 4)())
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(first_call, range(4))) == [0, 1, 2, 3]
        assert compat.register_computing_kernel_code(3, ADD, "main") == 0
        assert compat.set_kernel_default_config(compat.CKernel()) == 4
        assert signal.getsignal(signal.SIGINT) is handler
    """)
