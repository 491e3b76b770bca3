"""Exports of each kind of work, against the library itself."""

import re

import numpy as np
import pytest
from exporting.players import host, in_browser, in_c
from graph.test_random_graphs import DTYPES, LENGTHS, draw_step
from onnx_models.building import floats, model_of
from ops.samples import random
from support import STRESS, wgsl

import emcompute as emc
from emcompute import lang, nn

pytestmark = [pytest.mark.slow, pytest.mark.wgpu]


@pytest.fixture(params=["c", pytest.param("js", marks=pytest.mark.browser)])
def check(request, tmp_path):
    """Takes a function that makes the one to export, so that the library gets its own state."""

    def check(make, *rounds, features=(), bound=0):
        own, expected = make(), []
        for inputs in rounds:
            try:
                expected.append(host(own(**{name: emc.asarray(x) for name, x in inputs.items()})))
            except emc.EMComputeError as error:
                expected.append(re.sub(r"^/.*/", "", str(error)))
        folder, language = tmp_path / "export", request.param
        emc.export(make(), rounds[0], folder, name="work", language=language, features=features)
        found = (in_c if language == "c" else in_browser)(folder, rounds, expected[0])
        for ours, theirs in zip(found, expected, strict=True):
            if str in (type(ours), type(theirs)):
                assert ours == theirs
                continue
            for x, y in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(
                    x, y, bound, bound
                ) if bound else np.testing.assert_array_equal(x, y)
        return expected

    return check


# In seed 10, one result is stored early, beside another that takes a kernel for rows.
@pytest.mark.parametrize("seed", sorted({10, *range(2 * STRESS)}))
def test_random_programs(check, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice(LENGTHS, 3).tolist())
    shapes = [shape, shape[1:], (*shape[:2], 1)]
    rounds = [{f"x{n}": random(rng, x, DTYPES[n + 1]) for n, x in enumerate(shapes)} for _ in "ab"]
    values = [*rounds[0].values()]
    steps = [step for _ in range(40) if (step := draw_step(rng, values))]

    def program(**inputs):
        values = [*inputs.values()]
        for step in steps:
            values.append(step(emc, values))
        return values[-8:]

    for found, expected in zip(check(lambda: program, *rounds)[0], values[-8:], strict=True):
        np.testing.assert_array_equal(found, expected)


def test_operations_with_kernels_of_their_own(check):
    def make():
        matrix = emc.sparse.csr_array(np.float32(floats(40, 40) > 0))
        table, grey = emc.asarray(floats(40, 40)), emc.Texture.from_array(np.uint8([[1, 2, 3]]))

        def work(x):
            start = emc.asarray([1.0, 2.0])
            start += x[0, :2] * [3, 4]
            return {
                "sorted": emc.sort(x.ravel()).cumsum(),
                "spectrum": emc.fft.rfft(x[1]),
                "solution": emc.linalg.solve(table[:6, :6], matrix @ x[2] @ table[:, :6]),
                "start": start,
                "dense": matrix.toarray()[0],
                "grey": grey.to_array(),
                "flags": x[0, :7] > 0,
                "none": x[:0],
                "values": emc.linalg.svdvals(x[:5, :4]),
                "wide": (x[0].astype(np.float64) * 1e10 + 1) % 7,
            }

        return work

    check(make, {"x": floats(9, 40)}, {"x": floats(9, 40, seed=1)}, bound=1e-3)


def test_a_scalar_changes_only_where_it_does_in_python(check):
    def make():
        base, total = emc.asarray([1.0, 2.0]).max(), emc.ones(2).sum()

        def work(x):
            own = base
            own += x[0]
            total[...] += x[0]
            return own, total

        return work

    check(make, *[{"x": np.float32([n])} for n in (1, 10, 100)])


def test_a_training_step_with_random_numbers_keeps_its_state(check):
    def make():
        weights = {"a": emc.asarray(floats(4, 1, 3, 3)), "b": emc.asarray(floats(3, 64) / 8)}
        weights |= {"c": emc.zeros(3), "d": emc.ones(3)}  # Too many for one portable launch.
        optimizer, rng = emc.optim.AdamW(weights, 0.05), emc.random.default_rng(0)

        def loss(weights, x, labels):
            y = nn.dropout(nn.gelu(nn.conv2d(x, weights["a"])), 0.1, generator=rng)
            y = nn.linear(y.reshape(len(x), -1), weights["b"], weights["c"])
            return nn.cross_entropy(y * weights["d"], labels)

        def step(x, labels):
            value, gradients = emc.value_and_grad(loss)(weights, x, labels)
            optimizer.step(gradients)
            return value

        return step

    batch = {"x": floats(5, 1, 6, 6), "labels": np.int64([0, 1, 2, 1, 0])}
    losses = check(make, *[batch] * 4, bound=1e-3)
    assert losses[-1][0] < losses[0][0] / 2


@emc.kernel
def gather(x, places, out):
    n = lang.thread_id()
    assert x[0] < 100, "too large"
    out[n] = x[places[n]] + lang.workgroup_sum(1.0)


def test_faults_are_reported_as_the_library_reports_them(check):
    def work(x, places, rows):
        gather.run(4, x, places, out := emc.zeros(4))
        return out, x[rows]

    good = {"x": floats(5), "places": np.int32([4, 0, -1, 2]), "rows": np.int64([1, -5])}
    bad = [{"places": np.int32([0, 0, -7, 0])}, {"rows": np.int64([1, -(1 << 40)])}]
    errors = check(lambda: work, good, *[good | each for each in bad], good)[1:3]
    assert "index -7 into 'x'" in errors[0]
    assert f"index {-(1 << 40)} for an axis of 5" in errors[1]


SAMPLING = """
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var smoothly: sampler;
@group(2) @binding(0) var<uniform> shift: vec2f;
@group(2) @binding(1) var painted: texture_storage_2d<r32float, write>;
override level: f32;
const TABLE = array(1.0, 2.0, 3.0, 5.0);

@compute @workgroup_size(4, 4) fn main(@builtin(global_invocation_id) id: vec3u) {
    var total = 0.0;
    for (var n = 0u; n <= id.x % 4; n++) { total += TABLE[n]; }
    let colour = textureSampleLevel(picture, smoothly, (vec2f(id.xy) + shift) / 8, level);
    textureStore(painted, id.xy, vec4f(colour.g + total));
}
"""


def test_wgsl_kernels_with_textures_and_a_size_on_the_device(check):
    def make():
        picture = emc.Texture((8, 8), "rgba8unorm", mip_levels=2)
        picture.level(1).write(np.random.default_rng(0).integers(0, 256, (4, 4, 4), np.uint8))
        paint, painted = (
            emc.Kernel(SAMPLING, constants={"level": 1}),
            emc.Texture((8, 8), "r32float"),
        )
        body = "counts[id.x] += by + id.x;"
        add = emc.Kernel(wgsl(body, counts="w array<u32>", by="u u32"))
        counts = emc.arange(9, dtype=np.uint32)
        add.run(9, counts, 10)

        def work(size, shift):
            paint.run((8, 8), picture, emc.Sampler("linear", "mirror"), shift, painted)
            add.run(size, counts, 100)
            return painted.to_array(), counts

        return work

    rounds = [{"size": np.int32([n]), "shift": np.float32([n, 0.5])} for n in (4, 0, -1, 9)]
    assert "negative" in check(make, *rounds, bound=4e-3)[2]


def test_an_onnx_model_with_subgroups(check):
    text = """g (float[N, 2, 6, 16] x) => (float[N, 2, 6, 16] y) {
        k = Transpose<perm=[0, 1, 3, 2]>(x) s = MatMul(x, k) w = Softmax(s) a = MatMul(w, x)
        y = LayerNormalization(a, scale) }"""
    model = emc.onnx.load(model_of(text, scale=floats(16)))
    check(lambda: model, {"x": floats(3, 2, 6, 16)}, features=["subgroups"], bound=1e-4)
