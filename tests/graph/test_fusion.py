import dataclasses
import functools

import numpy as np
import pytest
from ops.samples import assert_close, assert_within
from support import SAXPY, whole_numbers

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


def layer_norm(xp, x, weight, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1)[..., None] + 1e-5) * weight + bias


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("shape", [(7, 768), (2, 3, 101), (2000, 3), (1, 5000), (9,)], ids=str)
def test_a_layer_norm_is_one_launch(device, shape, dtype):
    rng = np.random.default_rng(0)
    values = [rng.normal(3, 1, size).astype(dtype) for size in (shape, shape[-1], shape[-1])]
    arrays = [emc.asarray(v, device=device) for v in values]
    result, count = launches(lambda: emc.fuse(layer_norm)(emc, *arrays))
    assert count == 1
    x, weight, bias = (v.astype(np.float64) for v in values)
    bound = 16 * np.finfo(dtype).eps * (abs(x).max(-1, keepdims=True) / x.std(-1, keepdims=True))
    expected = layer_norm(np, x, weight, bias).astype(dtype)
    assert_within(result, expected, bound * (abs(weight) + abs(bias)))


ONE_LAUNCH = {
    "stencil": lambda xp, u: (
        u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - u[1:-1, 1:-1]
    ),
    "transposes": lambda xp, u: u[:20, :20].T * 2 + xp.permute_dims(u[4:, 10:30] - 1, (1, 0)).mT,
    "reshapes": lambda xp, u: u.reshape(-1, 6, 5)[::-1, None] * xp.reshape(u, (24, 1, 6, 5)),
    "a whole mean": lambda xp, u: u - u.max(),
    "two results": lambda xp, u: (u - u.min(1)[:, None], u * u.sum(1, keepdims=True)),
    "a row's spread": lambda xp, u: abs(u - u.max(1, keepdims=True)).sum(1) + u[:, 0],
    "a search": lambda xp, u: xp.where(u.argmax(1)[:, None] > 9, u, -u),
    "after a sum": lambda xp, u: xp.maximum(u.sum(0) * 2 + u[3], 0),
    "after a product": lambda xp, u: xp.maximum(((v := u.reshape(-1, 20)) * 2) @ v.T + v[:, 0], 0),
}
BOUNDARIES = {
    "products": lambda xp, u: (u @ u.T + 1) @ xp.sign(u) - u,
    "a product used twice": lambda xp, u: ((y := u @ u.T) + 1, y.max(0)),
    "columns": lambda xp, u: u - u.max(0) + u.sum(1, keepdims=True),
    "along other rows": lambda xp, u: u[:, :24] - u[:, :24].max(1),
    "a long row": lambda xp, u: (v := xp.broadcast_to(u, (40, 24, 30))) - v.max(),
    "stencils": lambda xp, u: functools.reduce(
        lambda v, _: v[1:] - v[:-1] + v[1:] * 0, range(12), u
    ),
    "a copying reshape": lambda xp, u: (u.T + 1).reshape(-1)[5:] * 2,
    "joins": lambda xp, u: xp.pad(xp.concat([u, u * 2], axis=1) + 1, 1).sum(1),
    "picks": lambda xp, u: xp.take(u + 1, u.argmin(0), axis=0) * xp.take(u, [2], axis=0),
    "copies of its input": lambda xp, u: (u.copy(), u.T.copy(), u[1].copy()),
}


@pytest.mark.parametrize("name", [*ONE_LAUNCH, *BOUNDARIES])
def test_real_expressions(device, name):
    function, a = (ONE_LAUNCH | BOUNDARIES)[name], whole_numbers((24, 30)) // 100
    x = emc.asarray(a, device=device)
    expected = function(np, a)
    for _ in range(2):
        found, count = launches(lambda: emc.fuse(function)(emc, x))
        assert count == 1 or name in BOUNDARIES
        pairs = (
            zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
        )
        for array, values in pairs:
            assert_close(array, values)
            array[...] = 0  # Each result has memory of its own.
    assert_close(x, a)


def test_layers_inside_a_fused_function(vulkan):
    def model(x, filters, weight):
        pooled = emc.nn.max_pool2d(emc.nn.relu(emc.nn.conv2d(x * 0.5, filters, padding=1)), 2)
        return emc.nn.softmax(emc.nn.dense(pooled.reshape(len(x), -1), weight, None, "tanh"), 0) + 1

    shapes = [(3, 2, 6, 6), (4, 2, 3, 3), (36, 5)]
    arrays = [emc.asarray(whole_numbers(shape) / 900, device=vulkan) for shape in shapes]
    assert_close(emc.fuse(model)(*arrays), model(*arrays).numpy(), 1e-6)


def test_a_fused_function_that_closes_over_another_ones_arrays(vulkan):
    y = emc.full(3, 5.0, device=vulkan)
    outer = emc.fuse(lambda x: emc.fuse(lambda v: v + x * 2)(y) + x)
    assert_close(outer(emc.ones(3, device=vulkan)), np.float32([8, 8, 8]))


@dataclasses.dataclass
class Moments:
    mean: object


class Holder:
    def __init__(self, mean):
        self.mean = mean


@pytest.mark.parametrize("kind", [Moments, Holder])
def test_a_fused_function_can_keep_state(vulkan, kind):
    @emc.fuse
    def step(state, g):
        state.mean = state.mean + g
        return state.mean * 2

    state = kind(first := emc.ones(1, device=vulkan))
    assert [step(state, first).item() for _ in range(2)] == [4, 6]
    assert (state.mean.item(), first.item()) == (3, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: (x.__setitem__(0, 5), x)[1],
        lambda x: x * x.tolist()[1],
        lambda x: (x + 1)[1:].__iadd__(1),
        lambda x: x.__iadd__(1),
        lambda x: x[x > 1],
    ],
)
@pytest.mark.parametrize("is_host", [False, True])
def test_a_fused_function_refuses_nothing_that_works_outside_it(function, is_host):
    expected, given = np.float32([1, 2, 3]), np.float32([1, 2, 3])
    given = given if is_host else emc.asarray(given)
    assert_close(emc.fuse(function)(given), function(expected))
    np.testing.assert_array_equal(np.asarray(given), expected)


def test_a_fused_function_cannot_write_read_only_host_data():
    with pytest.raises(emc.ArgumentError, match="read-only"):
        emc.fuse(lambda x: x.__iadd__(1))(np.broadcast_to(np.float32(1), 3))


def test_a_fused_function_updates_host_data_however_it_is_written():
    kernel, ones = emc.Kernel(SAXPY), emc.ones(4)

    @emc.fuse
    def step(y, records):
        kernel.run(4, ones, y, 2.0)  # From the second call on, this launch is a cached one.
        records[1]["mass"] = y[0]

    y, records = np.zeros(4, "f4"), np.zeros(2, [("mass", "f4"), ("id", "i4")])
    for count in range(1, 6):
        step(y, records)
        assert (y.tolist(), records["mass"].tolist()) == ([2 * count] * 4, [0, 2 * count])


def test_a_fused_function_downloads_only_the_arguments_that_it_writes():
    arrays = [np.ones(100, "f4") for _ in range(20)]
    with emc.profile() as profile:
        emc.fuse(lambda each: each[3].__iadd__(sum(each)))(arrays)
    assert [x[0] for x in arrays] == [1] * 3 + [21] + [1] * 16
    assert [each.direction for each in profile.transfers].count("download") == 1


@pytest.mark.parametrize("dtype", ["f4", "u1", ">i2"])
@pytest.mark.parametrize(
    "parts",
    [
        "h[:3], h[1:]",
        "h[:], h[:]",
        "h, h.T",
        "h[::-1, 1:], h[:, :4]",
        "h[:, 0], h[:, 1]",
        "h[1:3, 1], h[2]",
        "h, np.broadcast_to(h[1], (2, 5))",
    ],
)
def test_host_arguments_that_overlap_see_each_others_writes(parts, dtype):
    def function(a, b):
        a += 1
        total = b.sum()
        a *= 2
        return total + b.max()

    expected, given = np.arange(50).reshape(2, 5, 5).astype(dtype) % 25
    result = emc.fuse(function)(*eval(parts, {"h": (given := given.astype(dtype)), "np": np}))
    assert result.item() == function(*eval(parts, {"h": expected, "np": np}))
    assert given.tolist() == expected.tolist()


def test_host_arguments_cannot_overlap_in_different_byte_orders():
    values = np.ones(4, ">f4")
    with pytest.raises(emc.ArgumentError, match="different byte orders"):
        emc.fuse(lambda a, b: a + 1)(values, values.view("u1"))


def test_several_reductions_are_planned_alike_every_time(vulkan):
    def function(x):
        return x - x.sum((0, 2), keepdims=True) * x.max(2, keepdims=True)

    a, names = whole_numbers((1, 5, 20), 1), set()
    x = emc.asarray(a, device=vulkan)
    for _ in range(50):
        vulkan._engine.plans.clear()
        with emc.profile() as profile:
            assert_close(emc.fuse(function)(x), function(a))
        names.add(tuple(launch.name for launch in profile.launches))
    assert len(names) == 1
