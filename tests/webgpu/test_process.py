"""What would end or hang the process without a guard."""

import re
import sys
import textwrap

import pytest
from support import run_python

KERNEL = """
device = emc.Device(backend="{backend}")
kernel = emc.Kernel(SAXPY, device=device)
def works(kernel, count=4):
    y = np.ones(count, np.float32)
    kernel.run(count, y, y, 2)
    return (y == 3).all()
assert works(kernel)
"""


def run_with_kernel(backend, code, **options):
    return run_python(KERNEL.format(backend=backend) + textwrap.dedent(code), **options)


@pytest.mark.parametrize("count", [4, 100_000, 3_000_000])
@pytest.mark.parametrize("trim", [False, True])
def test_a_lost_device_is_an_error_and_a_new_one_works(backend, count, trim):
    run_with_kernel(
        backend,
        f"""
        from emcompute.webgpu.discovery import library_named
        lib = library_named(emc.default_device().info.implementation).lib
        assert works(kernel, {count})
        if {trim}:
            device.trim()
        lib.wgpuDeviceDestroy(device._engine.context.device)
        for _ in range(2):
            with pytest.raises(emc.DeviceLostError):
                works(kernel, {count})
        assert works(emc.Kernel(SAXPY, device=emc.Device(backend="{backend}")))
        """,
    )


def test_a_forked_child_gets_an_error(backend):
    run_with_kernel(
        backend,
        """
        import os
        if (child := os.fork()) == 0:
            for use in (lambda: works(kernel), emc.Device, emc.adapters, device.synchronize):
                with pytest.raises(emc.NoDeviceError, match="after fork"):
                    use()
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert works(kernel)
        """,
    )


def test_a_forked_pool_that_is_sent_gpu_objects_raises_in_the_parent():
    run_with_kernel(
        "vulkan",
        """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for task in [(emc.negative, emc.ones(2)), (works, kernel)]:
                with pytest.raises(emc.NoDeviceError, match="after fork"):
                    pool.apply_async(task[0], task[1:]).get(60)
                with pytest.raises(multiprocessing.pool.MaybeEncodingError, match="after fork"):
                    pool.apply_async(tuple, (task[1:],)).get(60)
        """,
    )


def test_wgpus_own_api_works_in_the_same_process():
    run_with_kernel(
        "vulkan",
        """
        import wgpu
        other = wgpu.gpu.request_adapter_sync().request_device_sync()
        buffer = other.create_buffer_with_data(data=b"abcd", usage="COPY_SRC")
        assert works(kernel)
        assert bytes(other.queue.read_buffer(buffer)) == b"abcd"
        """,
    )


def test_concurrent_first_use_searches_once():
    run_python("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            lists = list(pool.map(lambda _: emc.adapters(), range(8)))
        assert all(found == lists[0] for found in lists) and len(lists[0]) >= len(BACKENDS)
    """)


def test_opengl_computes_where_a_plain_request_would_give_version_3_3():
    code = "print(device.info.driver_info)"
    old = {"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"}
    assert not run_with_kernel("opengl", code, env=old).stdout.startswith("3.3")


def test_a_binding_made_for_another_header_is_not_used():
    code = """
        import sys, types
        sys.modules["emcompute.webgpu._binding"] = types.SimpleNamespace(DECLARATIONS="", ffi=None)
        y = np.ones(1, np.float32)
        emc.Kernel(SAXPY).run(1, y, y, 2)
        assert y[0] == 3 and "pycparser" in sys.modules
    """
    run_python(code)


@pytest.mark.wgpu
def test_a_wrong_library_path_is_reported():
    failed = run_python("emc.Device()", env={"WGPU_LIB_PATH": "/nonexistent.so"}, status=1)
    assert "cannot load wgpu-native from WGPU_LIB_PATH" in failed.stderr


@pytest.mark.slow
def test_memory_is_flat_over_many_calls_and_kernels(backend):
    run_with_kernel(
        backend,
        f"""
        def cycle(kernels):
            for _ in range(kernels):
                with emc.Device(backend="{backend}") as other:
                    fresh = emc.Kernel(SAXPY, device=other)
                    assert works(fresh, 20_000) and works(fresh) and works(fresh)
                for _ in range(40):
                    works(kernel)
        cycle(40)
        before = resident_bytes()
        cycle(120)
        assert resident_bytes() - before < 3 << 20, resident_bytes() - before
        """,
    )


def test_faults_that_nobody_has_seen_are_printed_at_exit():
    stderr = run_python("""
        import threading
        def failing(name, device=None):
            return emc.Kernel(wgsl("assert(i > 0u);"), name=name, device=device)
        seen, last = failing("seen"), failing("last")
        for _ in range(3):
            seen.run(1)
        with pytest.raises(emc.KernelAssertionError):
            emc.default_device().synchronize()
        failing("dropped", emc.Device()).run(1)
        thread = threading.Thread(target=failing("threaded").run, args=[1])
        thread.start(), thread.join()
        emc.default_device().flush()
        last.run(1)  # It has not even been submitted.
    """).stderr
    assert re.findall(r"nobody waited for: (\w+)", stderr) == ["dropped", "threaded", "last"]


@pytest.mark.skipif(sys.platform != "linux", reason="mlockall and /proc are Linux's")
def test_locking_all_memory_pins_no_compilers_stack():
    printed = run_python(
        """
        import ctypes
        from emcompute.webgpu.threads import on_deep_stack
        on_deep_stack(int)
        before = resident_bytes()
        if not ctypes.CDLL(None).mlockall(3):  # MCL_CURRENT | MCL_FUTURE
            print(on_deep_stack(resident_bytes) - before)
    """,
        env={"OPENBLAS_NUM_THREADS": "1"},
    ).stdout
    if not printed:
        pytest.skip("this process may not lock its memory")
    assert int(printed) < 400 << 20


@pytest.mark.wgpu
def test_nvidias_opengl_compiles_on_one_thread_that_ends_with_the_process():
    run_with_kernel(
        "opengl",
        """
        import threading
        adapter, threads = device._engine.adapter, []
        adapter.is_nvidia_opengl, create = True, adapter.library.create_module
        def create_and_note(*arguments):
            threads.append(threading.get_native_id())
            return create(*arguments)
        adapter.library.create_module = create_and_note
        assert works(emc.Kernel(SAXPY, device=device))
        with pytest.raises(emc.CompileError, match="nothing"):
            emc.Kernel(wgsl("nothing();"), device=device)
        assert emc.ones(3, device=device).sum().item() == 3
        assert len(threads) > 3 and len({*threads, threading.get_native_id()}) == 2
        """,
    )


@pytest.mark.wgpu
def test_a_compiler_holds_no_other_thread_up_and_keeps_its_errors():
    run_with_kernel(
        "vulkan",
        """
        from concurrent.futures import ThreadPoolExecutor
        library = device._engine.adapter.library
        create, pool = library.create_module, ThreadPoolExecutor(1)
        def create_and_pause(*arguments):
            module = create(*arguments)  # Its error has been reported, and not yet raised.
            assert pool.submit(works, kernel, 100_000).result(60)
            return module
        library.create_module = create_and_pause
        with pytest.raises(emc.CompileError, match="nothing"):
            emc.Kernel(wgsl("nothing();"), device=device)
        assert works(emc.Kernel(SAXPY, device=device))
        """,
    )
