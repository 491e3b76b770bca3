"""int64 arguments for kernels that declare 32-bit integers."""

import numpy as np
import pytest
from support import wgsl

import emcompute as emc

STEP = wgsl("y[i] = x[i] * by + 1;", x="r array<i32>", y="w array<i32>", by="u i32")
COUNT = wgsl("atomicAdd(&y[i], 2u);", y="w array<atomic<u32>>")


@pytest.fixture(params=["host", "device"])
def make(request, device):
    return np.array if request.param == "host" else lambda data: emc.asarray(data, device=device)


def test_they_are_converted_and_brought_back(device, make):
    step, count = (emc.Kernel(text, device=device) for text in (STEP, COUNT))
    x, y = make([-3, 4, -(2**31)]), make([[0, 7]] * 3)
    for _ in range(2):
        step.run(3, x, y[:, 0], make(1))
    assert (y.dtype, y.tolist()) == (np.int64, [[-2, 7], [5, 7], [1 - 2**31, 7]])
    step.run(2, x, x, 2)
    assert x.tolist() == [-5, 9, -(2**31)]
    count.run(1, large := make([2**32 - 3]))
    assert large.tolist() == [2**32 - 1]


@pytest.mark.parametrize("value", [-1, 2**32])
def test_a_value_that_does_not_fit_raises_and_is_kept(device, make, value):
    count, y = emc.Kernel(COUNT, device=device), make([value, 1])
    with pytest.raises(emc.ArgumentError, match="'y'.* is declared with uint32, which cannot hold"):
        count.run(2, y).wait()
    assert y.tolist()[0] == value


def test_written_ones_may_be_the_same_but_not_overlap(device, make):
    both = wgsl("a[i] += 1; b[i] *= 2;", a="w array<i32>", b="w array<i32>")
    kernel, x = emc.Kernel(both, device=device), make([1, 2, 3])
    kernel.run(3, x, x)
    assert x.tolist() == [4, 6, 8]
    with pytest.raises(emc.ArgumentError, match="overlap"):
        kernel.run(2, x[1:], x[:2])


def test_a_replay_converts_again(device):
    count, y = emc.Kernel(COUNT, device=device), emc.arange(2, device=device)
    with emc.record() as steps:
        count.run(2, y)
        y *= 10
    steps.replay(2)
    assert y.tolist() == [220, 320]
