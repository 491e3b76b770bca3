"""What NumPy, DLPack and the array API standard see of an Array."""

import ctypes

import numpy as np
import pytest
from ops.samples import assert_close

import emcompute as emc

A = np.float32([[3, -1, 2], [0.5, 9, 4]])


def test_ufuncs_run_on_the_device(vulkan):
    x = emc.asarray(A, device=vulkan)
    with emc.record() as steps:  # Which refuses every transfer.
        found = [
            np.arctan(x),
            np.float32(2) * x,
            np.float32(2) < x,
            np.add.reduce(x),
            np.divmod(x, 2)[1],
        ]
        np.negative(x, out=x)
        np.maximum.at(x, ([0], [0]), 7)
    steps.replay()
    for own, expected in zip(found, [np.arctan(A), 2 * A, A > 2, A.sum(0), A % 2], strict=True):
        assert_close(own, expected, 1e-6)
    assert x[0].tolist() == [7, 1, -2]
    assert_close(A @ x.T, A @ x.numpy().T)


def test_what_a_ufunc_cannot_do_there_is_refused(vulkan):
    x, host = emc.asarray(A, device=vulkan), A.copy()
    with pytest.raises(TypeError, match="emcompute has no frexp"):
        np.frexp(x)
    with pytest.raises(TypeError, match="emcompute has no subtract.reduceat"):
        np.subtract.reduceat(x, [0])
    with pytest.raises(TypeError, match="the result is on the device"):
        host += x
    assert (host == A).all()


@pytest.mark.parametrize(
    "use",
    [
        *(np.cumsum, np.std, np.argsort, np.round, np.transpose, np.squeeze, np.sort, np.real),
        *(np.sum, np.mean, np.argmax, np.flip, np.median, np.zeros_like, np.copy, np.fft.rfft),
        lambda v: np.clip(v, 0, 1),
        lambda v: np.take(v, indices=[1]),
        lambda v: np.concatenate([v, v], axis=1),
        lambda v: np.where(v > 0, v, 0),
        lambda v: np.dot(v, v.T),
        lambda v: np.sum(a=v, axis=0, dtype="f8", out=None),
        lambda v: np.max(v, 1, None, True),
        lambda v: np.linalg.norm(x=v),
        lambda v: np.lib.stride_tricks.sliding_window_view(v, 2, 1),
        lambda v: np.ones(2, like=v),
        lambda v: np.arange(0.5, 3, like=v),
    ],
)
def test_numpys_functions_are_answered_on_the_device(vulkan, use):
    x = emc.asarray(A, device=vulkan)
    with emc.record() as steps:  # Which refuses every transfer.
        found = use(x)
    steps.replay()
    assert found.device is vulkan
    assert_close(found, use(A), 1e-6)


@pytest.mark.parametrize("use", [np.i0, np.nancumprod, lambda v: np.cov(v, fweights=[1, 2, 3])])
def test_those_that_we_lack_work_on_the_host(vulkan, use):
    found = use(emc.asarray(A, device=vulkan))
    assert type(found) is np.ndarray
    assert found.flags.writeable
    np.testing.assert_array_equal(found, use(A), strict=True)


def test_a_write_is_never_lost_in_a_host_copy(vulkan):
    x = emc.asarray(A, device=vulkan)
    for use in (
        lambda: np.place(x, A > 0, 0),
        lambda: np.nancumprod(A, 0, None, x),
        lambda: np.real_if_close(x).fill(0),
    ):
        with pytest.raises((TypeError, ValueError), match="read-only|output must be"):
            use()
    np.copyto(host := np.zeros_like(A), x)
    np.sum(x, 0, out=host[0])
    assert host.tolist() == [A.sum(0).tolist(), A[1].tolist()]


class Measured:
    """Like a quantity with units, it answers NumPy's calls itself."""

    def __array__(self, dtype=None, copy=None):
        return A

    def __array_ufunc__(self, ufunc, *_, **__):
        return ufunc.__name__

    def __array_function__(self, function, *_):
        return function.__name__


class Aloof:
    __array_ufunc__ = None

    def __radd__(self, _):
        return "its own"


def test_other_array_types_get_their_turn(vulkan):
    x, other = emc.asarray(A, device=vulkan), Measured()
    found = [x * other, other - x, x @ other, x == other, np.add(x, other), emc.hypot(x, other)]
    assert found == ["multiply", "subtract", "matmul", "equal", "add", "hypot"]
    assert [np.dot(x, other), np.stack([x, other]), x + Aloof()] == ["dot", "stack", "its own"]
    with pytest.raises(TypeError, match="takes no part in ufuncs"):
        x += Aloof()
    assert_close(emc.asarray(other), A)


def test_dlpack_says_that_it_is_a_copy(vulkan):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = emc.asarray(A, device=vulkan).__dlpack__(max_version=(1, 0))
    flags = ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24)
    assert flags.value == 2  # DLPACK_FLAG_BITMASK_IS_COPIED


def test_dlpack_and_devices(vulkan):
    x = emc.from_dlpack(A, device=vulkan).T
    np.testing.assert_array_equal(np.from_dlpack(x), A.T, strict=True)
    assert x.to_device(vulkan) is x is emc.from_dlpack(x)
    assert_close(moved := x.to_device(emc.default_device()), A.T)
    assert moved.device is emc.default_device()
    for use in (lambda: x.__dlpack__(copy=False), lambda: emc.from_dlpack(A, copy=False)):
        with pytest.raises(BufferError):
            use()


def test_the_namespace(vulkan):
    x = emc.ones(1, emc.int8, vulkan)
    assert x.__array_namespace__(api_version=emc.__array_api_version__) is emc
    with pytest.raises(ValueError, match="api_version is '2020.10'"):
        x.__array_namespace__(api_version="2020.10")
    assert list(emc.__array_namespace_info__().dtypes(kind=("bool", "real floating"))) == [
        "bool",
        "float32",
        "float64",
    ]
    for other in (1.5, True, x.astype(emc.uint32), x.astype(emc.float16)):
        assert emc.result_type(x, other) == (x + other).dtype
    assert (emc.finfo(x / emc.float32(1)).eps, emc.iinfo(x).max, complex(x)) == (2**-23, 127, 1)


def test_a_star_import_leaves_pythons_names_alone():
    scope = {}
    exec("import copy, random\nfrom emcompute import *", scope)
    assert eval("bool(1), divmod(7, 2), copy.copy(3), random.Random.__module__", scope) == (
        True,
        (3, 1),
        3,
        "random",
    )
    assert scope["sort"] is emc.sort


def test_a_ufunc_works_in_the_dtype_that_it_is_given(vulkan):
    a = np.int8([100, -128])
    x = emc.asarray(a, device=vulkan)
    for ufunc, other, dtype in [
        (np.add, a, "i4"),
        (np.divide, 3, "f2"),
        (np.multiply, [2, 1], "i8"),
    ]:
        assert_close(ufunc(x, other, dtype=dtype), ufunc(a, other, dtype=dtype))
    with pytest.raises(TypeError):
        np.add(x, 0.5, dtype="i4")


def test_dask_leaves_chunks_on_their_device(vulkan, monkeypatch):
    import dask.array as da

    a = np.random.default_rng(0).normal(size=(16, 8)).astype(np.float32)
    on_host, row = da.from_array(a, chunks=(8, 4)), emc.asarray(a[0], device=vulkan)
    chunked = on_host.map_blocks(emc.asarray, device=vulkan)
    for work in [
        lambda x, _: da.where(x > 0, da.exp(x), x.clip(-1, 0)).T,
        lambda x, _: x.std(0) + x.max(),
        lambda x, _: x.argmax(0),
        lambda x, _: x.T @ x + da.tensordot(x, x, (0, 0)),
        lambda x, row: (x - row).rechunk((16, 2)).cumsum(1),
    ]:
        lazy = work(chunked, row)
        with monkeypatch.context() as patch:
            patch.setattr(emc.Array, "numpy", lambda *_: pytest.fail("a chunk went to the host"))
            found, expected = lazy.compute(), work(on_host, a[0]).compute()
        assert found.device is vulkan
        np.testing.assert_allclose(found.numpy(), expected, 1e-5, 1e-5, strict=True)
    whole, like = chunked.rechunk(-1), {"meta": a[0, :0], "drop_axis": 1, "chunks": (a.size,)}
    for function, options in [(np.ravel, {"order": "F"}), (np.sort, {"axis": None})]:
        found = whole.map_blocks(function, **options, **like).compute()
        np.testing.assert_array_equal(np.asarray(found), function(a, **options))
