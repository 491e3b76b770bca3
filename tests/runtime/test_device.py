import numpy as np
import pytest
from support import NO_DRIVERS, ON_DAWN, SAXPY, run_python

import emcompute as emc
from emcompute.core.sizes import parse_size


@pytest.mark.wgpu
def test_adapters_are_listed_in_a_stable_order_with_opengl_last():
    found = emc.adapters()
    assert found == emc.adapters("vulkan") + emc.adapters("opengl")
    assert {info.backend for info in found} == {"vulkan", "opengl"}
    for index, info in enumerate(found):
        assert emc.Device(index).info == emc.Device(info).info == info
        assert emc.Device(info.name[1:6].upper(), backend=info.backend).info.name == info.name


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"adapter": 99}, emc.NoDeviceError, "99 matches none of the adapters, which are 0: "),
        ({"adapter": -1}, emc.NoDeviceError, "matches none"),
        ({"adapter": "abacus"}, emc.NoDeviceError, "matches none"),
        ({"adapter": 1.5}, emc.ArgumentError, "give an AdapterInfo"),
        ({"backend": "cuda"}, emc.ArgumentError, "use one of vulkan"),
        ({"backend": "metal"}, emc.NoDeviceError, "no metal adapter"),
        ({"power": "max"}, emc.ArgumentError, "'high' or 'low'"),
        ({"limits": {"max_bufer_size": 4}}, emc.ArgumentError, "did you mean 'max_buffer_size'"),
        ({"limits": {"max_buffer_size": 2**60}}, emc.LimitError, "max_buffer_size is asked"),
        ({"limits": {"max_bind_groups": 0}}, emc.ArgumentError, "positive integer"),
        ({"limits": "low"}, emc.ArgumentError, "or 'webgpu'"),
        ({"memory_limit": "lots"}, emc.ArgumentError, "text like '512MiB'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        emc.Device(**options)


def test_sizes():
    sizes = [parse_size(size, "") for size in (5, "5", "512MiB", "2 GB", "1.5kb", 1e3)]
    assert sizes == [5, 5, 512 << 20, 2 << 30, 1536, 1000]


def test_portable_limits(device):
    limits = emc.Device(device.info, limits="webgpu").limits
    assert limits["max_compute_invocations_per_workgroup"] == 256
    assert limits["min_storage_buffer_offset_alignment"] == 256
    assert device.limits["max_compute_invocations_per_workgroup"] > 256


def test_buffers_are_reused_counted_and_given_back(device):
    kernel = emc.Kernel(SAXPY, device=device)
    y = np.zeros(1 << 18, np.float32)
    for _ in range(3):
        kernel.run(len(y), np.ones_like(y), y, 1)
    assert device.memory() == (0, 2 << 20, 2 << 20)
    device.trim()
    assert device.memory().cached == 0
    kernel.run(len(y), np.ones_like(y), y, 1)
    assert (y == 4).all()


def test_a_memory_limit_refuses_and_the_device_goes_on(backend):
    kernel = emc.Kernel(SAXPY, device=emc.Device(backend=backend, memory_limit="1MiB"))
    y = np.ones(200_000, np.float32)
    with pytest.raises(emc.OutOfMemoryError, match="781.2 KiB .* memory_limit is 1 MiB"):
        kernel.run(len(y), y, y, 1)
    kernel.run(100_000, y[:100_000], y[:100_000], 1)
    assert y.sum() == 300_000


def test_a_texture_gets_the_memory_that_a_waiting_call_held(backend):
    device = emc.Device(backend=backend, memory_limit="4MiB")
    total = emc.ones(3 << 18, device=device).sum()
    assert emc.Texture((1024, 512), "r32float", device=device).shape == (1024, 512)
    assert total.item() == 3 << 18


def test_batches_leave_room_for_a_result_that_waits(backend):
    device = emc.Device(backend=backend, memory_limit="8MiB")
    x = emc.ones(7 << 17, device=device)
    doubled, rows = x * 2, np.ones((8192, 256), np.float32)
    assert (emc.map_batches(lambda a: a + 1, rows, device=device) == 2).all()
    assert doubled[0].item() == 2


def test_a_closed_device_refuses_and_a_closed_default_is_replaced():
    first = emc.default_device()
    kernel = emc.Kernel(SAXPY)
    assert emc.default_device() is first
    first.close()
    first.close()
    y = np.ones(1, np.float32)
    for use in (lambda: kernel.run(1, y, y, 1), first.synchronize, first.memory, first.flush):
        with pytest.raises(emc.DeviceLostError, match="closed"):
            use()
    emc.Kernel(SAXPY).run(1, y, y, 1)
    assert y[0] == 2


@pytest.mark.wgpu
def test_the_environment_steers_only_automatic_choices():
    code = "print(emc.default_device().info.backend, emc.Device(backend='vulkan').info.backend)"
    assert run_python(code, env={"EMCOMPUTE_BACKEND": "opengl"}).stdout == "opengl vulkan\n"
    last = str(len(emc.adapters()) - 1)
    assert run_python(code, env={"EMCOMPUTE_ADAPTER": last}).stdout == "opengl vulkan\n"
    failed = run_python("emc.Device()", env={"EMCOMPUTE_ADAPTER": "abacus"}, status=1)
    assert "NoDeviceError: EMCOMPUTE_ADAPTER 'abacus' matches none" in failed.stderr


@pytest.mark.parametrize("name", ["chrome", "", 1])
def test_an_unknown_implementation(name):
    for call in (emc.Device, emc.adapters):
        with pytest.raises(emc.ArgumentError, match="implementation is .*; use wgpu or dawn"):
            call(implementation=name)


@pytest.mark.parametrize("argument", ["adapter", "backend"])
def test_an_implementation_under_another_name(argument):
    with pytest.raises(emc.EMComputeError, match="did you mean implementation='dawn'"):
        emc.Device(**{argument: "dawn"})


def test_an_unknown_implementation_in_the_environment():
    failed = run_python("emc.ones(1)", env={"EMCOMPUTE_IMPLEMENTATION": "chrome"}, status=1)
    assert "EMCOMPUTE_IMPLEMENTATION is 'chrome'; use wgpu or dawn" in failed.stderr


@pytest.mark.parametrize("reason", ["is not installed", "another version"])
def test_without_dawn_wgpu_goes_on_working(tmp_path, reason):
    (tmp_path / "wgpudawn").mkdir()
    (tmp_path / "wgpudawn/__init__.py").touch()
    run_python(f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        if {reason == "is not installed"}:
            sys.modules["wgpudawn"] = None
        with pytest.raises(emc.NoDeviceError, match=r'{reason}.*install "emcompute.dawn."'):
            emc.Device(implementation="dawn")
        assert emc.ones(3, device=emc.Device(implementation="wgpu")).sum().item() == 3
    """)


def test_falling_to_software_warns_once_and_loads_no_opengl():
    code = """
        emc.Device(0), emc.Device(), emc.Device()
        from emcompute.webgpu.discovery import _found
        assert [family for _, family in _found] == ["primary"]
    """
    warnings = run_python(code, env={"EMCOMPUTE_LOG": ""}).stderr.count("software adapter")
    assert warnings == (emc.Device().info.device_type == "software")
    assert "software" not in run_python("emc.Device(0)", env={"EMCOMPUTE_LOG": ""}).stderr


@pytest.mark.posix
def test_no_adapter_says_what_to_install():
    failed = run_python("assert emc.adapters() == []; emc.Kernel(SAXPY)", env=NO_DRIVERS, status=1)
    start, package = ("Dawn has no", "mesa-lavapipe") if ON_DAWN else ("install", "vulkan")
    assert f"NoDeviceError: no GPU adapter was found; {start}" in failed.stderr
    assert package in failed.stderr
