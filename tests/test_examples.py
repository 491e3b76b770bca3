import sys

import numpy as np
import pytest
from nn import reference
from PIL import Image
from scipy.ndimage import map_coordinates
from support import ROOT, build, run

import emcompute as emc
from benchmarks import programs
from examples import (
    digits,
    flock,
    fluid,
    particles,
    path_tracer,
    reaction_diffusion,
    small_gpt,
    work_list,
)

CALLERS = ["c", "python", "ctypes"]


def example(caller, name, folder):
    if caller == "c":
        return [build(folder / name, ROOT / f"c_examples/{name}.c")]
    place = "examples" if caller == "python" else "examples/ctypes_api"
    return [sys.executable, ROOT / place / f"{name}.py"]


@pytest.mark.parametrize("caller", CALLERS)
def test_vector_add(caller, backend, tmp_path):
    done = run(example(caller, "vector_add", tmp_path), env={"EMCOMPUTE_BACKEND": backend})
    assert done.stdout == "1000 of 1000 sums are right; the last is 2997\n"


@pytest.mark.wgpu
@pytest.mark.parametrize("caller", CALLERS)
def test_devices(caller, tmp_path):
    lines = [f"{i}: {info.name} ({info.backend})" for i, info in enumerate(emc.adapters())]
    done = run([*example(caller, "devices", tmp_path), 1])
    assert done.stdout.splitlines() == [*lines, "adapter 1 says that 6 * 7 = 42"]


@pytest.mark.parametrize("caller", CALLERS)
def test_mandelbrot(caller, tmp_path):
    source = [ROOT / "examples/mandelbrot.wgsl"] if caller == "c" else []
    run([*example(caller, "mandelbrot", tmp_path), *source, tmp_path / "set.ppm"])
    with Image.open(tmp_path / "set.ppm") as picture:
        black = ~np.asarray(picture).any(axis=2)[::4, ::4]
    y, x = (np.mgrid[:720:4, :960:4] + 0.5 - [[[360]], [[480]]]) / 300
    c = x - 0.65 + 1j * y
    z, inside = np.zeros_like(c), np.ones(c.shape, bool)
    for _ in range(200):
        z[inside] = z[inside] ** 2 + c[inside]
        inside &= abs(z) <= 16
    assert (black != inside).mean() < 0.001  # float32 moves a few pixels of the edge.


def test_resident(backend, tmp_path):
    done = run(example("c", "resident", tmp_path), env={"EMCOMPUTE_BACKEND": backend})
    assert done.stdout == f"after 1000 steps, y[4095] = {4095 * 500}\n"


def test_nbody(backend, tmp_path):
    program = build(tmp_path / "nbody", ROOT / "c_examples/nbody.cpp")
    run([program, 300, 40, tmp_path / "states"], env={"EMCOMPUTE_BACKEND": backend})
    first, last = np.fromfile(tmp_path / "states", np.float32).reshape(2, 300, 8).astype(float)
    position, mass, velocity, dt = first[:, :3], first[:, 3], first[:, 4:7], 0.005
    for _ in range(40):
        position += dt / 2 * velocity
        offset = position[None] - position[:, None]
        velocity += dt * np.einsum("ijk,ij->ik", offset, mass / ((offset**2).sum(2) + 0.01) ** 1.5)
        position += dt / 2 * velocity
    np.testing.assert_allclose(last, first, atol=2e-5)


def test_the_fluid_falls_freely_until_it_lands(tmp_path):
    start = fluid.scene(600)
    start["place"][:, 1] += 0.2
    end, time = fluid.simulate(start, 200), 200 * fluid.STEP
    np.testing.assert_allclose(end["velocity"], [(0, -fluid.GRAVITY * time)] * 600, atol=2e-3)
    fallen = start["place"] - (0, fluid.GRAVITY * time * (time + fluid.STEP) / 2)
    np.testing.assert_allclose(end["place"], fallen, atol=1e-4)
    start["velocity"] = (0.5 - start["place"]) * 4
    end = fluid.simulate(start, 200)  # It is squeezed, pushes back, and keeps its momentum.
    gained = end["velocity"].mean(0) - start["velocity"].mean(0)
    np.testing.assert_allclose(gained, (0, -fluid.GRAVITY * time), atol=2e-3)
    assert np.median(np.linalg.det(end["strain"])) > 0.9
    run([*example("python", "fluid", tmp_path), tmp_path / "fluid.ppm", 20])
    with Image.open(tmp_path / "fluid.ppm") as picture:
        assert len(picture.getcolors()) == 3


def test_the_path_tracer_loses_no_light(tmp_path, monkeypatch):
    """Under an even sky, what absorbs nothing cannot be seen, and a lone ball has its colour."""
    monkeypatch.setattr(path_tracer, "HORIZON", np.ones(3, np.float32))
    monkeypatch.setattr(path_tracer, "ZENITH", np.ones(3, np.float32))
    balls = path_tracer.SCENE[1:4].copy()
    np.testing.assert_allclose(path_tracer.render(balls[:1], 27, 48, 4)[14, 10], (0.8, 0.25, 0.2))
    balls["colour"] = 1
    assert 0.99 < path_tracer.render(balls, 27, 48, 8).mean() <= 1
    run([*example("python", "path_tracer", tmp_path), tmp_path / "spheres.ppm", 1])
    with Image.open(tmp_path / "spheres.ppm") as picture:
        red, green, _ = np.asarray(picture)[125:145, 90:110].mean((0, 1))
    assert red > 1.2 * green


def test_reaction_diffusion(tmp_path):
    cells = reaction_diffusion.seeded(50)
    found = reaction_diffusion.simulate(cells, 200)
    u, v = np.moveaxis(cells.astype(float), 2, 0)

    def laplacian(a):
        return sum(np.roll(a, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * a

    for _ in range(200):
        reacted = u * v * v
        u += 0.16 * laplacian(u) + 0.055 * (1 - u) - reacted
        v += 0.08 * laplacian(v) - (0.055 + 0.062) * v + reacted
    np.testing.assert_allclose(found, np.dstack([u, v]), atol=1e-4)
    run([*example("python", "reaction_diffusion", tmp_path), tmp_path / "cells.ppm", 100])
    with Image.open(tmp_path / "cells.ppm") as picture:
        assert picture.size == (384, 384)
        assert np.asarray(picture).std(axis=(0, 1)).min() > 5


@pytest.mark.parametrize("caller", ["c++", "python"])
def test_image_filter(caller, backend, tmp_path):
    y, x = np.mgrid[:45, :67]
    pixels = np.uint8(128 + 100 * np.sin(np.dstack([x / 5, y / 4, (x + y) / 9])))
    Image.fromarray(pixels).save(tmp_path / "in.ppm")
    command = example("python", "image_filter", tmp_path)
    if caller == "c++":
        program = build(tmp_path / "filter", ROOT / "c_examples/image_filter.cpp")
        command = [program, ROOT / "examples/image_filter.wgsl"]
    run([*command, tmp_path / "in.ppm", tmp_path / "out.ppm"], env={"EMCOMPUTE_BACKEND": backend})

    def colour(shift):
        offset = x - 33 + 1j * (y - 22) + shift
        turned = offset * np.exp(1.5j * np.exp(-12 * abs(offset / 45) ** 2))
        at = [turned.imag + 22, turned.real + 33]
        return np.dstack(
            [
                map_coordinates(p / 255, at, order=1, mode="reflect")
                for p in pixels.transpose(2, 0, 1)
            ]
        )

    edge = np.linalg.norm(np.dstack([colour(1) - colour(-1), colour(1j) - colour(-1j)]), axis=2)
    with Image.open(tmp_path / "out.ppm") as picture:
        expected = 255 * colour(0) * (1 - edge.clip(0, 1)[..., None])
        np.testing.assert_allclose(np.asarray(picture), expected, atol=3)


def test_particles_move_as_if_each_saw_all_the_others():
    side, start = 9, np.random.default_rng(0).uniform(0, 9, (300, 2)).astype(np.float32)
    position, velocity = start.astype(np.float64), 0
    for _ in range(5):
        gaps = (position[:, None] - position + side / 2) % side - side / 2
        force = (gaps * np.maximum(1 - (gaps**2).sum(2, keepdims=True), 0)).sum(1)
        velocity = (velocity + force * particles.TIME_STEP) * particles.DRAG
        position = (position + velocity * particles.TIME_STEP) % side
    found = particles.simulate(moved := emc.asarray(start), side, 5)
    np.testing.assert_allclose(found.numpy(), velocity, atol=1e-5)
    np.testing.assert_allclose(moved.numpy(), position, atol=1e-5)


@pytest.mark.parametrize("case", programs.cases(4), ids=lambda case: case[0].__name__)
def test_numpy_programs_run_with_only_the_import_changed(case):
    program, arguments, tolerance = case
    found, expected = (programs.runner(module, program, arguments)() for module in (emc, np))
    np.testing.assert_allclose(found.numpy(), expected, tolerance, 1e-3, strict=True)


def test_work_list():
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    counts = []
    assert work_list.collatz_steps(3000, counts.append).tolist() == list(map(steps, range(1, 3001)))
    assert counts[0] == 3000 > counts[1] > counts[2] > 0


def test_mlp_from_c(backend, tmp_path):
    text = run(example("c", "mlp", tmp_path), env={"EMCOMPUTE_BACKEND": backend}).stdout

    def wave(rate, *shape):
        return np.sin(rate * np.arange(np.prod(shape))).reshape(shape) / 2

    hidden = reference.relu(wave(0.37, 4, 20) @ wave(0.91, 20, 32) + wave(1.3, 32))
    chances = np.exp(reference.log_softmax(hidden @ wave(1.7, 32, 5) + wave(2.3, 5), 1))
    rows = [line.replace(",", "").split() for line in text.splitlines()]
    assert [int(row[3]) for row in rows] == chances.argmax(1).tolist()
    np.testing.assert_allclose([float(row[5]) for row in rows], chances.max(1), atol=1e-4)


@pytest.mark.slow
def test_dask_cluster():
    done = run([sys.executable, ROOT / "examples/dask_cluster.py"])
    assert done.stdout == "16 blocks on 2 workers agree with NumPy\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "last"),
    [("scikit_learn", "LDA agrees with NumPy"), ("scipy_signals", "the echo is at 700")],
)
def test_libraries_that_speak_the_array_api(name, last):
    assert run([sys.executable, ROOT / f"examples/{name}.py"]).stdout.splitlines()[-1] == last


@pytest.mark.slow
def test_digits_are_learned():
    assert digits.accuracy() > 0.96


@pytest.mark.slow
def test_a_small_gpt_learns_a_text_by_heart():
    text = b"hello, world; " * 4
    model = small_gpt.train(text, 300, layers=1, width=32, context=8, batch=8)
    assert small_gpt.continued(model, text[:4], 40) == text[:44]


@pytest.mark.slow
def test_the_flock_finds_its_places():
    start = emc.asarray(np.random.default_rng(0).normal(0, 0.06, (30, 2)), "f4")
    thrown = flock.aim(start, goal := flock.heart(30), 25, 120)
    assert abs(flock.simulate(start, thrown, 25) - goal).mean() < 0.01


@pytest.mark.slow
def test_training_in_cpp(tmp_path):
    done = run([build(tmp_path / "training", ROOT / "c_examples/training.cpp")])
    assert done.stdout.splitlines()[-1] == "512 of 512 points are right"
