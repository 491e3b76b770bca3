"""Element-wise operations, reductions and fusion, as rates of memory traffic."""

import numpy as np

import emcompute as emc

from .harness import large_bytes, median_time, queued_time, report, tinygrad, torch


def jobs(sigmoid, fuse, copy):
    """For each job: the arrays that it moves, and the work on two matrices, a third and a row."""
    chain = fuse(lambda a, b, c: sigmoid(a * b + c) * 2)
    return {
        "a + b": (3, lambda a, b, c, row: a + b),
        "a + row": (2, lambda a, b, c, row: a + row),
        "sum of everything": (1, lambda a, b, c, row: a.sum()),
        "sum of each row": (1, lambda a, b, c, row: a.sum(1)),
        "sum of each column": (1, lambda a, b, c, row: a.sum(0)),
        "sigmoid(a * b + c) * 2, ours fused": (4, lambda a, b, c, row: chain(a, b, c)),
        "transposed copy": (2, lambda a, b, c, row: copy(a.T)),
    }


def unfused(function):
    return function


def main():
    size = 2 * large_bytes()
    rng = np.random.default_rng(0)
    host = [*rng.random((3, size // 4 // 4096, 4096), np.float32), rng.random(4096, np.float32)]
    arrays = [emc.asarray(values) for values in host]
    ours = jobs(emc.nn.sigmoid, emc.fuse, lambda a: a.copy())
    numpy = jobs(lambda x: 1 / (1 + np.exp(-x)), unfused, np.ascontiguousarray)
    tensors = torch and [torch.from_numpy(values).cuda() for values in host]
    tiny = tinygrad and [tinygrad.Tensor(values).realize() for values in host]
    for title, (passes, work) in ours.items():
        expected = []
        peers = {"PyTorch": None, "tinygrad": None}
        peers["NumPy"] = median_time(lambda: expected.append(numpy[title][1](*host)), 0)
        np.testing.assert_allclose(
            work(*arrays).numpy().ravel()[::97], np.ravel(expected[0])[::97], 1e-4
        )
        if torch:
            theirs = jobs(torch.sigmoid, unfused, torch.Tensor.contiguous)[title][1]
            peers["PyTorch"] = queued_time(lambda: theirs(*tensors), "torch")
        if tinygrad:
            lazy = jobs(tinygrad.Tensor.sigmoid, unfused, tinygrad.Tensor.contiguous)[title][1]
            peers["tinygrad"] = queued_time(lambda: lazy(*tiny).realize(), "tinygrad")
        report(
            f"{title}, {size >> 20} MiB",
            queued_time(lambda: work(*arrays)),
            peers,
            lambda seconds: f"{passes * size / seconds / 1e9:,.0f} GB/s",
        )
