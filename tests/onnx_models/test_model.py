"""Loading, calling and replaying a model, and what is refused."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx_models.building import floats, model_of
from support import ROOT, build, run, run_python

import emcompute as emc

WEIGHT = floats(4, 300)
DENSE = """g (float[N, 4] x) => (float[N, 300] y, float[4, 300] w_out) {
    s = Shape(x) n = Gather(s, zero) f = Cast<to=1>(n) p = MatMul(x, w) y = Mul(p, f)
    w_out = Identity(w) }"""


def dense():
    return model_of(DENSE, w=WEIGHT, zero=0)


def assert_dense(found, x):
    np.testing.assert_allclose(found["y"].numpy(), x @ WEIGHT * len(x), atol=1e-4)


def test_a_model_describes_itself_and_takes_any_kind_of_input(device):
    model, x = emc.onnx.load(dense(), device), floats(3, 4)
    assert model.inputs == {"x": (np.float32, ("N", 4))}
    assert [*model.outputs] == ["y", "w_out"]
    for given in (x, x.tolist(), emc.asarray(x, device=device), np.asfortranarray(x)):
        assert_dense(model(x=given), x)


def test_a_repeated_shape_moves_only_its_input_and_leaves_earlier_results_alone(device):
    model = emc.onnx.load(dense(), device)
    inputs = [floats(n, 4, seed=seed) for seed in range(7) for n in range(1, 7)]
    results = [model(x=x) for x in inputs]
    results[-1]["w_out"][...] = 0
    for found, x in zip(results, inputs, strict=True):
        assert_dense(found, x)
    for _ in range(6):
        with emc.profile() as profile:
            found = model(x=inputs[0])
    assert [each.bytes for each in profile.transfers] == [inputs[0].nbytes]
    assert (np.dtype(np.float32), (1, 4)) in [key[0] for key in model._replays]
    np.testing.assert_array_equal(found["w_out"].numpy(), WEIGHT)


def test_a_shape_that_depends_on_values_is_never_replayed(device):
    text = "g (float[4] x) => (int64[1, N] y) { y = NonZero(x) }"
    model = emc.onnx.load(model_of(text), device)
    for count in (1, 2, 3, 0):
        assert model(x=np.float32(np.arange(4) < count))["y"].tolist() == [[*range(count)]]


def test_threads_share_a_model(vulkan):
    model, inputs = emc.onnx.load(dense(), vulkan), [floats(2, 4, seed=n) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda x: assert_dense(model(x=x), x), inputs)]


def test_a_model_is_recorded_and_differentiated_like_other_code(vulkan):
    model, x = emc.onnx.load(dense(), vulkan), emc.zeros((2, 4), device=vulkan)
    with emc.record() as steps:
        found = model(x=x)
    for seed in range(3):
        x.write(floats(2, 4, seed=seed))
        steps.replay()
        assert_dense(found, x.numpy())
        gradient = emc.grad(lambda x: model(x=x)["y"].sum())(x)
        np.testing.assert_allclose(gradient.numpy(), [2 * WEIGHT.sum(1)] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"takes the inputs \['x'\], and not \[\]"),
        ({"x": floats(1, 4), "z": 1}, r"and not \['x', 'z'\]"),
        ({"x": np.ones((1, 4))}, "'x' is float64; the model takes float32"),
        ({"x": floats(1, 5)}, r"has shape \(1, 5\); the model takes \('N', 4\)"),
        ({"x": floats(4)}, "has shape"),
        (floats(1, 4), "by name: x"),
    ],
)
def test_wrong_inputs(vulkan, inputs, message):
    with pytest.raises(emc.ArgumentError, match=message):
        emc.onnx.load(dense(), vulkan)(inputs)


def test_an_error_in_a_run_names_its_node(vulkan):
    text = "g (float[N] x) => (float[] y) { [mine] y = Reshape(x, s) }"
    with pytest.raises(emc.ArgumentError, match=r"Reshape 'mine': .*\(5,\)"):
        emc.onnx.load(model_of(text, s=[2, 2]), vulkan)(x=floats(5))


def test_all_that_is_unsupported_is_named_at_once(vulkan):
    text = """g (float[4] x, bool c) => (float[] y) {
        a = own.Strange(x) b = Cast<to=8>(a) d = Relu<novel=1>(b) e = Pad<mode="odd">(d, x)
        y = If(c) <then_branch = t () => (float[] u) { u = Multinomial(e) },
                   else_branch = f () => (float[] v) { v = own.Outer(e) }>
    }
    <domain: "own", opset_import: ["": 17]> Outer (a) => (b) { b = own.Inner(a) }"""
    with pytest.raises(emc.UnsupportedError) as caught:
        emc.onnx.load(model_of(text), vulkan)
    for part in ("own.Strange", "STRING", "Relu with novel", "'odd'", "Multinomial", "own.Inner"):
        assert part in str(caught.value)
    with pytest.raises(emc.UnsupportedError, match="Add of opset 6"):
        emc.onnx.load(model_of("g (float[4] x) => (float[4] y) { y = Add(x, x) }", 6), vulkan)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, z) }", "nothing makes its value 'z'"),
        ("y = Neg(z) z = Neg(x) }", "uses 'z' before it is made"),
        ("y = Neg(x) y = Abs(x) }", "'y' is made twice"),
        (
            'y = own.F(x) } <domain: "own", opset_import: ["": 17]> F (a) => (b) { b = own.F(a) }',
            "calls itself",
        ),
    ],
)
def test_an_inconsistent_graph(vulkan, nodes, message):
    with pytest.raises(emc.ArgumentError, match=message):
        emc.onnx.load(model_of("g (float[4] x) => (float[4] y) { " + nodes), vulkan)


def test_a_damaged_file_is_refused_or_still_runs(vulkan, tmp_path):
    whole, path = model_of(DENSE, w=WEIGHT[:, :3], zero=0).SerializeToString(), tmp_path / "m.onnx"
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(emc.EMComputeError, match="m.onnx"):
            emc.onnx.load(path, vulkan)
    refused = 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x15]) + whole[place + 1 :])
        try:
            emc.onnx.load(path, vulkan)(x=floats(2, 4))
        except emc.EMComputeError:
            refused += 1
    assert refused > len(whole) // 2
    model = dense()
    model.graph.initializer[0].dims[0] = 1 << 40
    with pytest.raises(emc.ArgumentError, match="damaged"):
        emc.onnx.load(model, vulkan)
    with pytest.raises(emc.ArgumentError, match="No such file"):
        emc.onnx.load(tmp_path / "missing.onnx", vulkan)


def with_external_data(folder, **changes):
    folder.mkdir()
    path = folder / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights")
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(changes.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.posix
def test_external_data_must_lie_beside_the_model(vulkan, tmp_path):
    path, x = with_external_data(tmp_path / "good"), floats(2, 4)
    assert_dense(emc.onnx.load(path, vulkan)(x=x), x)
    (links := tmp_path / "links").mkdir()
    for name in ("model.onnx", "weights"):
        (links / name).symlink_to(path.parent / name)
    assert_dense(emc.onnx.load(links / "model.onnx", vulkan)(x=x), x)
    linked = with_external_data(tmp_path / "linked", location="link")
    (linked.parent / "link").symlink_to(path.parent / "weights")
    for source, message in [
        (linked, "outside its folder"),
        (with_external_data(tmp_path / "a", location="../good/weights"), "outside its folder"),
        (with_external_data(tmp_path / "b", location=path.parent / "weights"), "outside"),
        (with_external_data(tmp_path / "c", location="other"), "is missing"),
        (with_external_data(tmp_path / "d", length=1 << 50), "which has 4,800"),
        (with_external_data(tmp_path / "e", offset=-4), "which has 4,800"),
        (with_external_data(tmp_path / "f", length=400), "damaged"),
        (onnx.load(path, load_external_data=False), "give the model's path"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            emc.onnx.load(source, vulkan)


def test_without_the_package_the_error_names_the_extra():
    run_python("""
        import sys
        sys.modules["onnx"] = None
        with pytest.raises(emc.UnsupportedError, match=r"emcompute\\[onnx\\]"):
            emc.onnx.load("model.onnx")
    """)


@pytest.mark.slow
@pytest.mark.parametrize("is_bundled", [False, True])
def test_from_c_and_cpp(tmp_path, is_bundled):
    if is_bundled:
        run([sys.executable, "-m", "emcompute", "bundle", "--onnx", tmp_path / "bundle"])
        assert (
            "not found" not in (tmp_path / "bundle/share/licenses/EMCompute/README.txt").read_text()
        )
    text = """g (float[N, 2] x, int64[A, B] n) => (float[N, 2] y, int64[A, B] m) {
        y = Selu<gamma=2.0>(x) z = Mish(x) m = Neg(n) }"""
    onnx.save(model_of(text, 18), tmp_path / "model.onnx")
    prefix = tmp_path / "bundle" if is_bundled else None
    program = build(tmp_path / "program", ROOT / "tests/onnx_models/model.cpp", prefix=prefix)
    assert run([program, "a_model"], clean=is_bundled, cwd=tmp_path).stdout.endswith("passed\n")
