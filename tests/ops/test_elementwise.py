"""Element-wise operations against NumPy, with the tolerances of docs/operations.md."""

import logging
import operator

import numpy as np
import pytest
from ops.samples import DTYPES, assert_bits, assert_close, edges, random, random_shape, scattered
from support import mostly_slow

import emcompute as emc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CURVES = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh
    acosh atanh cbrt"""
SURFACES = "pow atan2 hypot logaddexp"
TRANSCENDENTAL = f"{CURVES} {SURFACES}".split()
UNARY = f"""negative positive conj reciprocal abs sign signbit square sqrt floor ceil round rint
    trunc radians degrees logical_not bitwise_invert isnan isinf isfinite {CURVES}""".split()
BINARY = f"""add subtract multiply divide floor_divide remainder fmod maximum minimum fmax fmin
    copysign nextafter heaviside equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
    {SURFACES}""".split()
TOLERANCES = {
    **dict.fromkeys(("divide", "reciprocal", "sqrt", "floor_divide", "radians", "degrees"), 3e-7),
    **dict.fromkeys(TRANSCENDENTAL, 1e-6),
    **dict.fromkeys(("exp", "pow"), 2e-5),
}


def reference(name, *values):
    """NumPy's result, with 0 where it leaves the reciprocal of an integer open."""
    if name == "reciprocal" and values[0].dtype.kind != "f":
        return np.where(values[0] == 0, 0, np.reciprocal(values[0]))
    return getattr(np, name)(*values)


def allowed(name, *operands):
    """A negative power of an integer is an error, so exponents lose their sign bit."""
    if name != "pow" or operands[-1].dtype.kind != "i":
        return operands
    return operands[0], operands[1] & np.iinfo(operands[1].dtype).max


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("names", [UNARY, BINARY], ids=["unary", "binary"])
def test_values(device, dtype, names):
    rng = np.random.default_rng(0)
    grid = np.meshgrid(*[edges(dtype)] * (1 + (names is BINARY)))
    values = [np.concatenate([axis.ravel(), random(rng, 500, dtype)]) for axis in grid]
    arrays = [emc.asarray(v, device=device) for v in values]
    expected = {}
    for name in names:
        try:
            result = reference(name, *allowed(name, *values))
        except TypeError:
            with pytest.raises(emc.ArgumentError, match=f"{name} is not defined for {dtype}"):
                getattr(emc, name)(*arrays)
            continue
        # test_doubles.py has these, which take long to compile where they are emulated.
        if not (name in TRANSCENDENTAL and result.dtype == np.float64):
            expected[name] = result
    # Fused, so that a few kernels are compiled and not hundreds.
    found = emc.fuse(
        lambda *x: {name: getattr(emc, name)(*allowed(name, *x)) for name in expected}
    )(*arrays)
    for name, result in expected.items():
        print(name)
        rtol, atol = TOLERANCES.get(name, 0), 0
        if result.dtype.kind == "f":
            scale = {2: 1e-3 / (rtol or 1), 4: 1, 8: 2e-9}[result.itemsize]
            rtol, atol = (
                rtol * scale,
                np.finfo(result.dtype).tiny if result.itemsize > 2 else rtol and 6e-8,
            )
        if name == "logaddexp":  # Near its zero, two terms cancel.
            atol = np.finfo(result.dtype).eps
        assert_close(found[name], result, rtol, atol)


def test_sines_are_accurate_near_their_zeros(device):
    angles = (np.arange(1, 3000) * (np.pi / 2)).astype(np.float32)
    angles = np.concatenate([angles, np.nextafter(angles, 0)])
    x = emc.asarray(angles, device=device)
    for name in ("sin", "cos"):
        expected = getattr(np, name)(angles.astype(np.float64)).astype(np.float32)
        assert_close(getattr(emc, name)(x), expected, TOLERANCES[name])


def test_a_warm_call_tells_apart_the_numbers_that_matter(vulkan):
    small, halves = np.uint8([0, 200]), np.float16([1, -1])
    x, y = emc.asarray(small, device=vulkan), emc.asarray(halves, device=vulkan)
    for number in (1, 127, 128, 255, 256, -1, 2**31, 1, True, np.int8(-3), np.float32(0.5)):
        assert_close(x < number, small < number)
    for number in (1.5, 65504.0, 65519.0, 65520.0, -1e300, np.nan, 70000, 2**64, 2):
        assert_close(y * number, halves * number)
    assert_close(x + 255, small + 255)
    with pytest.raises(emc.ArgumentError, match="256 is out of the range of uint8"):
        x + 256
    x.sum(0)
    with pytest.raises(emc.ArgumentError, match="axis is 0.0"):
        x.sum(0.0)


def test_exact_cases_are_exact(device):
    n = np.arange(1, 3001, dtype=np.float32)
    x = emc.asarray(n, device=device)
    assert_close((x * x) / x, n)
    assert_close((x * 0.25) ** 2, (n * 0.25) ** 2)
    assert_close(emc.log2(2 ** x[:100]), n[:100])
    assert np.signbit((-(x * 0)).numpy()).all()


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_astype(device, source):
    values = np.concatenate([edges(source), random(np.random.default_rng(1), 300, source)])
    array = emc.asarray(values, device=device)
    for target in DTYPES:
        found, expected = array.astype(target).numpy(), values.astype(target)
        if source.kind == "f" and target.kind in "iu":  # NumPy leaves the rest undefined.
            ends = np.iinfo(target)
            inside = (values.astype("f8") > ends.min - 1) & (values.astype("f8") < ends.max)
            found, expected = found[inside], expected[inside]
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=str(target))


def test_floats_out_of_an_integers_range_saturate(device):
    x = emc.asarray([np.nan, 1e20, -1e20, -3.9], device=device)
    assert_close(x.astype(np.int32), np.int32([0, 2**31 - 1, -(2**31), -3]))
    assert_close(x.astype(np.uint32), np.uint32([0, 2**32 - 1, 0, 0]))


def test_every_half_survives_and_rounds_as_in_numpy(device):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    assert_close(emc.asarray(halves, device=device).astype(np.float32), halves.astype(np.float32))
    finite = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    middles = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65519.9, 65520]))
    values = np.concatenate([middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf)])
    assert_close(emc.asarray(values, device=device).astype(np.float16), values.astype(np.float16))


def test_promotion(vulkan):
    for a in DTYPES:
        x = np.ones(2, a)
        for other in [*(np.ones(2, b) for b in DTYPES), 1, 1.5, True, np.float32(2)]:
            expected = (x + other).dtype
            seen = []
            emc.fuse(lambda p, q, seen=seen: seen.append((p + q).dtype))(
                emc.asarray(x, device=vulkan), other
            )
            assert seen == [expected], (a, other)


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod", "pow", "maximum", "less"])
def test_integers_that_are_widened_on_the_way(device, name):
    a, b = np.meshgrid(edges(np.dtype("i8")), edges(np.dtype("i4")))
    for p, q in (allowed(name, a, b), allowed(name, b, a)):
        assert_close(
            getattr(emc, name)(emc.asarray(p, device=device), q),
            reference(name, p.astype("i8"), q.astype("i8")),
        )


def test_a_quotient_of_zero_has_its_sign(device):
    a, b = np.float32([-0.0, -0.0, 0.0, -1, 1]), np.float32([2, -2, -2, -np.inf, 5])
    assert_bits(emc.asarray(a, device=device) // b, a // b)


def test_comparisons_across_types_are_exact(vulkan):
    small = emc.asarray(np.uint8([0, 255]), device=vulkan)
    for number in (-1, 255, 300, 2**40, 2**63):
        assert_close(small < number, np.uint8([0, 255]) < number)
    signed, unsigned = np.int64([-1, 5, 2**62]), np.uint64([2**64 - 1, 5, 2**62 + 1])
    for compare in (operator.lt, operator.eq, operator.ge):
        assert_close(
            compare(emc.asarray(signed, device=vulkan), unsigned), compare(signed, unsigned)
        )
        assert_close(
            compare(unsigned, emc.asarray(signed, device=vulkan)), compare(unsigned, signed)
        )


@pytest.mark.parametrize("limit", [None, 2048])
@pytest.mark.parametrize("dtype", mostly_slow(["u1", "i2", "f4", "i8"], 2))
def test_layouts_broadcasting_and_overlapping_out(backend, sizes, dtype, limit):
    device = emc.Device(
        backend=backend, limits=limit and {"max_storage_buffer_binding_size": limit}
    )
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(dtype.itemsize)
    for _ in range(25):
        shape = random_shape(rng, 5000)
        other = tuple(n if rng.random() < 0.6 else 1 for n in shape)[rng.integers(0, 2) :]
        a, b = random(rng, shape, dtype), random(rng, other, dtype)
        x, y = scattered(rng, a, device), scattered(rng, b, device)
        assert_close(y - x, b - a)
        x -= y
        a -= b
        assert_close(x, a)
        if shape:
            emc.subtract(x[::-1][1:], x[:-1], out=x[1:])
            np.subtract(a[::-1][1:], a[:-1], out=a[1:])
            assert_close(x, a)


def test_many_workgroups_and_transposes(device):
    a = random(np.random.default_rng(2), (3, 1001, 803), np.dtype("f4"))
    x = emc.asarray(a, device=device)
    assert_close(x + x[0, 0], a + a[0, 0])
    assert_close(x.mT * 2, a.mT * 2)
    assert_close(x[0, :20].T.copy(), a[0, :20].T)
    assert_close(x.T, a.T)


def test_operators_scalars_and_host_operands(device):
    a = np.int32([7, -7, 3])
    x = emc.asarray(a, device=device)
    for name in [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "and_",
        "or_",
        "xor",
        "lt",
        "ne",
        "rshift",
    ]:
        apply = getattr(operator, name)
        for _ in range(2):  # The second call takes the short path.
            assert_close(apply(x, 2), apply(a, 2))
            assert_close(apply(5, x), apply(5, a))
        assert_close(apply(a[::-1], x), apply(a[::-1], a))
    y = x.copy()
    for step in range(3):
        y *= x
        y += step
    assert_close(y, ((a * a) * a + 1) * a + 2)
    assert_close(x / 2, np.float64([3.5, -3.5, 1.5]))
    assert_close(-(abs(~x) ** 2), -(abs(~a) ** 2))
    assert_close(emc.where(x > 0, x, 0.5), np.float64([7, 0.5, 3]))
    assert_close(emc.clip(x, -1, [9, 9, 2]), np.int64([7, -1, 2]))
    assert_close(emc.clip(x.astype(np.uint8), -5, 300), a.astype(np.uint8))
    halves = emc.zeros((2, 3), np.float16, device)
    halves[1] = x
    assert_close(halves, np.float16([[0, 0, 0], a]))
    assert (x == None).tolist() == [False] * 3  # noqa: E711


def test_fields_of_packed_records(device):
    records = np.zeros(9, "u1,f4,i2")
    records["f1"], records["f2"] = np.arange(9), -np.arange(9)
    x = emc.asarray(records, device=device)
    x["f1"] *= x["f2"]
    records["f1"] *= records["f2"]
    assert_close(x, records)


def test_whole_powers_of_doubles(vulkan):
    a = np.array([-2.5, 1e-3, 7, 0.0, -0.0, np.inf, -np.inf, np.nan, -1e100, 1e-100, 3e61])
    for exponent in (1, 3, 4, 5, 6, -2, 0):
        with np.errstate(all="ignore"):
            found, expected = emc.asarray(a, device=vulkan) ** exponent, a**exponent
        assert_close(found, expected, 1e-15)
        assert (np.signbit(found.numpy()) == np.signbit(expected))[~np.isnan(a)].all()


def test_new_lengths_and_numbers_do_not_recompile(vulkan, caplog):
    with caplog.at_level(logging.DEBUG, "emcompute"):
        for length in range(2, 300):
            x = emc.asarray(np.ones(length, np.float32), device=vulkan)
            assert emc.sum(x * length).item() == length**2
    sources = [record.getMessage() for record in caplog.records]
    assert len(sources) == 2
    assert "params.scalar1" in sources[0]


def test_the_cache_of_kernels_is_bounded(vulkan, monkeypatch):
    monkeypatch.setattr(vulkan._engine.builtins, "size", 2)
    x = emc.asarray([4.0], device=vulkan)
    assert [f(x).item() for f in (emc.sqrt, emc.abs, emc.sign, emc.sqrt)] == [2, 4, 1, 2]
    assert len(vulkan._engine.builtins) == 2


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (
            lambda x: x + x.T,
            emc.ArgumentError,
            r"add: shapes \(2, 3\) and \(3, 2\) do not broadcast",
        ),
        (lambda x: x + 2**31, emc.ArgumentError, "add: 2147483648 is out of the range of int32"),
        (lambda x: x**-1, emc.ArgumentError, "pow: integers have no power of -1"),
        (lambda x: x & 1.5, emc.ArgumentError, "bitwise_and is not defined for int32 and float"),
        (lambda x: x.__iadd__(0.5), emc.ArgumentError, "add: float64 values do not fit .* int32"),
        (lambda x: emc.abs(x, out=x[0]), emc.ArgumentError, r"shape \(2, 3\), but out has \(3,\)"),
        (lambda x: emc.abs(x, out=np.ones(3)), emc.ArgumentError, "abs: out is a ndarray"),
        (lambda x: x + "1", emc.ArgumentError, "add: '1' is no array or number"),
        (lambda x: x + np.clongdouble(1j), emc.UnsupportedError, "cannot hold c"),
        (lambda x: x + emc.ones(1, device=emc.Device(0)), emc.ArgumentError, "different Devices"),
        (lambda x: -emc.zeros(1, "i4,i4", x.device), emc.UnsupportedError, "negative: there is no"),
        (lambda x: bool(x > 0), emc.ArgumentError, "not a single value.*any"),
    ],
)
def test_bad_input(vulkan, use, error, message):
    x = emc.ones((2, 3), np.int32, vulkan)
    x + 1
    with pytest.raises(error, match=message):
        use(x)
    assert_close(x, np.ones((2, 3), np.int32))
