"""No write is lost, and none goes to an array that it was not meant for."""

import asyncio
import collections
import copy
import random

import numpy as np
import pytest
from support import wgsl

import emcompute as emc


@pytest.mark.parametrize(
    "program",
    [
        "a[0], a[1] = a[1], a[0]",
        "random.seed(1); random.shuffle(a)",
        "s = a[0]; s += a[1]; r = s",
        "r = a[0]; a[0] = 9",
        "r = list(a); a *= 2",
        "a[0] += a[2]; a[a.argmin()] *= 5",
        "s = a[0, ...]; s += 1",
        "s = a[:1].squeeze(); s += 1",
        "r = s = a.sum(); s += 1",
        "r = s = np.asarray(1.0).astype('f2'); s += 1",
        "t = a.sum(); r = s = np.asarray(t); s += 1; a[0] = t",
        "s = np.atleast_1d(a[0]); s[0] = 7; r = s",
        "s = a[::2].ravel(); s += 1; a.ravel()[0] = 7",
        "numpy.ravel(a)[0] = 7; numpy.transpose(m)[0] = 8; numpy.flip(m)[0, 0] = 9",
        "np.einsum('ii->i', m)[:] = 7; np.einsum('ij->ji', m)[0, 1] = 8",
        "r = a.reshape(1, 3); r.shape = 3, 1; r[1] = 7",
        "m.T.flat[1] = 7; m.flat[[0, 3]] += 1; a.flat = [8, 9]",
        "m.T.flat[1:] = [7, 8]",
        "m.flat[:] = []; np.put(a, [1], [])",
        "r = np.zeros(200); np.put(r, np.asarray([-1], 'i1'), 7, 'wrap')",
        "np.asarray(a, order='c')[0] = 7; np.asarray(m.T, order='f')[0] = 8",
        "np.put(m.T, [1, 6], [7], 'wrap'); a.put([-1, 0, 1], a[:2])",
        "numpy.put(m, 9, 4, mode='clip')",
        "numpy.putmask(a, a > 2, [7, 8]); numpy.copyto(m, 2.5, where=m > 2)",
        "numpy.copyto(a, [1, 2, 3]); numpy.fill_diagonal(m, 0); numpy.cumsum(a, 0, None, a)",
        "r = np.zeros(5, 'u1'); r[:3] = a / 2; r[3] = 2.9; r[[4]] = a[:1] / 2; r[r > 1] = 7.5",
        "r = np.zeros(3, bool); r[:2] = a[:2] - 2; r[2] = 5; a[:] = np.full(3, -2.5, int)",
        "r = np.zeros(3, int); r[:] = numpy.array([-1.5, 0.5, 2.5]); r[[0]] += 1; r[1] /= 2",
        "np.multiply(a, a, a); np.negative(m, m, where=m > 1)",
        "p = np.zeros(2, 'f4,i4'); p[0]['f0'] = 7; s = p[0]['f0']; s += 1; r = p['f0']",
    ],
)
@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array")  # From NumPy 2.5 on.
def test_writes_as_in_numpy(program):
    def run(library):
        scope = {"np": library, "numpy": np, "random": random, "r": 0}
        scope |= {"a": library.asarray([5.0, 2, 3]), "m": library.asarray([[1.0, 2], [3, 4]])}
        exec(program, scope)
        return [np.asarray(scope[name]).tolist() for name in "amr"]

    assert run(emc) == run(np)


def test_scalars_and_what_is_no_number_as_in_numpy():
    def program(xp):
        a = xp.arange(3)
        kinds = [xp.isscalar(x) for x in (a[0], a.sum(), a[0] + 1, a[0, ...], a, 2.5, [2])]
        compared = [a == None, a != None, a == "a", "a" != a, a[a != None]]  # noqa: E711, SIM300
        return kinds, [x.tolist() for x in compared]

    assert program(emc) == program(np)


def test_an_element_is_no_destination(vulkan):
    a = emc.asarray([5.0, 2.0], device=vulkan)
    kernel = emc.Kernel(wgsl("y = 1.0;", y="w f32"), device=vulkan)
    for _ in range(3):  # The same calls, whose plans and bindings are then kept.
        kernel.run(1, a[0].copy())
        emc.add(a[0], 1, out=a[0].copy())
    for write in [
        lambda s: emc.add(a[0], 1, out=s),
        lambda s: kernel.run(1, s),
        lambda s: s.write(1),
        lambda s: s.fill(1),
        lambda s: s[None].__setitem__(0, 1),
    ]:
        with pytest.raises(emc.ArgumentError, match=r"take the view a\[0, ...\]"):
            write(a[0])
    kernel.run(1, a[1, ...])
    assert a.tolist() == [5, 1]


def test_what_cannot_be_written_in_place_says_so():
    m = emc.ones((2, 3))
    with pytest.raises(emc.ArgumentError, match="without a copy"):
        m.T.shape = (6,)
    with pytest.raises(emc.ArgumentError, match="sliding windows"):
        emc.sliding_window_view(m, 2, 1)[0] += 1
    with pytest.raises(emc.ArgumentError, match="order is 'K'; use one of C, F"):
        m.ravel("K")


@pytest.mark.parametrize(
    "view", ["s.reshape(1)", "s[None]", "s.ravel()", "s.flatten()", "xp.expand_dims(s, 0)"]
)
def test_a_scalar_does_not_change_through_an_array_made_of_it(view):
    found = []
    for xp in (np, emc):
        names = {"xp": xp, "a": xp.asarray([1.0, 2.0])}
        exec(f"s = a.sum(); v = {view}; v += 1; v[0] *= 2", names)
        found.append([names[name].tolist() for name in "asv"])
    assert found[0] == found[1]


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda s: s.copy()])
def test_a_copy_of_a_scalar_is_a_scalar(copied):
    a = emc.ones(2)
    for scalar, value in [(a.sum(), 2), (a[0], 1)]:
        total = kept = copied(scalar)
        total += 1
        assert (kept.item(), total.item()) == (value, value + 1)


@pytest.mark.parametrize("part", ["real", "imag"])
@pytest.mark.parametrize("value", [2.0, 2 + 3j])
def test_a_part_of_a_scalar_is_a_scalar(part, value):
    a = emc.asarray([value])
    for scalar in (a.sum(), a[0]):
        total = kept = getattr(scalar, part)
        total += 1
        expected = getattr(value, part)
        assert (scalar.item(), kept.item(), total.item()) == (value, expected, expected + 1)


def test_a_star_beside_a_numpy_matrix_is_refused():
    values = np.arange(4.0).reshape(2, 2)
    matrix, a = values.view(np.matrix), emc.asarray(values)
    for left, right in [(matrix, a), (a, matrix)]:
        with pytest.raises(emc.ArgumentError, match="use @ or multiply"):
            left * right
    assert (a @ matrix).tolist() == (values @ values).tolist()
    assert emc.multiply(matrix, a).tolist() == (values * values).tolist()


def test_an_element_of_a_records_field_can_be_a_view():
    records = emc.zeros(2, [("place", "f4", 3)])
    height = records[1]["place"][2, ...]
    height += 1
    assert records["place"].tolist() == [[0, 0, 0], [0, 0, 1]]


def test_a_recorded_index_on_the_device_loses_no_write():
    c, i, one = emc.zeros((2, 2)), emc.asarray(0), emc.ones(2)
    for line in [
        "emc.add(one, one, out=c[i])",
        "c[i][0] = 5",
        "c[i][1:] += 1",
        "c[:, i].fill(1)",
        "row = c[i]; row += 1",
        "row = c[i]; row += 1; c.copy()[i] = row",
        "row = c[i]; row += 1; c[1 - i] = row",
        "row = c[i]; row += 1; c[:, i] = row",
        "emc.negative(one[0], out=one[i])",
    ]:
        with pytest.raises(emc.ArgumentError, match="would be lost"), emc.record():
            exec(line)
    with emc.record() as step:
        c[i] += one
        c[i, 0] += 5
        i += 1
    step.replay(2)
    assert c.tolist() == [[6, 1], [6, 1]]


def test_a_scalar_from_before_a_recording_carries_its_state():
    total = emc.ones(2).sum()
    with emc.record() as step:
        kept = changed = total * 2
        changed += 1
        total += changed - kept
    step.replay(3)
    assert total.item() == 5


def test_a_recording_takes_only_its_own_tasks_work():
    x, y = emc.zeros(1), emc.zeros(1)

    async def add_one(array):
        emc.add(array, 1, out=array)

    async def record():
        with emc.record() as steps:
            await asyncio.gather(add_one(x), asyncio.sleep(0.01))
        return steps

    async def bystander():
        await add_one(y)
        assert y.item() == 1

    async def main():
        return await asyncio.gather(record(), bystander())

    asyncio.run(main())[0].replay(5)
    assert (x.item(), y.item()) == (5, 1)


def test_fused_functions_write_as_eager_ones_do():
    def alias(a):
        y = a * 2
        z = emc.ascontiguousarray(y)
        y += 10
        return z

    def values(a):
        y = a * 2
        first, total = y[0], a.sum()
        kept = total
        first += 1
        total += 1
        y += 1
        return y + first + kept * total

    a = emc.asarray([1.0, 2.0])
    for function in (alias, values):
        assert emc.fuse(function)(a).tolist() == function(a).tolist()
    assert emc.fuse(lambda d: d["w"] + d["x"])(collections.Counter(w=a)).tolist() == [1, 2]
    with emc.record() as steps:
        a += 1
    assert emc.fuse(lambda x: (x + 1, steps.replay())[0])(a).tolist() == [2, 3]
    assert emc.fuse(lambda x, i: (x * 2)[None][i].__iadd__(1))(a, emc.asarray(0)).tolist() == [5, 7]
