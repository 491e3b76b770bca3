"""The files of an export, its errors, and its examples."""

import gc
import os
import sys

import numpy as np
import onnx
import pytest
from exporting.players import answer_of_page, build, driver, in_c
from onnx_models.building import floats, model_of
from PIL import Image
from shipping.installing import CMAKE
from support import NO_DRIVERS, ROOT, run, wgsl

import emcompute as emc
from emcompute.cli import main
from examples import reaction_diffusion

pytestmark = pytest.mark.wgpu

X = {"x": floats(100)}


KEPT = []


def scaled():
    weights = emc.asarray(floats(100, seed=1))
    return lambda x: x * weights


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_export_is_small_and_the_same_whatever_ran_before(tmp_path):
    kernel = emc.Kernel(wgsl("x[id.x] *= 2.0;", x="w array<f32>"))
    work = lambda x: (kernel.run(100, x), emc.sort(x) @ x)[1]  # noqa: E731
    emc.export(work, X, tmp_path, name="work")
    first, limits = contents(tmp_path), dict(emc.default_device().limits)
    assert sum(map(len, first.values())) < 12e6
    assert b"Apache" in first["LICENSES.txt"]
    np.testing.assert_allclose(work(emc.asarray(X["x"])).item(), 4 * np.sort(X["x"]) @ X["x"], 1e-4)
    emc.export(work, X, tmp_path, name="work")
    assert (contents(tmp_path), limits) == (first, emc.Device().limits)
    assert b"int work_run(struct work *, const float *x, float *result);" in first["work.h"]


def test_users_names_never_become_code(tmp_path):
    names = ["int", "a */ b", "work", "input0", "é"]
    kernel = emc.Kernel(wgsl('assert(x[0] < 1.0); // "; */ hidden', x="w array<f32>"))

    def work(**given):
        kernel.run(1, given["int"])
        return {"}; hidden": sum(given.values()), "fine": given["é"]}

    inputs = dict.fromkeys(names, np.float32([0.5]))
    emc.export(work, inputs, folder := tmp_path / "export", name="work")
    code = (folder / "work.h").read_text() + (folder / "work.c").read_text()
    assert "*input0_, const float *input1, const float *input2, const float *input0," in code
    assert "hidden" not in code
    ((total, fine),) = in_c(folder, [inputs], [inputs["int"]] * 2)
    assert (total, fine) == (2.5, 0.5)


def test_the_players_own_names_leave_a_name_free(tmp_path):
    emc.export(scaled(), X, tmp_path, name="make")
    run(["cc", "-fsyntax-only", tmp_path / "make.c"])


@pytest.mark.parametrize("work", [lambda x: {1: -x, 0: x}, lambda x: {"a": (-x, x), "b": ()}])
def test_results_without_names_of_their_own_are_numbered(tmp_path, work):
    emc.export(work, {"x": np.float32([1])}, tmp_path, name="work")
    assert "float *result0, float *result1);" in (tmp_path / "work.h").read_text()


@pytest.mark.parametrize(
    ("work", "error", "message"),
    [
        (lambda x: x * x[0].item(), emc.ArgumentError, r"test_export.py:\d+: reading an array"),
        (lambda x: x[x > 0], emc.ArgumentError, r"test_export.py:\d+: "),
        (lambda x: emc.linalg.eig(x.reshape(10, 10)), emc.ArgumentError, r"py:\d+: eig, which"),
        (lambda x: KEPT.append(x + 1), emc.ArgumentError, "keeps an array"),
        (lambda x: KEPT.append(x[1:]) or -x, emc.ArgumentError, "keeps an input"),
        (lambda x: emc.Texture((2, 2), "r16unorm").to_array(), emc.UnsupportedError, "no r16unorm"),
        (lambda x: 3, emc.ArgumentError, "must give Arrays"),
        (lambda x: x.fill(2), emc.ArgumentError, "return that array"),
        (lambda x: emc.zeros(1 << 27) + x[0], emc.LimitError, "max_buffer_size"),
        (
            lambda x: emc.Kernel(wgsl('printf("a");', x="w f32")).run(1) and x,
            emc.UnsupportedError,
            "prints",
        ),
        (
            lambda x: emc.Kernel(wgsl("x = f32(f64(x) * 2);", x="w f32")).run(1, x[:1]) and x,
            emc.UnsupportedError,
            "more than the default limits and the features",
        ),
    ],
)
def test_what_cannot_be_exported_leaves_nothing(tmp_path, work, error, message):
    with pytest.raises(error, match=message):
        emc.export(work, X, tmp_path / "new/folder", name="work")
    assert not os.listdir(tmp_path)
    assert emc.default_device().features == emc.Device().features


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = x - s[0]; s[0] = x", "keeps an input"),
        ("y = x - s[0]; s.append(x); s.pop(0)", "keeps an input"),
        ("y = x - s[-1]; s[2:3] = s[2:3] or [x]", "keeps an input"),
        ("s[1][...] = y = s[0] + x; s.reverse()", "swaps two"),
        ("s[1][...] = y = s[0] + x; s[0][0] = 0; s.reverse()", "swaps two"),
        ("rows[1][...] = y = rows[0] + x; rows.reverse()", "swaps two"),
        ("s.reverse(); y = s[0] + x", "swaps two"),
        ("y = x * len(s); s.append(None)", "counts its calls"),
        ("s[0][...] = y = x if len(s) == 2 else s[0] + x; s.append(None)", "sets something up"),
        ("totals[0] += x.sum(); y = -x", "for a scalar"),
    ],
)
def test_state_that_python_holds_is_refused(tmp_path, body, message):
    names = {"s": [emc.zeros(4), emc.zeros(4)], "totals": [emc.ones(2).sum()]}
    names["rows"] = [*emc.zeros((2, 4))]
    exec(f"def work(x): {body}; return y", names)
    with pytest.raises(emc.ArgumentError, match=message):
        emc.export(names["work"], {"x": emc.ones(4)}, tmp_path, name="work")


def test_the_moment_at_which_garbage_is_collected_is_no_difference_between_calls(tmp_path):
    is_due = [False, True]

    def work(x):
        gc.collect()
        cycle = [x + 1]
        cycle.append(cycle)
        result = cycle[0] * 2
        del cycle
        if is_due.pop() and gc.isenabled():
            gc.collect()
        return result

    emc.export(work, X, tmp_path, name="work", language="js")
    assert gc.isenabled()


def test_bad_arguments(tmp_path):
    for options in (
        *[{"name": name} for name in ("a-b", "2d", "", "int", "wgpu", "math", "a\n", None)],
        {"name": "a", "language": "rust"},
        {"name": "a", "features": ["shader-f64"], "language": "js"},
        {"name": "a", "features": "subgroups"},
    ):
        with pytest.raises(emc.ArgumentError, match="export: "):
            emc.export(abs, X, tmp_path, **options)
    with pytest.raises(emc.UnsupportedError, match="Vulkan"):
        emc.export(abs, X, tmp_path, name="a", device=emc.Device(backend="opengl"))
    (tmp_path / "a.c").write_text("mine")
    with pytest.raises(emc.ArgumentError, match="not an empty folder"):
        emc.export(scaled(), X, tmp_path, name="a")
    assert contents(tmp_path) == {"a.c": b"mine"}


@pytest.mark.slow
def test_errors_at_run_time_are_messages_and_memory_is_used_rightly(tmp_path):
    emc.export(scaled(), X, folder := tmp_path / "export", name="work")
    emc.export(lambda x: x + 1, X, tmp_path / "other", name="work")
    sanitizers = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    quiet = {"ASAN_OPTIONS": "detect_leaks=0"}  # Drivers keep memory to the end.
    found = in_c(folder, [X] * 2, [X["x"]], lambda x: run(x, env=quiet), flags=sanitizers)
    np.testing.assert_array_equal(found, [[X["x"] * floats(100, seed=1)]] * 2)
    program, data = (
        driver(folder, X, [X["x"]], flags=sanitizers),
        (folder / "work.bin").read_bytes(),
    )
    flipped = [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in (9, len(data) - 1)]
    for damaged in (
        b"",
        data[:-4],
        data + b"\0",
        *flipped,
        (tmp_path / "other/work.bin").read_bytes(),
    ):
        (tmp_path / "data").write_bytes(damaged)
        assert (
            "is damaged, or from" in run([program, tmp_path / "data"], status=3, env=quiet).stdout
        )
    assert "cannot open" in run([program, tmp_path / "missing"], status=3, env=quiet).stdout
    done = run([program, folder / "work.bin"], status=3, env=quiet | NO_DRIVERS)
    assert "there is no GPU" in done.stdout


@pytest.mark.slow
def test_a_device_without_a_feature_or_a_limit_is_refused(tmp_path):
    for name, features in (("plain", []), ("demanding", ["subgroups"])):
        emc.export(scaled(), X, tmp_path / name, name=name, features=features)
    others = [ROOT / "tests/exporting/devices.c", tmp_path / "demanding/demanding.c"]
    program = build(tmp_path / "plain", "plain", *others, flags=[f"-I{tmp_path}/demanding"])
    lines = run([program], cwd=tmp_path).stdout.split("\f")
    for line, part in zip(lines, ("feature subgroups", "refused", "NULL", "no input"), strict=True):
        assert part in line


@pytest.mark.slow
def test_the_command_exports_an_onnx_file(tmp_path, capsys):
    text = 'g (float[batch, 3] "in.1") => (float[batch, 3] y) { y = Softmax("in.1") }'
    onnx.save(model_of(text), path := tmp_path / "m.onnx")
    command = ["export", str(path), str(tmp_path / "export"), "--name", "work"]
    assert main(command) == main([*command, "--shape", "size=2"]) == 1
    assert "fix that with --shape" in capsys.readouterr().err
    assert main([*command, "--shape", "in.1=4,3"]) == main([*command, "--shape", "batch=2"]) == 0
    ((found,),) = in_c(tmp_path / "export", [{"x": (x := floats(2, 3))}], [x])
    np.testing.assert_allclose(found, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run([sys.executable, ROOT / "examples/export.py", folder])
    return folder


@pytest.mark.slow
def test_an_application_draws_a_result_on_its_own_device(examples, tmp_path):
    run([CMAKE, "-S", ROOT / "c_examples/exported", "-B", tmp_path, f"-DEXPORT={examples}/c"])
    run([CMAKE, "--build", tmp_path])
    run([tmp_path / "draw", examples / "c/pattern.bin", tmp_path / "picture.ppm", 5])
    level = reaction_diffusion.simulate(reaction_diffusion.seeded(128), 100)[..., 1]
    picture = np.asarray(Image.open(tmp_path / "picture.ppm"))
    np.testing.assert_allclose(picture[2::4, 2::4, 1], 255 * np.minimum(0.1 + 2.5 * level, 1), 0, 3)


@pytest.mark.slow
@pytest.mark.browser
def test_a_page_grows_the_pattern_and_reads_digits(examples):
    script = """
        const frame = document.body.appendChild(document.createElement("iframe"));
        frame.src = "index.html?frames=5";
        await new Promise((done) => (frame.onload = done));
        const page = frame.contentDocument;
        while (!page.body.dataset.end) await new Promise((done) => setTimeout(done, 100));
        const pixels = page.querySelector("canvas").getContext("2d").getImageData(0, 0, 128, 128);
        const { create } = await import("./pattern/pattern.js");
        const broken = await create(new ArrayBuffer(8)).catch(String);
        const digits = [...page.querySelectorAll("figcaption")].map((each) => each.textContent);
        return [page.body.dataset.end, [...pixels.data], digits.join(""), broken];"""
    end, pixels, digits, broken = answer_of_page(examples / "web", script)
    assert (end, digits, "damaged" in broken) == ("done", "0123456789", True)
    level = reaction_diffusion.simulate(reaction_diffusion.seeded(128), 100)[..., 1]
    green = np.reshape(pixels, (128, 128, 4))[..., 1]
    np.testing.assert_allclose(green, 255 * np.minimum(0.1 + 2.5 * level, 1), 0, 3)
