"""`x[mask]` waits for the mask's count only if something needs the selection's shape."""

from copy import deepcopy

import numpy as np
import pytest
from support import SAXPY, assert_same, whole_numbers

import emcompute as emc
import emcompute.numpy as enp

#: Statements on `a` and `b` of 8 x 9, a mask `m` of that shape and one of `rows`, which leave `r`.
WITHOUT_A_WAIT = [
    "a[m] = a[m] ** 2 + b[m]; r = a",
    "a[m] *= -1; r = a",
    "a[m] += b[m] * a[0, 0]; r = a",
    "a[a > 0] = 8 / a[a > 0]; r = a",
    "k = abs(b) < 4; b[k] = 3; a[k] = np.maximum(a[k], 2 - b[k]); r = a",
    "a[rows] -= b[0]; r = a",
    "a[rows, 2] += 1; r = a",
    "a.T[m.T] = np.where(b.T[m.T] > 0, a.T[m.T], 7); r = a",
    "r = a.astype('i2'); r[m] = b[m] * 1.5",
    "r = a[m].sum()",
    "r = np.mean(a[m] * b[m])",
    "r = a.astype('i1')[m].mean(-1)",
    "r = a[rows].mean(0)",
    "r = a[rows].sum()",
    "r = np.stack([(a[m] > 0).all(), (a[a > 0] > 0).all(), a[a > 99].any()])",
    "r = (a / (a > 0))[a > 0].sum()",
    "v = a[m]; a[...] = 0; m[...] = True; r = v.sum()",
]
WITH_A_WAIT = [
    "r = a[m]",
    "r = a[m] + 1; r *= b[m]; r[0] = 5",
    "v = a[m]; w = v; w += 1; r = v",
    "v = a[m]; v[1:] = 0; r = a + v.sum()",
    "v = a[m]; a += 1; m[0] = ~m[0]; r = v",
    "v = a[m]; m[...] = m[::-1].copy(); a[m] = v; r = a",
    "m = b > 0; v = a[m]; m[...] = m[::-1].copy(); a[m] = v; r = a",
    "v = a[b > 0]; b[...] = b[::-1].copy(); a[b > 0] = v; r = a",
    "a[m[::-1]] = a[m]; r = a",
    "r = a[m] + b[m[::-1]]",
    "r = a[m] * b[0, :1]",
    "r = a[rows] * a[rows, :1] + b[rows][:, 0].sum()",
    "r = a[rows].sum(1)",
    "r = a[rows].sum(0, keepdims=True)",
    "r = a[m].max()",
    "r = divmod(a[m], 2)[1]",
    "r = a[m][b[m] > 0]",
    "r = np.add(a[m], 1, out=b[m])",
    "r = a[m]; r += b.astype('f8')[m]",
    "n = b.astype('i4'); r = n[n >= 0] ** n[n >= 0]",
    "r = np.concatenate([a[a > n] for n in range(-6, 6)])",
    "r = deepcopy(a[m])",
]


def scopes(device):
    host = {name: whole_numbers((8, 9), seed) // 100 for seed, name in enumerate("ab")}
    host |= {"m": host["b"] % 3 == 0, "rows": host["a"][:, 0] > 0}
    ours = {name: emc.asarray(values, device=device) for name, values in host.items()}
    return ours | {"np": enp, "deepcopy": deepcopy}, host | {"np": np, "deepcopy": deepcopy}


@pytest.mark.parametrize("code", WITHOUT_A_WAIT + WITH_A_WAIT)
def test_statements(vulkan, code):
    ours, host = scopes(vulkan)
    with emc.profile() as profile:
        exec(code, ours)
        emc.eval(ours["r"])
    with np.errstate(all="ignore"):
        exec(code, host)
    found, expected = ours["r"], host["r"]
    assert (type(found), found.shape, found.dtype) == (emc.Array, expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, 1e-6)
    assert bool(profile.transfers) == (code in WITH_A_WAIT)


def test_an_update_through_a_mask_is_one_launch(device):
    ours, host = scopes(device)
    with emc.profile() as profile:
        exec(code := "a[a * b > 3] = a[a * b > 3] * 2 - b[a * b > 3]", ours)
    exec(code, host)
    assert_same(ours["a"], host["a"])
    assert len(profile.launches) == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("a[m] + a[0]", r"\(\d\d,\) and \(9,\)"),
        ("a[rows] + a[rows, 0]", "broadcast"),
        ("a[m] & 1", "float32"),
        ("a[m] += 1j", "imaginary"),
        ("a[m] = a[m] * 1j", "imaginary"),
        ("a[m].sum(1)", "axis"),
        ("a[a > 99].max()", "max"),
        ("a[m] = a[rows]", "broadcast"),
    ],
)
def test_mistakes_are_raised_on_their_own_line(vulkan, code, message):
    ours, host = scopes(vulkan)
    with pytest.raises(emc.ArgumentError, match=message):
        exec(code, ours)
    assert_same(ours["a"], host["a"])


def test_a_selection_serves_in_a_recording_and_as_a_kernels_argument(vulkan):
    ours, host = scopes(vulkan)
    x, y = ours["a"][ours["m"]], ours["b"][ours["m"]]
    with emc.record() as steps:
        x += 1
    steps.replay(2)
    emc.Kernel(SAXPY, device=vulkan).run(len(host["a"][host["m"]]), x, y, 2)
    assert_same(y, (2 * (host["a"] + 2) + host["b"])[host["m"]])


def test_a_step_that_is_too_large_for_the_whole_array_runs_on_the_selection():
    device = emc.Device(backend="vulkan", limits={"max_buffer_size": 1 << 20})
    column = emc.ones((1 << 16, 1), device=device)
    rows = column[emc.arange(1 << 16, device=device) < 3] * emc.ones(200, device=device)
    assert_same(rows, np.ones((3, 200), np.float32))


def test_what_a_mask_leaves_out_keeps_its_bits(vulkan):
    bits = np.uint16([0x7C01, 0x3C00, 0xFE05])
    x, mask = emc.asarray(bits.view("f2"), device=vulkan), emc.asarray([0, 1, 0], bool, vulkan)
    x[mask] = 2
    x[mask] *= 0.5
    assert x.tobytes() == bits.tobytes()


def test_a_selection_is_shown_after_its_device_has_closed(vulkan):
    x = emc.ones(3, device=vulkan)
    selection = x[x > 0]
    vulkan.close()
    assert repr(selection).startswith("Array(<device closed>, shape=unknown, dtype=float32")


def test_selections_that_are_kept_hold_only_a_few_whole_copies(vulkan):
    x = emc.arange(1 << 16, dtype="f4", device=vulkan)
    kept = [x[x < n] for n in range(1, 60)]
    vulkan.synchronize()
    assert vulkan.memory().in_use < 12 * x.nbytes
    assert [each.tolist() for each in kept] == [list(range(n)) for n in range(1, 60)]
    assert vulkan.memory().in_use < 2 * x.nbytes
