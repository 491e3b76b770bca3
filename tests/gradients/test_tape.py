"""What `grad` and its kin do with ordinary programs, and what they refuse."""

import dataclasses
import gc
import inspect
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from gradients.differences import assert_gradient
from ops.samples import noise
from support import STRESS, slow

import emcompute as emc
from emcompute.arrays.ufuncs.declaring import CALLS
from emcompute.runtime.capture import tapes

DOUBLE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= 2; }
"""


@pytest.fixture
def x(vulkan):
    yield emc.asarray([1.0, 2.0, 3.0], device=vulkan)
    gc.collect()
    assert not tapes


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def test_gradients_have_the_containers_of_their_arguments(x):
    def value(tree, scale, other):
        return (tree["a"][0] * tree["b"].first).sum() * scale + other.sum(), {"seen": other + 1}

    tree = {"a": [x, x], "b": Pair(x * 2, None)}
    (result, aux), (by_tree, by_scale) = emc.value_and_grad(value, (0, -2), True)(tree, 2.0, x)
    assert (result.item(), by_scale.item(), aux["seen"].tolist()) == (62, 28, [2, 3, 4])
    assert [each.tolist() for each in by_tree["a"]] == [[4, 8, 12], [0, 0, 0]]
    assert (by_tree["b"].first.tolist(), by_tree["b"].second) == ([2, 4, 6], None)


def test_python_may_branch_and_loop_on_values(x):
    def value(y):
        while y.sum() < 20:
            y = y * y if y[1] > 1.5 else y + 1
        return y[int(y.argmax())]

    assert emc.grad(value)(x).tolist() == [0, 0, 108]


def test_the_callers_array_is_neither_changed_nor_followed(x):
    def value(y):
        y *= x
        return y.sum()

    assert emc.grad(value)(x).tolist() == x.tolist() == [1, 2, 3]


def test_a_saved_value_outlasts_writes(x):
    factor, doubler = x * 10, emc.Kernel(DOUBLE, device=x.device)
    result, pull_back = emc.vjp(lambda y: emc.exp(y - y) * y * factor, x)
    for change in (
        lambda: factor.write(np.zeros(3, "f4")),
        lambda: doubler.run(3, result),
        lambda: factor.fill(7),
    ):
        change()
        assert pull_back([1.0, 1.0, 2.0])[0].tolist() == [10, 20, 60]


def random_program(seed):
    def program(xp, *given):
        rng, arrays = np.random.default_rng(seed), [each * 1 for each in given]

        def part():
            whole, (top, left) = arrays[rng.integers(len(arrays))], rng.integers(3, size=2)
            found = whole[top : top + 2, left : left + 2] if top + left else whole[::2, ::-3]
            return found.T if rng.random() < 0.3 else found

        for kind in rng.integers(8, size=14):
            a, b, c = part(), part(), part()
            if kind == 0:
                a[...] = xp.tanh(b * c)
            elif kind == 1:
                a *= b
            elif kind == 2:
                a[...] = b
            elif kind == 3:
                a[0] = rng.random(2)
            elif kind == 4:
                xp.matmul(b, c, out=a)
            elif kind == 5:
                a[1, 0] -= b.sum() * c[0, 1]
            elif kind == 6:
                a[[1, 1], [0, 1]] = b[0] * 0.5
            else:
                arrays.append(xp.tanh(arrays[-1]) * a.mean())
        return arrays

    return program


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 8 * STRESS))])
def test_random_programs_that_write_in_place(vulkan, seed):
    def checkpointed(xp, *given):
        own = emc.checkpoint(emc.checkpoint(program) if seed % 3 else program)
        return (program if xp is np else own)(xp, *given)

    program = random_program(seed)
    for each in (program, checkpointed):
        assert_gradient(vulkan, each, (4, 4), (4, 4), seed=seed, twice=seed % 4 == 1)


@pytest.mark.slow
def test_a_checkpoint_keeps_less_and_repeats_its_random_draws(vulkan):
    def steps(y, rng):
        for _ in range(10):
            y = emc.tanh(y * rng.random(y.shape, "f4") + 0.1)
        return y

    def value(y, stage):
        rng = emc.random.default_rng(0, device=vulkan)
        for _ in range(10):
            y = stage(y, rng)
        return (y * 1e30).sum()

    y, found, peaks = emc.asarray(noise((50_000,), "f4"), device=vulkan), [], []
    for stage in (emc.checkpoint(steps), steps):
        found.append(emc.grad(value)(y, stage).numpy())
        peaks.append(vulkan.memory().peak)
    assert found[0].any()
    np.testing.assert_allclose(*found, 1e-4, 1e-30)
    assert peaks[0] < peaks[1] / 3


def test_checkpoints_see_values_from_before_a_write(x):
    def bumped(y):
        y += 1
        return (y * y).sum()

    def penalty(y):
        return (emc.grad(lambda z: z.__imul__(z * 1).sum())(y) ** 2).sum()

    assert emc.grad(emc.checkpoint(emc.checkpoint(bumped)))(x).tolist() == [4, 6, 8]
    assert emc.grad(emc.checkpoint(lambda y: penalty(y * 1)))(x).tolist() == [8, 16, 24]
    rng = emc.random.default_rng(0, device=x.device)
    dropped = emc.checkpoint(emc.checkpoint(lambda y: emc.nn.dropout(y, generator=rng)))
    result, pull_back = emc.vjp(dropped, ones := emc.ones(30, device=x.device))
    assert pull_back(ones)[0].tolist() == result.tolist()


def test_a_checkpoint_keeps_the_order_of_an_operand_that_is_written_later(vulkan):
    def function(x):
        y = x * 1
        z = emc.checkpoint(lambda a: emc.sin(a * 2))(y.T)
        y += 1
        return z.sum()

    values = np.arange(6, dtype="f4").reshape(2, 3) / 5
    found = emc.grad(function)(emc.asarray(values, device=vulkan))
    np.testing.assert_allclose(found.numpy(), 2 * np.cos(2 * values), atol=1e-6)


def test_records_carry_gradients_only_in_their_fields(x):
    def value(y, moved):
        records = emc.zeros(3, [("a", "f4"), ("n", "i4")], y.device)
        records["a"], records["n"] = y, 7
        return (moved(records)["a"] ** 2).sum()

    assert emc.grad(value)(x, lambda records: records).tolist() == [2, 4, 6]
    for moved in (emc.Array.copy, lambda records: records[[1, 0]]):
        with pytest.raises(emc.UnsupportedError, match="one field of a structured array"):
            emc.grad(value)(x, moved)


def test_what_a_mask_leaves_out_has_no_slope(x):
    found = emc.grad(lambda y: emc.divide(1, y, out=y * 0, where=y != 0).sum())(x - 1)
    assert found.tolist() == [0, -1, -0.25]


def test_a_rule_keeps_its_own_copy_of_host_data(x):
    scratch, own = np.float32([1, 2, 4]), emc.custom_vjp(lambda y: y * scratch)
    own.defvjp(lambda y: (y * scratch, scratch), lambda kept, g: (g * kept,))
    pull_back = emc.vjp(own, x)[1]
    scratch[:] = 9
    assert pull_back(x)[0].tolist() == [1, 4, 12]


def test_a_wgsl_kernel_needs_a_rule(x):
    doubler = emc.Kernel(DOUBLE, device=x.device)

    def doubled(y):
        doubler.run(3, y := y.copy())
        return y

    with pytest.raises(emc.UnsupportedError, match=r"the kernel main .* custom_vjp"):
        emc.grad(lambda y: doubled(y).sum())(x)
    assert emc.grad(lambda y: (doubled(emc.stop_gradient(y)) * y).sum())(x).tolist() == [2, 4, 6]
    own = emc.custom_vjp(doubled)
    with pytest.raises(emc.ArgumentError, match="doubled has no derivative yet"):
        emc.grad(lambda y: own(y).sum())(x)
    own.defvjp(lambda y: (doubled(y), None), lambda _, g: (doubled(g),))
    assert emc.grad(lambda y: (own(y) * y).sum())(x).tolist() == [4, 8, 12]


@pytest.mark.slow
def test_mistakes_in_rules(x):
    def with_rules(forward, backward):
        (own := emc.custom_vjp(lambda y: y)).defvjp(forward, backward)
        return own

    for value, message in [
        (lambda y: with_rules(lambda z: z * 1, print)(y), r"return \(result, residuals\)"),
        (lambda y: with_rules(lambda z: (z * y, 0), print)(y), "not among its arguments"),
        (lambda y: with_rules(lambda z: (z.__imul__(3), 0), print)(y), "writes to an argument"),
        (lambda y: with_rules(lambda z: (z, 0), lambda _, g: g)(y), "its backward rule returns"),
        (lambda y: with_rules(lambda z: (z, 0), lambda _, g: (g[:1],))(y), r"has shape \(1,\)"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            emc.grad(lambda y, value=value: value(y).sum())(x)


@pytest.mark.parametrize(
    "leave",
    [
        lambda y: y.numpy(),
        lambda y: float(y[0]),
        lambda y: (y * 2).tolist(),
        np.asarray,
        lambda y: np.unwrap(np.array([y[0], y[1]])),
        lambda y: emc.linalg.eig(emc.outer(y, y)),
        lambda y: y.to_device(emc.Device(backend="vulkan")),
    ],
)
def test_a_value_does_not_leave_with_its_gradient(x, leave):
    def value(y, seen):
        leave(seen(y))
        return y.sum()

    with pytest.raises(emc.ArgumentError, match="stop_gradient"):
        emc.grad(value)(x, lambda y: y)
    assert emc.grad(value)(x, emc.stop_gradient).tolist() == [1, 1, 1]


def test_a_value_that_carries_a_gradient_can_be_printed(x):
    shown = []
    emc.grad(lambda y: shown.extend([repr(y), f"{y.sum():.1f}"]) or y.sum())(x)
    assert shown == [repr(x), "6.0"]


def test_bad_arguments(x):
    (derived := Pair(x, x)).turned = x.T
    for call, message in [
        (lambda: emc.grad(emc.square)(x), r"the result is float32 of shape \(3,\)"),
        (lambda: emc.grad(emc.argmax)(x), "the result is int64"),
        (lambda: emc.grad(emc.sum)(x.astype(int)), "argument 0 holds int64"),
        (lambda: emc.grad(emc.sum)({"name": "text"}), "argument 0 holds str"),
        (lambda: emc.grad(emc.sum, 1)(x), "argnums is 1"),
        (lambda: emc.grad(emc.sum, has_aux=True)(x), "return a pair"),
        (lambda: emc.grad(x), "takes a function"),
        (lambda: emc.vjp(lambda y: SimpleNamespace(y=y), x), "the result holds SimpleNamespace"),
        (lambda: emc.stop_gradient(SimpleNamespace(y=x)), "x holds SimpleNamespace"),
        (lambda: emc.vjp(print, derived), "'turned', which is no field of Pair"),
        (lambda: emc.vjp(emc.square, x)[1](x[:2]), r"a cotangent has shape \(2,\)"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            call()


def test_a_replay_neither_hides_a_gradient_nor_spoils_a_saved_value(x):
    with emc.record() as step:
        factor = x * 2
    step.replay()
    pull_back = emc.vjp(lambda y: y * factor, x)[1]
    x += 1
    step.replay()
    assert pull_back([1.0, 1.0, 1.0])[0].tolist() == [2, 4, 6]
    with pytest.raises(emc.ArgumentError, match="a replay has no gradient"):
        emc.grad(lambda y: (x.__setitem__(..., y), step.replay(), factor.sum())[2])(x)


def test_a_recorded_replay_spoils_no_saved_value(vulkan):
    weights, ones = (emc.asarray(x, device=vulkan) for x in ([2.0, 3.0], [1.0, 1.0]))
    with emc.record() as inner:
        weights += 1
    _, pull_back = emc.vjp(lambda x: x * weights, ones)
    with emc.record() as outer:
        inner.replay()
    for times in (0, 3):
        outer.replay(times)
        assert pull_back(ones)[0].tolist() == [2, 3]
    assert weights.tolist() == [5, 6]


def test_a_whole_gradient_can_be_recorded(x):
    with emc.record() as step:
        x -= 0.25 * emc.grad(lambda y: (y * y).sum())(x)
    for _ in range(2):
        step.replay()
    assert x.tolist() == [0.25, 0.5, 0.75]

    def partly(y):
        with emc.record():
            return y.sum()

    with pytest.raises(emc.ArgumentError, match="recorded in part"):
        emc.grad(partly)(x)


@pytest.mark.slow
def test_threads_take_gradients_at_once_and_share_one(x):
    together = threading.Barrier(4)

    def power(n):
        def value(y):
            together.wait()
            return (y**n * x).sum()

        return emc.grad(value)(x).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(power, range(4))] == [[n, n * 2**n, n * 3**n] for n in range(4)]
        found = emc.grad(lambda y: sum(pool.map(lambda n: y[n] * y[n], range(3))))(x)
    assert found.tolist() == [2, 4, 6]


def attempts(function, a, b):
    for given in ((a,), (a, b), (a[0], b[0]), (a, 1), ([a, b],), (a[0],), (a, b, b)):
        try:
            found = function(*given)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            if "stop_gradient" in str(error):
                raise
            continue
        found = found if isinstance(found, tuple | list) else [found]
        return [y for y in found if isinstance(y, emc.Array) and y.dtype.kind in "fc"]
    return []


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(each, id=f"{module.__name__}.{name}")
        for module in (emc, emc.linalg, emc.fft)
        for name in module.__all__
        if callable(each := getattr(module, name)) and not inspect.isclass(each)
        if name not in ("empty_like", "isdtype", "set_printoptions", "stop_gradient")
        if not any(
            name == key[0] for key in CALLS
        )  # The element-wise functions have a test of their own.
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_no_function_loses_a_gradient_silently(vulkan, function):
    """Whichever floats it gives have the right slope, unless it says that it has none."""
    rng = np.random.default_rng(3)
    start, way = rng.uniform(0.1, 0.3, (2, 3, 3)) + 0.6 * np.eye(3), rng.normal(size=(2, 3, 3))
    start, way = (each + each.swapaxes(1, 2) for each in (start / 2, way))

    def value(both):
        found = attempts(function, *[each.copy() for each in both])
        weights = [1 + np.arange(y.size).reshape(y.shape) % 5 for y in found]
        return sum([(y * w).real.sum() for y, w in zip(found, weights, strict=True)], both[0, 0, 0])

    ahead, behind = (
        value(emc.asarray(start + h * way, device=vulkan)).item() for h in (1e-7, -1e-7)
    )
    try:
        found = emc.grad(value)(emc.asarray(start, device=vulkan)).numpy()
    except (emc.UnsupportedError, emc.ArgumentError) as error:
        assert "gradient" in str(error)  # noqa: PT017
    else:
        assert (found * way).sum() == pytest.approx((ahead - behind) / 2e-7, 1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.sin(x.numpy()), "floats on the host"),
        (lambda x: x[0].item(), "floats on the host"),
        (lambda x: types.SimpleNamespace(value=x * 2), "holds SimpleNamespace"),
    ],
)
def test_a_rule_is_never_skipped_for_a_result_that_is_no_array(vulkan, function, message):
    own = emc.custom_vjp(function)
    own.defvjp(lambda x: (function(x), None), lambda _, g: (g,))
    with pytest.raises(emc.ArgumentError, match=message):
        emc.grad(lambda x: (own(x), x.sum())[1])(emc.ones(2, device=vulkan))


def test_a_rule_is_never_skipped_for_an_argument_inside_an_object(vulkan):
    own = emc.custom_vjp(lambda holder: emc.round(holder.value))
    with pytest.raises(emc.ArgumentError, match="not among its arguments"):
        emc.grad(lambda x: own(types.SimpleNamespace(value=x)).sum())(emc.ones(2, device=vulkan))


@pytest.mark.parametrize("fields", [("u1", "f4"), ("i4", "f8")])
def test_a_gradient_goes_only_through_aligned_fields(vulkan, fields):
    def function(x, align):
        records = emc.zeros(40, np.dtype(",".join(fields), align), vulkan)
        records["f1"] = x
        return records["f1"].sum() + records["f1"][1]

    x = emc.ones(40, device=vulkan)
    assert emc.grad(function)(x, True).tolist() == [1, 2] + [1] * 38
    with pytest.raises(emc.UnsupportedError, match="align=True"):
        emc.grad(function)(x, False)
