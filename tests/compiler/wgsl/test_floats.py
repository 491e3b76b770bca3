"""The float idioms of C give C's results, whatever the driver's compiler takes for granted."""

import numpy as np
import pytest
from support import on_wgpu, wgsl

import emcompute as emc
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.rewrites.lowering import DriverTraits, LaunchTraits, lower
from emcompute.compiler.wgsl.source import Source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 3, -3, 1e8, 1e30, np.inf, -np.inf, np.nan])
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def evaluate(device, forms, a, b, kind="f32", head=""):
    """Each form, an expression or statements that end in one, on each pair of a and b."""
    lines = []
    for number, form in enumerate(forms):
        statements, _, value = form.rpartition(";")
        lines.append(f"{{ {statements}; y[i][{number}] = T({value}); }}")
    body = "let a = x[i][0]; let b = x[i][1];" + "\n".join(lines)
    head = f"{'enable f16;' * (kind == 'f16')} alias T = {kind}; {head}"
    bindings = {"x": "r array<array<T, 2>>", "y": f"w array<array<T, {len(forms)}>>"}
    x = np.stack([a, b], 1).astype(DTYPES[kind])
    y = np.zeros((len(x), len(forms)), x.dtype)
    emc.Kernel(wgsl(body, head=head, **bindings), device=device).run(len(x), x, y)
    return dict(zip(forms, y.T, strict=True))


def two_sum_error(a, b):
    total = a + b
    return (a - (total - (total - a))) + (b - (total - a))


IDIOM_HEAD = """
    struct Pair { high: T, low: T }
    fn is_nan(v: T) -> bool { return v != v; }
    var<private> kept: T;
    fn keep(v: T) { kept = v; }
    fn assign(place: ptr<function, T>, v: T) { *place = v; }
    fn outer(v: T) -> bool { return is_nan(v); }
    fn two_sum(a: T, b: T) -> Pair {
        let s = a + b; let v = s - a; return Pair(s, (a - (s - v)) + (b - v));
    }"""
IDIOMS = {
    "a != a": lambda a, b: a != a,
    "a == a": lambda a, b: a == a,
    "!(a >= a)": lambda a, b: a != a,
    "outer(a * 2)": lambda a, b: a != a,
    "let c = a; x[i][0] != c": lambda a, b: a != a,
    "let v = vec3(b, a, 1); (v != v).y": lambda a, b: a != a,
    "a != b": lambda a, b: a != b,
    "var v = a; assign(&v, b); v != a": lambda a, b: a != b,
    "keep(a); let old = kept; keep(b); old <= kept": lambda a, b: a <= b,
    "var v = array(a, a); let old = v[0]; v[i >> 20] = b; old == v[0]": lambda a, b: a == b,
    "var v = vec2(a); let p = &v; *p = vec2(b); (v >= vec2(a)).y": lambda a, b: b >= a,
    "all(vec2(a) != vec2(b, 7)) && a != 7": lambda a, b: a != b,
    "a - a": lambda a, b: a - a,
    "let d = a - a; d != 0": lambda a, b: ~np.isfinite(a),
    "var v = vec2(a, b); v -= v; v.y": lambda a, b: b - b,
    "let q = a / a; q != q": lambda a, b: np.isnan(a / a),
    "(a + b) - a": lambda a, b: (a + b) - a,
    "-b + (a + b)": lambda a, b: (a + b) - b,
    "(vec2(a) + b - b).x": lambda a, b: (a + b) - b,
    "var s = a; s += b; s -= b; s": lambda a, b: (a + b) - b,
    "var p = Pair(a, 0); let old = p.high; p.high += b; p.low = 1; p.high - old": lambda a, b: (
        (a + b) - a
    ),
    "(a + 3072) - 3072": lambda a, b: (a + 3072) - 3072,
    "two_sum(a, b).low": two_sum_error,
}


def check_idioms(device, kind):
    a, b = (each.ravel().astype(DTYPES[kind]) for each in np.meshgrid(EDGES, EDGES))
    for form, found in evaluate(device, IDIOMS, a, b, kind, IDIOM_HEAD).items():
        np.testing.assert_array_equal(found, IDIOMS[form](a, b), form)


def test_idioms_of_nan_and_rounding(device):
    check_idioms(device, "f32")


@pytest.mark.parametrize("kind", ["f16", on_wgpu("f64")])
def test_idioms_in_other_widths(vulkan, kind):
    if f"shader-{kind}" in vulkan.features:
        check_idioms(vulkan, kind)
    else:
        with pytest.raises(emc.UnsupportedError):
            check_idioms(vulkan, kind)


@pytest.mark.wgpu
def test_large_doubles_are_truncated(vulkan):
    x = np.array([2**32 + 0.5, -(2**40) - 0.5, -0.5, 1.5])
    expected = np.trunc(x)
    emc.Kernel(wgsl("x[id.x] = trunc(x[id.x]);", x="w array<f64>"), device=vulkan).run(4, x)
    assert x.tolist() == expected.tolist()


#: Each adds `v` to the sum `s`, and keeps in `c` what has been lost.
SUMS = {
    "kahan": "let d = v + c; let t = s + d; c = d - (t - s); s = t;",
    "in place": "let old = s; let d = v + c; s += d; c = d; c -= s - old;",
    "neumaier": """let t = s + v;
        if abs(s) >= abs(v) { c += (s - t) + v; } else { c += (v - t) + s; } s = t;""",
    "through pointers": "add(&s, &c, v);",
}


@pytest.mark.parametrize("step", SUMS)
@pytest.mark.parametrize("is_tuned", [False, True])
def test_compensated_sums_are_compensated(device, request, step, is_tuned):
    if is_tuned:
        request.getfixturevalue("tuned")
    head = """fn add(s: ptr<function, f32>, c: ptr<function, f32>, v: f32) {
        let d = v + *c; let t = *s + d; *c = d - (t - *s); *s = t; }"""
    body = f"""var s = 0.0; var c = 0.0;
        for (var k = 0u; k < arrayLength(&x); k++) {{ let v = x[k]; {SUMS[step]} }} y = s + c;"""
    x, y = np.float32([1e8] + [1] * 10_000), np.zeros(1, np.float32)
    emc.Kernel(wgsl(body, head=head, x="r array<f32>", y="w f32"), device=device).run(1, x, y)
    assert y[0] == 100_010_000


def test_a_product_splits_into_its_rounded_value_and_its_error(device):
    head = "fn high(v: f32) -> f32 { let c = 4097 * v; return c - (c - v); }"
    a, b = np.random.default_rng(0).random((2, 99), np.float32) + 1
    (found,) = evaluate(device, ["high(a)"], a, b, head=head).values()
    np.testing.assert_array_equal(found, 4097 * a - (4097 * a - a))


def test_a_guarded_value_may_decide_on_a_barrier(device):
    body = """var at = start; var steps = 0u;
        loop { let next = at + 1; if next - at == 0 { break; }
            at = next; steps++; workgroupBarrier(); }
        y = steps;"""
    y = np.zeros(1, np.uint32)
    emc.Kernel(wgsl(body, y="w u32", start="u f32"), device=device).run(1, y, 2.0**24 - 3)
    assert y[0] == 3


def test_pow_follows_c(device):
    bases = np.float32([0, 1, -1, 2, -2, -3, 10, 0.5, -1.5, -1.03125, np.inf, -np.inf, np.nan])
    exponents = np.float32([0, 1, 2, 3, 7, -1, -2, 0.5, -0.5, 32, 33, -35, 1e9])
    a, b = (each.ravel() for each in np.meshgrid(bases, exponents))
    forms = {
        "pow(a, b)": (a, b),
        "pow(vec3(1, a, 2), vec3(b)).y": (a, b),
        "pow(a, 2)": (a, 2),
        "pow(a, -3.0)": (a, -3),
        "pow(a, 0.0)": (a, 0),
        "pow(-2.0, b)": (-2, b),
    }
    for form, found in evaluate(device, forms, a, b).items():
        x, y = np.broadcast_arrays(*map(np.float32, forms[form]))
        expected = (x.astype(float) ** y).astype(np.float32)
        np.testing.assert_allclose(found, expected, 2e-5, err_msg=form)
        is_exact = np.isin(y, [0, 1, 2, 3, 7]) & (x % 0.5 == 0)
        np.testing.assert_array_equal(found[is_exact], expected[is_exact], form)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = (y[i + 1u] - y[i]) - (y[i] - y[i - 1u]) + pow(y[i], 2.2);",
        "for (var k = 0u; k < i; k++) { let t = y[k]; y[k] += y[i]; y[i] = t - y[i]; }",
        "var mean = y[0]; let d = y[i] - mean; mean += d / 2; y[0] = d * (y[i] - mean);",
        "var v = y[i]; v -= y[0]; v = v * 2 + y[0]; y[i] = v + f32((i + 1u) - i);",
    ],
)
def test_other_arithmetic_is_left_alone(body):
    interface = Interface(Source(wgsl(body, y="w array<f32>"), None), None)
    assert lower(interface, DriverTraits(), "none", LaunchTraits()).text is None


@pytest.mark.parametrize("three", ["W[k]", "select(0.5, 3.0, k > 0)", "ldexp(1.5, k)"])
def test_floats_that_are_chosen_from_literals_at_run_time(device, three):
    body = f"y[0] = pow({three}, 2.0); y[1] = {three} / {three}; y[2] = ({three} + 2.0) - {three};"
    source = wgsl(body, head="const W = array(0.5, 3.0);", k="u i32", y="w array<f32>")
    y = np.zeros(3, np.float32)
    emc.Kernel(source, device=device).run(1, 1, y)
    assert y.tolist() == pytest.approx([9, 1, 2])
