"""Programs that have a Python, or other libraries, of their own."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, build, c_cases, run, run_python

import emcompute as emc

HOST = Path(__file__).with_name("python_host.c")


@pytest.fixture(scope="module", params=["environment", "bundle"])
def host(request, tmp_path_factory):
    """One binds Python's functions lazily, and the other at once, in read-only memory."""
    prefix = request.getfixturevalue("bundle") if request.param == "bundle" else None
    sealed = ["-Wl,-z,now", "-fno-plt"] if prefix else []
    setting = sysconfig.get_config_var
    python = [f"-I{sysconfig.get_path('include')}", f"-Wl,-rpath,{setting('LIBDIR')}", "-std=gnu11"]
    library = Path(setting("LIBDIR"), f"libpython{setting('LDVERSION')}.so.1.0")
    return build(
        tmp_path_factory.mktemp("c") / "host",
        HOST,
        library,
        flags=[*python, *sealed],
        prefix=prefix,
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", c_cases(HOST))
def test_a_host_that_embeds_python(host, case):
    home = {"PYTHONHOME": sys.base_prefix}  # Not the environment, which has the package.
    assert run([host, case], env=home).stdout == "passed\n"


@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"])
def test_ctypes_once_a_subinterpreter_has_existed(loader):
    run_python(f"""
        import ctypes, importlib, sys
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        interpreters = importlib.import_module(name)
        interpreters.destroy(interpreters.create())
        assert ctypes.{loader}(emc.library_path()).emc_array_free(1) == -1
    """)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_call_while_python_shuts_down(is_first):
    printed = run_python(f"""
        import ctypes, os
        lib = ctypes.CDLL(emc.library_path())
        {is_first} or lib.emc_array_free(None)
        class Late:
            def __del__(self, flush=lib.emc_device_flush, write=os.write):
                write(1, b"%d" % flush(None))
        late = Late()
    """).stdout
    assert printed == ("-5" if is_first else "-7")


def test_no_library_is_loaded_that_a_host_may_have_in_another_version(tmp_path, backend):
    program = build(tmp_path / "mlp", ROOT / "c_examples/mlp.c")
    log = run([program], env={"LD_DEBUG": "files", "EMCOMPUTE_BACKEND": backend}).stderr
    needs = re.findall(
        r"file=(?:\S*/)?(\S+) \[0\];  needed by .*(?:lib-dynload|libEMCompute|/core\.so)", log
    )
    assert "_cffi_backend" in log
    assert not [name for name in needs if not re.match(r"lib(python|[cm]\.|dl\.|pthread)", name)]


def test_another_language_can_make_arguments():
    run_python(
        """
        import cffi, build_ffi
        types, _ = build_ffi.declaration()
        ffi = cffi.FFI()
        ffi.cdef(types + "emc_argument emc_argument_integer(const char *, int64_t);")
        made = ffi.dlopen(emc.library_path()).emc_argument_integer(ffi.NULL, -7)
        assert (made.kind, made.integer) == (5, -7)
    """,
        cwd=ROOT,
    )


def test_launches_with_changing_numbers_leave_nothing_behind():
    run_python(
        """
        import cffi, build_ffi, gc
        types, functions = build_ffi.declaration()
        ffi = cffi.FFI()
        ffi.cdef(types + "".join(f"{r} {n}({', '.join(p) or 'void'});" for r, n, p in functions))
        lib = ffi.dlopen(emc.library_path())
        device, kernel, y = (ffi.new(f"emc_{kind} *") for kind in ("device", "kernel", "array"))
        source = wgsl("y += a;", y="w i32", a="u i32").encode()
        assert not lib.emc_device_default(device)
        assert not lib.emc_kernel_create(device[0], source, ffi.NULL, kernel)
        assert not lib.emc_array_create(device[0], lib.EMC_INT32, ffi.NULL, 0, ffi.NULL, 0, y)
        arguments = ffi.new("emc_argument[]", [{"kind": 1, "array": y[0]}, {"kind": 5}])
        counts, total = [], ffi.new("int32_t *")
        for frame in range(3000):
            arguments[1].integer = frame
            assert not lib.emc_kernel_run(kernel[0], 1, 1, 1, arguments, 2, ffi.NULL)
            if frame % 1000 == 999:
                assert not lib.emc_array_read(y[0], total, 4) and total[0] == sum(range(frame + 1))
                gc.collect()
                counts.append(len(gc.get_objects()))
        assert counts[-1] - counts[0] < 100
    """,
        cwd=ROOT,
    )


@pytest.mark.slow
def test_several_bundles_in_one_process(bundle, tmp_path):
    run(["cc", HOST.with_name("plugins.c"), "-o", tmp_path / "host", "-pthread", "-ldl"])
    other = shutil.copytree(bundle, tmp_path / "other")
    libraries = [bundle / "lib/libEMCompute.so", other / "lib/libEMCompute.so", emc.library_path()]
    assert run([tmp_path / "host", *libraries]).stdout == "0 -1 the emc_device is NULL\n" * 3

    # The same library, under the number of a later release.
    own = emc.__version__.encode() + b"\0"
    libraries[1].write_bytes(libraries[1].read_bytes().replace(own, b"9" + own[1:]))
    code = "import ctypes, sys; print([ctypes.CDLL(p).emc_array_free(0) for p in sys.argv[1:]])"
    assert run([sys.executable, "-c", code, *libraries[:2]]).stdout == "[0, -5]\n"


@pytest.mark.slow
@pytest.mark.parametrize("leaks", [False, True])
def test_address_sanitizer_reports_only_the_programs_own_leaks(tmp_path, backend, leaks):
    source = tmp_path / "mlp.c"
    source.write_text(
        f'#define main example\n#include "{ROOT}/c_examples/mlp.c"\n#undef main\n'
        "int main(void) { int status = example();"
        f"for (int i = 0; i < {9 * leaks}; i++) status |= !memset(malloc(77), 0, 77);"
        "return status; }"
    )
    program = build(tmp_path / "mlp", source, flags=["-fsanitize=address"])
    stderr = run([program], env={"EMCOMPUTE_BACKEND": backend}, status=int(leaks)).stderr
    found = re.findall(r"(\d+) byte\(s\) leaked in (\d+)", stderr)
    assert [int(size) / int(count) for size, count in found] == [77] * leaks
