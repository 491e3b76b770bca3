"""`load` and `save`, against NumPy's and safetensors' own readers and writers."""

import os
import tracemalloc

import numpy as np
import pytest
from ops.samples import assert_bits, noise
from safetensors.numpy import load_file, save_file

import emcompute as emc
from emcompute.arrays import files

ARRAYS = {
    "layer.0/weight": noise((9, 5), "f4"),
    "file": np.array(2.5, "f2"),
    "één": np.array([-(2**40)]),
    "none": np.zeros((3, 0), "u1"),
    "odd": np.arange(33, dtype="i1").reshape(11, 3),
    "flags": np.arange(70) % 3 == 0,
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 23)


def assert_all(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_bits(found[name], values)


def test_safetensors(vulkan, tmp_path):
    given = ARRAYS | {"brain": noise((7, 3), "f4").astype(emc.bfloat16)}
    save_file(given, theirs := tmp_path / "theirs.safetensors")
    assert_all(found := emc.load(theirs, vulkan), given)
    emc.save(ours := str(tmp_path / "ours.SAFETENSORS"), found | {"turned": found["odd"].T})
    assert_all(found | {"turned": found["odd"].T}, load_file(ours))


def test_numpys_files(vulkan, tmp_path):
    np.savez_compressed(path := tmp_path / "all.npz", a=ARRAYS["odd"].T, b=ARRAYS["file"])
    assert_all(emc.load(path, vulkan), {"a": ARRAYS["odd"].T, "b": ARRAYS["file"]})
    emc.save(path, found := {name: emc.asarray(x, device=vulkan) for name, x in ARRAYS.items()})
    with np.load(path) as theirs:
        assert_all(found, theirs)
    records = np.array([(1, [2, 3]), (4, [5, 6])], [("n", "i2"), ("place", "f4", 2)])
    for values in (*ARRAYS.values(), records, noise((4, 6), "c8").T.astype(">c8")):
        np.save(path := tmp_path / "one.npy", values)
        emc.save(path, loaded := emc.load(path, vulkan))
        assert_bits(loaded, np.load(path))
        np.testing.assert_array_equal(np.load(path), values)


@pytest.mark.parametrize("suffix", [".npy", ".safetensors"])
def test_the_host_holds_only_pieces(vulkan, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(files, "_PIECE_BYTES", 1 << 18)
    x, path = emc.arange(1 << 21, device=vulkan), tmp_path / f"large{suffix}"
    emc.save(path, x[:9] if suffix == ".npy" else {"x": x[:9]})
    tracemalloc.start()
    try:
        emc.save(path, x if suffix == ".npy" else {"x": x})
        found = emc.load(path, vulkan)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert emc.array_equal(found if suffix == ".npy" else found["x"], x)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_a_damaged_file_is_refused(vulkan, tmp_path, suffix):
    x, path = emc.ones(500, device=vulkan), tmp_path / f"damaged{suffix}"
    emc.save(path, x if suffix == ".npy" else {"x": x})
    whole = path.read_bytes()
    for contents in (b"", b"version https://git-lfs", whole[:-9], whole.replace(b"500", b"999")):
        path.write_bytes(contents)
        with pytest.raises(emc.ArgumentError, match=f"cannot load .*damaged{suffix}"):
            emc.load(path, vulkan)


def test_a_name_may_end_in_npy(vulkan, tmp_path):
    emc.save(path := tmp_path / "both.npz", {"a": np.float32([1]), "a.npy": np.float32([2])})
    assert {name: x.item() for name, x in emc.load(path, vulkan).items()} == {"a": 1, "a.npy": 2}


def test_nothing_is_unpickled(vulkan, tmp_path):
    np.save(tmp_path / "a.npy", objects := np.array([print]))
    np.savez(tmp_path / "a.npz", objects)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(emc.ArgumentError, match=r"[Oo]bject"):
            emc.load(tmp_path / name, vulkan)


def test_a_save_that_fails_leaves_the_old_file(vulkan, tmp_path):
    x = emc.ones(40, device=vulkan)
    emc.save(path := tmp_path / "kept.safetensors", {"x": x})
    before = path.read_bytes()
    for name, arrays, message in [
        (path, {"x": x * 2, "z": x.astype("c16")}, "cannot save"),
        (path, x, "takes a dict"),
        (path, {"__metadata__": x}, "reserves '__metadata__'"),
        (tmp_path / "a.npz", {"a\0b": x, "a\0c": x}, "null character"),
        (tmp_path / "a.npy", {"x": x}, "takes one array"),
        (tmp_path / "a.npy", x.astype(emc.bfloat16), "has no bfloat16"),
        (tmp_path / "a.pt", x, "does not end in .npy"),
        (tmp_path / "missing/a.npy", x, "cannot save"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            emc.save(name, arrays)
    assert (path.read_bytes(), [*tmp_path.iterdir()]) == (before, [path])


@pytest.mark.posix
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_a_disk_that_fills_in_the_last_block_leaves_the_old_file(tmp_path, suffix):
    import resource

    (path := tmp_path / f"kept{suffix}").write_bytes(b"old")
    x, limits = np.ones(500, "f4"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (x.nbytes, limits[1]))
    try:
        with pytest.raises(emc.ArgumentError, match="cannot save"):
            emc.save(path, x if suffix == ".npy" else {"x": x})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "kept.npy").write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode is read-only to root.
    with pytest.raises(emc.ArgumentError, match="read-only"):
        emc.save(path, np.ones(2))
    assert path.read_bytes() == b"old"
