"""What threads do together, and what they print and draw."""

import numpy as np
import pytest
from lang.model import assert_as_in_python
from scipy import stats

import emcompute as emc
from emcompute import lang

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("threads", [0, 1, 257, (3, 70), (5, 1, 33), (2, 0)], ids=str)
@pytest.mark.parametrize("waits", [False, True])
def test_exactly_so_many_threads_run(device, threads, waits):
    @emc.kernel
    def count(total):
        if waits:
            lang.barrier()
        lang.atomic_add(total, 0, 1)

    count.run(threads, total := emc.zeros(1, np.int32, device))
    assert total.item() == np.prod(threads)


def test_a_grid_that_is_larger_than_one_dispatch():
    @emc.kernel(workgroup_size=2)
    def number(out):
        out[lang.thread_id()] = lang.workgroup_id() * 2 + lang.local_id()

    device = emc.Device(backend="vulkan", limits={"max_compute_workgroups_per_dimension": 8})
    out = emc.zeros(101, np.int32, device)
    for _ in range(2):
        number.run(101, out)
    assert out.tolist() == list(range(101))


@pytest.mark.parametrize("dtype", ["i4", "u4", "f4", "u1", "i2", "f2"])
def test_atomics(device, dtype):
    def gather(x, sums, ends):
        i = lang.thread_id()
        lang.atomic_add(sums, (i % 2, i % 3), x[i])
        lang.atomic_add(sums, 2, lang.vec(1, 2, x[i]).astype(sums.dtype) if i < 9 else sums[3])
        lang.atomic_min(ends, 0, x[i])
        lang.atomic_max(ends, -1, x[i])

    x = RNG.integers(-3 * (dtype[0] != "u"), 9, 300).astype(dtype)
    assert_as_in_python(device, gather, 300, x, np.zeros((4, 3), dtype), np.full(2, 4, dtype))


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4"])
def test_an_atomic_sum_hands_out_each_place_once(device, dtype):
    @emc.kernel
    def compact(count, out):
        i = lang.thread_id()
        if i % 3:
            out[int(lang.atomic_add(count, 0, 1))] = i

    compact.run(600, count := emc.zeros(1, dtype, device), out := emc.zeros(400, int, device))
    assert (count.item(), sorted(out.tolist())) == (400, [i for i in range(600) if i % 3])


def test_a_sum_of_64_bits_carries(device):
    def total(x, out):
        lang.atomic_add(out, 0, x[lang.thread_id()])

    assert_as_in_python(device, total, 99, RNG.integers(-(2**50), 2**50, 99), np.zeros(1, int))


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_exchanges(device, dtype):
    @emc.kernel
    def claim(owner, last, seen):
        i = lang.thread_id()
        seen[i, 0] = lang.atomic_compare_exchange(owner, 0, -1, i)
        seen[i, 1] = lang.atomic_exchange(last, 0, i)

    owner, last = (emc.full(1, -1, dtype, device) for _ in "ab")
    claim.run(70, owner, last, seen := emc.zeros((70, 2), dtype, device))
    assert seen[:, 0].tolist() == [-1 if i == owner.item() else owner.item() for i in range(70)]
    assert sorted([*seen[:, 1].tolist(), last.item()]) == list(range(-1, 70))


@pytest.mark.parametrize(("size", "dtype"), [(64, "f4"), (48, "i8"), (1, "u1"), (100, "f8")])
def test_sums_over_a_workgroup_pass_over_its_surplus_threads(device, size, dtype):
    @emc.kernel(workgroup_size=size)
    def summary(x, out):
        i, group = lang.thread_id(), lang.workgroup_id()
        found = lang.workgroup_sum(x[i]), lang.workgroup_min(x[i]), lang.workgroup_max(x[i])
        if found[2] > 0:
            out[group] = lang.vec(*found, lang.workgroup_sum(i % 2 == 0))

    x = RNG.integers(1, 200, 230).astype(dtype)
    parts = [slice(start, start + size) for start in range(0, 230, size)]
    out = emc.zeros((len(parts), 4), np.int32, device)
    summary.run(230, emc.asarray(x, device=device), out)
    evens = np.arange(230) % 2 == 0
    assert out.tolist() == [[x[p].sum(), x[p].min(), x[p].max(), evens[p].sum()] for p in parts]


def test_tiles_in_shared_memory(device):
    side = 8

    @emc.kernel(workgroup_size=(side, side))
    def product(a, b, out, counts):
        (y, x), (row, column) = lang.thread_id(), lang.local_id()
        left, right = lang.shared((side, side), a.dtype), lang.shared((side, side), a.dtype)
        seen, total = lang.shared(1, np.float32), 0
        first = 0
        while first < len(b):
            left[row, column], right[row, column] = a[y, first + column], b[first + row, x]
            lang.barrier()
            for k in range(side):
                total += left[row, k] * right[k, column]
            lang.atomic_add(seen, 0, 0.5)
            lang.barrier()
            first += side
        out[y, x], counts[y, x] = total, seen[0]

    a, b = RNG.integers(9, size=(2, 16, 16)).astype("f4")
    ours = [emc.asarray(x, device=device) for x in (a, b, a, a)]
    product.run((16, 16), *ours)
    assert (ours[2].tolist(), set(ours[3].numpy().flat)) == ((a @ b).tolist(), {64})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_random_numbers(vulkan, dtype):
    @emc.kernel
    def draw(seed, out):
        i = lang.thread_id()
        out[0, i], out[1, i] = lang.random(seed, i), lang.random(seed, (i, 1))
        out[2, i] = lang.normal(seed + 1, (i, -1, 7))

    draw.run(4000, 2**40 + 5, out := emc.zeros((3, 4000), dtype, vulkan))
    generator = emc.random.Generator(2**40 + 5, device=vulkan)
    blocks = generator.random((4000, 16 // out.itemsize), dtype)
    assert out[0].tolist() == blocks[:, 0].tolist()
    assert stats.kstest(out[1].numpy(), "uniform").pvalue > 0.001
    assert stats.kstest(out[2].numpy(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(out.numpy()) - np.eye(3)).max() < 0.06


def test_print_shows_what_python_would(device, capsys):
    def show(x, z, big):
        i = lang.thread_id()
        print('100% "é"\n', i - 1, x[i], x[i] > 0, (i, 0.1 * (i + 1)), z[i], big, sep="|")
        print(f"{i:03d} {x[i]:.2f} {lang.vec(1, x[i])}", np.int8(i - 3), end="!\n")

    assert_as_in_python(device, show, 1, np.float32([0.1]), np.complex64([1 - 2j]), -(2**40))
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[:3]) == sorted(lines[3:])
    assert "|-1|0.1|True|(0, 0.1)|(1-2j)|-1099511627776" in lines


def test_textures(device):
    @emc.kernel
    def mirror(image, sampler, out, levels):
        y, x = lang.thread_id()
        between = image.sample(sampler, ((y + 0.5) / len(image), (x + 1) / image.shape[1]))
        out[y, x] = image[y, -1 - x] + between.w
        levels[y, x] = x - y

    pixels = RNG.integers(256, size=(3, 5, 4), dtype=np.uint8)
    image = emc.Texture.from_array(pixels, device=device)
    out, levels = (emc.Texture((3, 5), name, device=device) for name in ("rgba32float", "r32sint"))
    mirror.run((3, 5), image, emc.Sampler(), out, levels)
    alpha = np.pad(pixels[..., 3:] / 255, ((0, 0), (0, 1), (0, 0)), "edge")
    expected = pixels[:, ::-1] / 255 + (alpha[:, 1:] + alpha[:, :-1]) / 2
    np.testing.assert_allclose(out.numpy(), expected, atol=0.01)
    assert levels.numpy().reshape(3, 5).tolist() == (np.arange(5) - np.c_[:3]).tolist()
    with pytest.raises(emc.BoundsError, match="index 3 into 'image'"):
        mirror.run((4, 5), image, emc.Sampler(), out, levels).wait()
