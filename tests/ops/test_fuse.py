import dataclasses

import numpy as np
import pytest
from ops.samples import assert_close
from support import whole_numbers

import emcompute as emc


def launches(work):
    with emc.profile() as profile:
        result = work()
    return result, len(profile.launches)


def test_a_function_is_one_kernel(device):
    @emc.fuse
    def both(a, b, gain=1.0):
        total = a * b
        total += gain
        return {"total": total, "pair": (total > 0, emc.maximum(a, b).astype(np.int16))}

    a, b = whole_numbers((5, 7), 1), whole_numbers(7, 2)
    x, y = emc.asarray(a, device=device), emc.asarray(b, device=device)
    for gain in (2.0, -3):
        result, count = launches(lambda gain=gain: both(x, y, gain=gain))
        assert count == 1
        assert_close(result["total"], a * b + gain)
        assert_close(result["pair"][0], a * b + gain > 0)
        assert_close(result["pair"][1], np.maximum(a, b).astype(np.int16))


def test_a_final_reduction_is_in_the_same_kernel(device):
    square = emc.fuse(lambda v: v * v)
    distance = emc.fuse(lambda p, q: emc.sum(square(p - q), axis=1))
    a, b = whole_numbers((9, 12), 1), whole_numbers(12, 2)
    x = emc.asarray(a, device=device)
    result, count = launches(lambda: distance(x, b))
    assert count == 1
    assert_close(result, ((a - b) ** 2).sum(1))


def test_what_a_function_closes_over_is_never_stale(vulkan):
    state = {"k": 1, "array": emc.ones(2, device=vulkan)}
    shift = emc.fuse(lambda x: x * state["k"] + state["array"] if state["k"] else x)
    x = emc.ones(2, device=vulkan)
    seen = []
    for state["k"], state["array"] in [(2, x), (3, x * 10), (0, x)]:
        seen.append(shift(x)[0].item())
    assert seen == [3, 13, 1]


@pytest.mark.parametrize("bindings", [4, 8])
def test_more_arrays_than_bindings(backend, bindings):
    limits = {
        "max_storage_buffers_per_shader_stage": bindings,
        "max_storage_buffer_binding_size": 1024,
    }
    device = emc.Device(backend=backend, limits=limits)
    values = [whole_numbers(700, seed) for seed in range(21)]

    def work(xp, xs):
        total = sum(
            xp.where(a > b, a, c * 2) for a, b, c in zip(xs[::3], xs[1::3], xs[2::3], strict=True)
        )
        return total, xp.argmax(total), *(x + 1 for x in xs[:9])

    found = emc.fuse(work)(emc, [emc.asarray(v, device=device) for v in values])
    for array, expected in zip(found, work(np, values), strict=True):
        np.testing.assert_array_equal(array.numpy(), expected)


def test_results_on_two_devices_in_a_dataclass(vulkan):
    pair = dataclasses.make_dataclass("Pair", ["a", "b"], frozen=True)
    given = pair(emc.ones(4, device=vulkan), emc.ones(4, device=emc.Device(backend="opengl")))
    result = emc.fuse(lambda p: pair(p.a + len(p.a), p.b + 2 * p.b.size))(given)
    assert (result.a[3].item(), result.b[3].item()) == (5, 9)


def test_a_long_chain(vulkan):
    @emc.fuse
    def chain(x):
        for k in range(1200):
            x = x + k
        return x

    assert chain(emc.zeros(1, np.int32, vulkan)).item() == sum(range(1200))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, r"fuse: an array of shape \(3,\) .* branched on"),
        (lambda x: x[0], "indexed"),
        (lambda x: emc.ones(1).__imul__(2), "out cannot be written inside a fused function"),
        (lambda x: emc.concat([x, x]), "fuse: "),
        (lambda x: x - x.mean(), "subtract: a reduction must be the last step"),
        (lambda x: x.__iadd__(1), "add: a fused function cannot write to its arrays"),
    ],
)
def test_what_cannot_be_fused(vulkan, function, message):
    with pytest.raises(emc.ArgumentError, match=message):
        emc.fuse(function)(emc.ones(3, device=vulkan))
