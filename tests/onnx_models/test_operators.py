"""What the standard's own tests leave out, against ONNX Runtime."""

from fractions import Fraction

import numpy as np
import pytest
from onnx_models.building import assert_agrees, floats, model_of

import emcompute as emc

ATTENTION = """
g (float[B, H, T, D] q, float[B, H, D, S] k, float[B, H, S, D] v, float[?, ?, ?, ?] mask)
    => (float[B, H, T, D] y) {{ {} y = MatMul(weights, v) }}"""
SCORES = "s = MatMul(q, k) t = Div(s, c) u = Add(t, mask)"
BOTH_SCALED = "a = Mul(q, c) b = Mul(c, k) s = MatMul(a, b) u = Add(mask, s) w = Softmax(u)"


def attention_inputs(mask=(2, 1, 1, 7)):
    hidden = np.where(floats(*mask) > 0.5, np.finfo(np.float32).min, 0).astype(np.float32)
    hidden[-1] = np.finfo(np.float32).min  # Its queries weigh all keys alike.
    return {
        "q": floats(2, 3, 5, 8),
        "k": floats(2, 3, 8, 7),
        "v": floats(2, 3, 7, 8),
        "mask": hidden,
    }


@pytest.mark.parametrize(
    "steps",
    [
        f"{SCORES} weights = Softmax<axis=3>(u)",
        f"{BOTH_SCALED} n = IsNaN(w) weights = Where(n, zero, w)",
    ],
)
def test_attention_from_parts_is_one_kernel(vulkan, steps):
    model = model_of(ATTENTION.format(steps), c=0.7, zero=np.float32([0]))
    names = assert_agrees(model, attention_inputs(), vulkan)
    assert [name for name in names if name != "copy"] == ["scaled_dot_product_attention"]


@pytest.mark.parametrize(("axis", "c"), [(2, 0.7), (3, abs(floats(7)) + 1)])
def test_parts_that_only_look_like_attention_run_as_they_are(vulkan, axis, c):
    model = model_of(ATTENTION.format(f"{SCORES} weights = Softmax<axis={axis}>(u)"), c=c)
    inputs = attention_inputs() | {"mask": floats(2, 1, 5, 7)}
    assert "scaled_dot_product_attention" not in assert_agrees(model, inputs, vulkan)


NORM = """g (float[3, 16, 16] x) => (float[3, 16, 16] y {1}) {{
    m = ReduceMean<axes=[{0}]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[{0}]>(p)
    e = Add(v, epsilon) s = Sqrt(e) n = Div(d, s) w = Mul(n, weight) y = Add(w, bias) }}"""


@pytest.mark.parametrize(
    ("axis", "more", "is_ours"),
    [(-1, "", True), (1, "", False), (2, ", float[3, 16, 16] n", False)],
)
def test_a_norm_from_parts_is_ours_if_it_is_over_rows_and_hides_nothing(
    vulkan, axis, more, is_ours
):
    affine = {"weight": floats(16), "bias": floats(16, seed=1)}
    model = model_of(NORM.format(axis, more), two=2.0, epsilon=1e-3, **affine)
    assert (assert_agrees(model, {"x": floats(3, 16, 16)}, vulkan) == ["layer_norm"]) == is_ours


@pytest.mark.parametrize(("root", "is_ours"), [(2**0.5, True), (1.4, False)])
def test_gelu_from_parts_needs_its_own_constants(vulkan, root, is_ours):
    steps = "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
    model = model_of(f"g (float[9] x) => (float[9] y) {{ {steps} }}", root=root, one=1.0, half=0.5)
    (name,) = assert_agrees(model, {"x": floats(9)}, vulkan)
    assert ("erf" not in name) == is_ours


def test_repeated_nodes_run_once_unless_they_differ_or_draw(vulkan):
    text = """g (float[2, 3] x) => (float[] a, float[] b, float[] c, float[] d) {
        a = CumSum(x, one) b = CumSum(x, other) c = CumSum<reverse=1>(x, one) d = Add(a, b) }"""
    model = model_of(text, one=1, other=1)
    assert_agrees(model, {"x": floats(2, 3)}, vulkan)
    assert [node.op for node in emc.onnx.load(model, vulkan)._graph.nodes].count("CumSum") == 2
    text = """g (float[9] x) => (float[9] y) {
        a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"""
    assert emc.onnx.load(model_of(text), vulkan)(x=floats(9))["y"].all()


def test_a_batch_norm_is_folded_into_its_convolution(vulkan):
    text = """g (float[2, 3, 9, 9] x) => (float[2, 8, 9, 9] y) {
        c = Conv<pads=[1, 1, 1, 1]>(x, w) y = BatchNormalization<epsilon=0.1>(c, s, b, m, v) }"""
    arrays = {name: floats(8, seed=n) ** 2 for n, name in enumerate("sbmv")}
    model = model_of(text, w=floats(8, 3, 3, 3), **arrays)
    assert_agrees(model, {"x": floats(2, 3, 9, 9)}, vulkan)
    assert [node.op for node in emc.onnx.load(model, vulkan)._graph.nodes] == ["Conv"]


@pytest.mark.parametrize(
    ("bits", "block", "length", "zeros", "rows"),
    [
        (4, 32, 96, None, 1),
        (4, 64, 192, np.uint8, 11),
        pytest.param(8, 32, 64, np.uint8, 2, marks=pytest.mark.slow),
        pytest.param(4, 32, 64, np.float32, 1, marks=pytest.mark.slow),
        pytest.param(4, 16, 40, np.uint8, 3, marks=pytest.mark.slow),
    ],
)
def test_matmul_n_bits(device, bits, block, length, zeros, rows):
    rng, blocks = np.random.default_rng(0), -(-length // block)
    arrays = {"w": rng.integers(0, 256, (20, blocks, block * bits // 8), np.uint8)}
    arrays["scales"] = floats(20, blocks)
    if zeros:
        packed = rng.integers(0, 256, (20, -(-blocks * bits // 8)), np.uint8)
        arrays["zeros"] = packed if zeros is np.uint8 else floats(20, blocks) + 8
    text = f"""g (float[1, R, {length}] x) => (float[1, R, 20] y) {{
        y = com.microsoft.MatMulNBits<K={length}, N=20, bits={bits}, block_size={block}>
            (x, {", ".join(arrays)}) }}"""
    model = model_of(text, **arrays)
    assert_agrees(model, {"x": floats(1, rows, length)}, device)
    (weight,) = emc.onnx.load(model, device)._graph.constants.values()
    assert isinstance(weight, emc.nn.QuantizedWeight) == (block >= 32)


@pytest.mark.slow
@pytest.mark.parametrize(("past", "tokens", "room"), [(0, 5, 0), (6, 1, 0), (4, 3, 0), (6, 1, 4)])
def test_group_query_attention(vulkan, past, tokens, room):
    text = """g (float[1, T, 64] q, float[1, T, 32] k, float[1, T, 32] v, float[1, 2, P, 16] keys,
        float[1, 2, P, 16] values, int32[1] last, int32 total) => (float[1, T, 64] y) {
        y, new_keys, new_values = com.microsoft.GroupQueryAttention
            <num_heads=4, kv_num_heads=2, do_rotary=1>(q, k, v, keys, values, last, total, cos, sin)
    }"""
    inputs = {n: floats(1, tokens, 64 if n == "q" else 32, seed=ord(n)) for n in "qkv"}
    inputs |= {n: floats(1, 2, past + room, 16, seed=len(n)) for n in ("keys", "values")}
    inputs |= {"last": np.int32([past + tokens - 1]), "total": np.array(past + tokens, np.int32)}
    angles = floats(16, 8)
    assert_agrees(model_of(text, cos=np.cos(angles), sin=np.sin(angles)), inputs, vulkan)


X = {"x": floats(2, 4, 6, 32)}
ROWS = {"x": floats(2, 5, 32)}
STEPS = {"x": floats(5, 3, 4), "n": np.int32([5, 2, 3])}
GATES = lambda count: {  # noqa: E731
    "w": floats(2, count * 6, 4),
    "r": floats(2, count * 6, 6),
    "b": floats(2, count * 12),
}
BOTH_WAYS = '<hidden_size=6, direction="bidirectional"'
BY_FLOOR = 'coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
NODES = [
    ("Softmax<axis=2>(x)", 11, X, {}),
    ('Resize<mode="linear">(x, s)', 10, X, {"s": np.float32([1, 1, 1.5, 2])}),
    ("Resize(x, s)", 10, X, {"s": np.float32([1, 1, 0.6, 1.2])}),
    (f'Resize<{BY_FLOOR}>(x, "", s)', 13, {"x": floats(10, 10)}, {"s": np.float32([0.6, 1.2])}),
    (f'Resize<{BY_FLOOR}>(x, "", "", n)', 13, {"x": floats(14, 21)}, {"n": [18, 27]}),
    ("Slice(x, a, b, c, d)", 13, X, {"a": [-2], "b": [2**63 - 1], "c": [3], "d": [-1]}),
    ("SpaceToDepth<blocksize=2>(x)", 13, {"x": floats(0, 3, 4, 4)}, {}),
    ("Upsample(x, s)", 9, X, {"s": np.float32([1, 1, 2, 3])}),
    ('Resize<mode="linear">(x, "", s)', 13, X, {"s": np.float32([1, 1, 2, 0.5])}),
    ("Slice<starts=[1], ends=[-1], axes=[2]>(x)", 9, X, {}),
    ("Slice(x, a, b, c, d)", 13, X, {"a": [-99], "b": [-100], "c": [3], "d": [-1]}),
    ("Pad<pads=[0, 0, 1, -2, 0, 0, 0, 3], value=2.0>(x)", 10, X, {}),
    ("Clip<min=-0.5, max=0.25>(x)", 10, X, {}),
    ("Conv<pads=[0, 2, 1, 0], group=2, strides=[1, 2]>(x, w)", 17, X, {"w": floats(6, 2, 3, 3)}),
    ("AveragePool<kernel_shape=[3, 3], pads=[0, 1, 1, 2], count_include_pad=1>(x)", 17, X, {}),
    (f"LSTM{BOTH_WAYS}>(x, w, r, b, n)", 14, STEPS, GATES(4)),
    (f"GRU{BOTH_WAYS}, linear_before_reset=1>(x, w, r, b, n)", 14, STEPS, GATES(3)),
    ("SimplifiedLayerNormalization<axis=-1, epsilon=0.1>(x, g)", 17, ROWS, {"g": floats(32)}),
    ("com.microsoft.SkipLayerNormalization(x, x, g, g, g)", 17, ROWS, {"g": floats(32)}),
    ("com.microsoft.SkipSimplifiedLayerNormalization(x, x, g)", 17, ROWS, {"g": floats(32)}),
    ("com.microsoft.BiasGelu(x, g)", 17, ROWS, {"g": floats(32)}),
    ("com.microsoft.FastGelu(x, g)", 17, ROWS, {"g": floats(32)}),
    ("com.microsoft.QuickGelu(x)", 17, ROWS, {}),
    *[
        (
            f"com.microsoft.RotaryEmbedding<interleaved={interleaved}>(x, p, c, s)",
            17,
            ROWS,
            {"p": places, "c": floats(9, 8), "s": floats(9, 8, seed=1)},
        )
        for interleaved, places in [(0, [3]), (1, np.arange(10).reshape(2, 5) % 9)]
    ],
]


def model_of_node(node, opset, inputs, constants):
    """Its output has the dtype of the input `x`."""
    types = {name: "float" if x.dtype.kind == "f" else x.dtype for name, x in inputs.items()}
    declared = ", ".join(f"{dtype}[] {name}" for name, dtype in types.items())
    return model_of(f"g ({declared}) => ({types['x']}[] y) {{ y = {node} }}", opset, **constants)


@pytest.mark.slow
@pytest.mark.parametrize(("node", "opset", "inputs", "constants"), NODES, ids=[n[0] for n in NODES])
def test_a_node(device, node, opset, inputs, constants):
    assert_agrees(model_of_node(node, opset, inputs, constants), inputs, device)


EDGE_CASES = {
    "regions without an area give zeros": (
        "RoiAlign<output_height=2, output_width=2>(x, regions, images)",
        X,
        {"regions": np.float32([[3, 3, 3, 5], [1, 1, 5, 5], [5, 5, 2, 2]]), "images": [0, 1, 0]},
    ),
    "resized integers saturate": (
        'Resize<mode="cubic", antialias=1>(x, "", s)',
        {"x": np.uint8([[[[0, 0, 255, 255]] * 2]])},
        {"s": np.float32([1, 1, 1, 2])},
    ),
    "squares of integers do not wrap": ("ReduceL2(x)", {"x": np.int32([50000, 50000])}, {}),
}


@pytest.mark.parametrize(("node", "inputs", "constants"), EDGE_CASES.values(), ids=EDGE_CASES)
def test_an_edge_case(vulkan, node, inputs, constants):
    assert_agrees(model_of_node(node, 18, inputs, constants), inputs, vulkan)


def test_a_float16_product_is_scaled_before_it_is_rounded(vulkan):
    text = "g (float16[1, 32] x) => (float16[] y) { y = Gemm<alpha=0.125, transB=1>(x, x) }"
    found = emc.onnx.load(model_of(text), vulkan)(x=np.full((1, 32), 64, np.float16))
    np.testing.assert_array_equal(found["y"].numpy(), np.float16([[16384]]), strict=True)


def test_a_float16_sum_is_rounded_once(vulkan):
    text = "g (float16[2] x) => (float16[] y) { n = Neg(x) y = Sum(x, x, n) }"
    x = np.float16([60000, 1])
    np.testing.assert_array_equal(
        emc.onnx.load(model_of(text), vulkan)(x=x)["y"].numpy(), x, strict=True
    )


@pytest.mark.parametrize(("length", "scale"), [(5, 0.6), (7, 1.3), (10, 0.7), (9, 0.8)])
def test_a_symmetric_resize_rounds_the_exact_coordinates(vulkan, length, scale):
    node = 'Resize<coordinate_transformation_mode="half_pixel_symmetric", nearest_mode="floor">'
    inputs, count = {"x": np.arange(length, dtype="f4")}, int(length * scale)
    model = model_of_node(f'{node}(x, "", s)', 19, inputs, {"s": np.float32([scale])})
    places = [(n - Fraction(count - 1, 2)) / Fraction(str(scale)) for n in range(count)]
    (found,) = emc.onnx.load(model, vulkan)(inputs).values()
    assert found.tolist() == [max((2 * x + length - 1) // 2, 0) for x in places]


def test_a_large_mean_does_not_disturb_a_norm(vulkan):
    text = """g (float[2, 3, 8] x) => (float[] y, float[] mean, float[] factor, float[] z) {
        y, mean, factor = LayerNormalization<stash_type=1>(x, g, g)
        z = MeanVarianceNormalization<axes=[2]>(x) }"""
    x, g = floats(2, 3, 8) + 1000, floats(1, 1, 8)
    found = emc.onnx.load(model_of(text, g=g), vulkan)(x=x)
    mean, deviation = (f(x.astype(float), -1, keepdims=True) for f in (np.mean, np.std))
    z = (x - mean) / deviation
    for own, wanted in zip(found.values(), (z * g + g, mean, 1 / deviation, z), strict=True):
        np.testing.assert_allclose(own.numpy(), np.float32(wanted), atol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("MaxPool<kernel_shape=[2], pads=[-1, 0]>(x)", "must not be negative"),
        (
            "com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=8>(x, p, c, c)",
            "needs tables of 4 columns",
        ),
    ],
)
def test_attributes_that_cannot_be_followed_are_refused(vulkan, node, message):
    model = model_of_node(node, 17, ROWS, {"p": [0], "c": floats(9, 8)})
    with pytest.raises(emc.ArgumentError, match=message):
        emc.onnx.load(model, vulkan)(ROWS)


def test_subgraphs_see_the_values_around_them_and_fill_sequences(device):
    text = """g (float[3] x, int64 rounds) => (float[] y, float[] steps) {
        empty = SequenceEmpty<dtype=1>()
        y, all = Loop(rounds, "", x, empty) <body = b
            (int64 n, bool go, float[3] s, seq(float[3]) l)
            => (bool going, float[3] t, seq(float[3]) more) {
            going = Identity(go)
            total = ReduceSum<keepdims=0>(s)
            is_large = Greater(total, limit)
            t = If(is_large) <then_branch = a () => (float[3] u) { u = Sub(s, limit) },
                              else_branch = c () => (float[3] v) { v = own.Twice<by=1.5>(s, x) }>
            more = SequenceInsert(l, t)
        }>
        steps = ConcatFromSequence<axis=0, new_axis=1>(all)
    }
    <domain: "own", opset_import: ["": 17]>
    Twice <by> (a, b) => (c) {
        f = Constant<value_float: float = @by>() m = Mul(a, f) c = Add(m, b) }
    """
    inputs = {"x": np.float32([1, 2, 3]), "rounds": np.array(5)}
    assert_agrees(model_of(text, limit=20.0), inputs, device)


def test_float_ranges_axes_that_vary_and_a_branch_that_would_fail(vulkan):
    text = """g (float[4, 4] x, int64[1] axes, bool c) => (float[] y, double[] r, int64[] z) {
        p = Mul(x, x) m = ReduceMean(p, axes) e = Add(m, one) s = Sqrt(e) i = Reciprocal(s)
        n = Mul(x, i) y = Mul(n, weight) r = Range(start, limit, step)
        z = If(c) <then_branch = t () => (int64[] u) { u = Gather(short, nine) },
                   else_branch = f () => (int64[] v) { v = Identity(nine) }> }"""
    ends = dict(zip(("start", "limit", "step"), np.array([[0], [0.9], [0.3]]), strict=True))
    ends = {name: x.reshape(()) for name, x in ends.items()}
    model = model_of(text, 18, one=1.0, weight=floats(4), short=[1], nine=9, **ends)
    assert_agrees(model, {"x": floats(4, 4), "axes": np.int64([0]), "c": np.array(False)}, vulkan)


def test_random_nodes_draw_anew_in_each_run_and_a_seed_repeats_them(vulkan):
    text = """g (float[20000] x) => (float[20000] a, float[20000] b, float[20000] c) {
        a = RandomNormalLike<mean=3.0, scale=2.0, seed=1.0>(x) b = Bernoulli(x)
        c = Dropout(x, ratio, training) }"""
    model, x = model_of(text, ratio=0.2, training=True), np.full(20000, 0.25, np.float32)
    first, second = (emc.onnx.load(model, vulkan) for _ in range(2))
    runs = [[each.numpy() for each in first(x=x).values()] for _ in range(3)]
    for a, b, c in runs:
        found = a.mean(), a.std(), b.mean(), (c == 0).mean(), c.max()
        np.testing.assert_allclose(found, [3, 2, 0.25, 0.2, 0.25 / 0.8], rtol=0.08)
    assert len({run[0].tobytes() for run in runs}) == 3
    np.testing.assert_array_equal(second(x=x)["a"].numpy(), runs[0][0])
