"""Everyday work on large arrays, drawn by seed from operation, dtype, layout and size.

EMCOMPUTE_SEED draws other jobs, which is how to tell tuning by rule from tuning by shape.
"""

import functools
import os
import statistics
from typing import NamedTuple

import numpy as np

import emcompute as emc

from .harness import on_software, queued_time, report, torch

DTYPES = ["bool", "uint8", "int8", "float16", "float32", "int32", "float64", "int64"]
LAYOUTS = ["contiguous", "offset", "strided", "transposed", "broadcast", "last axis of 3"]
#: As powers of two. Each job's size lies between one of them and half of it.
SIZES = [14, 15, 16] if on_software() else [24, 25, 26]
#: How many jobs each operation gets.
DRAWS = 4


class Operation(NamedTuple):
    #: The kinds of dtype that it takes; "F" is float64.
    kinds: str
    #: On a namespace and two arrays. PyTorch gets `theirs` if that is given.
    ours: object
    theirs: object = None


def rows_of(xp, a):
    """As many scattered rows as `a` has."""
    return indices(xp.__name__, len(a))


@functools.lru_cache(maxsize=3)
def indices(library, count):
    return CONVERT[library](np.random.default_rng(count).integers(0, count, count, np.int32))


OPERATIONS = {
    "a + b": Operation("iufF", lambda xp, a, b: a + b),
    "a * 3": Operation("iufF", lambda xp, a, b: a * 3),
    "a / b": Operation("fF", lambda xp, a, b: a / b),
    "a > b": Operation("iufF", lambda xp, a, b: a > b),
    "a == 1": Operation("biufF", lambda xp, a, b: a == 1),
    "a & b": Operation("biu", lambda xp, a, b: a & b),
    "a // 3": Operation("iu", lambda xp, a, b: a // 3),
    "maximum": Operation("iufF", lambda xp, a, b: xp.maximum(a, b)),
    "clip": Operation("iufF", lambda xp, a, b: xp.clip(a, 1, 2)),
    "where": Operation("b", lambda xp, a, b: xp.where(a, b, a)),
    "sqrt": Operation("fF", lambda xp, a, b: xp.sqrt(a)),
    "exp": Operation("f", lambda xp, a, b: xp.exp(a)),
    "log": Operation("f", lambda xp, a, b: xp.log(a)),
    "sin": Operation("f", lambda xp, a, b: xp.sin(a)),
    "tanh": Operation("f", lambda xp, a, b: xp.tanh(a)),
    "a ** b": Operation("f", lambda xp, a, b: a**b),
    "a ** 2": Operation("fi", lambda xp, a, b: a**2),
    "astype": Operation(
        "biufF", lambda xp, a, b: a.astype(np.float32), lambda xp, a, b: a.to(xp.float32, copy=True)
    ),
    "copy": Operation(
        "biufF",
        lambda xp, a, b: a.copy(),
        lambda xp, a, b: a.clone(memory_format=xp.contiguous_format),
    ),
    "sum": Operation("biufF", lambda xp, a, b: a.mean() if is_half(a) else a.sum()),
    "sum of rows": Operation("biufF", lambda xp, a, b: a.mean(1) if is_half(a) else a.sum(1)),
    "mean of columns": Operation("fF", lambda xp, a, b: a.mean(0)),
    "max of rows": Operation("iufF", lambda xp, a, b: a.max(1), lambda xp, a, b: a.amax(1)),
    "min of columns": Operation("iufF", lambda xp, a, b: a.min(0), lambda xp, a, b: a.amin(0)),
    "argmax of rows": Operation("iufF", lambda xp, a, b: a.argmax(1)),
    "any": Operation("b", lambda xp, a, b: a.any(1)),
    "softmax": Operation("f", lambda xp, a, b: softmax(xp, a), lambda xp, a, b: xp.softmax(a, -1)),
    "take of rows": Operation(
        "biufF",
        lambda xp, a, b: xp.take(a, rows_of(xp, a), axis=0),
        lambda xp, a, b: a.index_select(0, rows_of(xp, a)),
    ),
    "concat of rows": Operation("biufF", lambda xp, a, b: xp.concat([a, a], axis=0)),
    "concat of columns": Operation("biufF", lambda xp, a, b: xp.concat([a, a], axis=1)),
    "matrix by vector": Operation("f", lambda xp, a, b: a @ vector(xp, a, 1)),
    "vector by matrix": Operation("f", lambda xp, a, b: vector(xp, a, 0) @ a),
}

CONVERT = {
    "numpy": np.asarray,
    "emcompute": emc.asarray,
    "torch": lambda values: torch.from_numpy(values).cuda(),
}


def is_half(a):
    """Its sum would overflow."""
    return "float16" in str(a.dtype)


def softmax(xp, a):
    if xp is emc:
        return emc.nn.softmax(a)
    powers = np.exp(a.astype(np.float64))
    return powers / powers.sum(-1, keepdims=True)


def vector(xp, a, axis):
    return weights(xp.__name__, a.shape[axis], str(a.dtype).removeprefix("torch."))


@functools.lru_cache(maxsize=3)
def weights(library, count, dtype):
    values = np.zeros(count, dtype)  # Few that are not zero, so that float16 holds the sums.
    values[:: max(1, count // 64)] = 1
    return CONVERT[library](values)


class Job(NamedTuple):
    name: str
    dtype: str
    layout: str
    shape: tuple

    def operands(self, first, second):
        """Two views of flat arrays."""
        (rows, columns), size = self.shape, self.shape[0] * self.shape[1]
        a, b = (flat[:size].reshape(rows, columns) for flat in (first, second))
        if self.layout == "offset":
            a, b = (
                flat[n : n + size].reshape(rows, columns) for flat, n in ((first, 1), (second, 3))
            )
        elif self.layout == "strided":
            a = first[: 2 * size].reshape(rows, 2 * columns)[:, ::2]
        elif self.layout == "transposed":
            a = first[:size].reshape(columns, rows).T
        elif self.layout == "broadcast":
            b = second[:columns] if rows % 2 else second[:rows].reshape(rows, 1)
        return a, b

    def __str__(self):
        return f"{self.name}, {self.dtype}, {self.layout}, {self.shape[0]}x{self.shape[1]}"


def draw(seed):
    rng, jobs = np.random.default_rng(seed), []
    for name, operation in OPERATIONS.items():
        dtypes = [
            d for d in DTYPES if ("F" if d == "float64" else np.dtype(d).kind) in operation.kinds
        ]
        order = rng.permutation(dtypes)
        for number, layout in enumerate(rng.permutation(LAYOUTS)[:DRAWS]):
            size = int(2 ** (rng.choice(SIZES) - rng.random()))
            columns = int(2 ** rng.uniform(5, SIZES[0] - 5))
            columns = columns & -32 if rng.random() < 0.5 else columns
            columns = 3 if layout == "last axis of 3" else columns
            jobs.append(
                Job(name, str(order[number % len(order)]), str(layout), (size // columns, columns))
            )
    return sorted(jobs, key=lambda job: job.dtype)


@functools.lru_cache(maxsize=1)
def memory(dtype):
    """For each library, two flat arrays with values from 0 to 4, or from 0.5 to 2.5 for floats."""
    block = np.random.default_rng(0).random((2, 1_000_003), np.float32)
    values = block < 0.5 if dtype == "bool" else block * 2 + 0.5 if "float" in dtype else block * 5
    host = [
        np.resize(row.astype(dtype), (2 << SIZES[-1]) // n + 8) for n, row in enumerate(values, 1)
    ]
    return {xp: [CONVERT[xp.__name__](flat) for flat in host] for xp in (emc, torch or np)}


def sample(result):
    flat = result.reshape(-1)[::997]
    return np.asarray(flat.cpu() if torch and isinstance(flat, torch.Tensor) else flat, np.float64)


def measure(title, ours, theirs, timer=queued_time):
    """Check and report one job. Returns its ratio beside PyTorch."""
    np.testing.assert_allclose(sample(ours()), sample(theirs()), 5e-3, 1e-5, err_msg=title)
    seconds, peer = timer(ours), torch and timer(theirs, "torch")
    report(title, seconds, {"PyTorch": peer})
    return peer and peer / seconds


def run(job, timer=queued_time):
    operation, peer = OPERATIONS[job.name], torch or np
    mine, others = (job.operands(*memory(job.dtype)[xp]) for xp in (emc, peer))
    theirs = (torch and operation.theirs) or operation.ours
    return measure(
        str(job), lambda: operation.ours(emc, *mine), lambda: theirs(peer, *others), timer
    )


def others(timer=queued_time):
    """Jobs that the draw has no room for."""
    peer, count = torch or np, 1 << SIZES[-1]
    where = {"device": "cuda"} if torch else {}
    side = int(count**0.5) - 7
    a, x = (memory("float32")[xp][0] for xp in (emc, peer))
    pairs = {
        "arange": (
            lambda: emc.arange(count),
            lambda: peer.arange(count, **where),
        ),
        "zeros": (lambda: emc.zeros(count), lambda: peer.zeros(count, **where)),
        "full": (lambda: emc.full(count, 1.5), lambda: peer.full((count,), 1.5, **where)),
    }
    for title, work in {
        "a + a.T": lambda a: (square := a[: side * side].reshape(side, side)) + square.T,
        "argmax of 4 long rows": lambda a: a[:count].reshape(4, -1).argmax(1),
        "a[1:] - a[:-1]": lambda a: a[1:count] - a[: count - 1],
    }.items():
        pairs[title] = functools.partial(work, a), functools.partial(work, x)
    return {title: measure(title, *pair, timer) for title, pair in pairs.items()}


def double_products():
    """Only reported: cuBLAS has tensor cores for these."""
    side = 128 if on_software() else 4096
    a, x = (
        memory("float64")[xp][0][: side * side].reshape(side, side) for xp in (emc, torch or np)
    )
    measure(f"float64 matmul, {side}^3", lambda: a @ a, lambda: x @ x)


def main():
    has_doubles = "shader-f64" in emc.default_device().features
    jobs = [
        j
        for j in draw(int(os.environ.get("EMCOMPUTE_SEED", "0")))
        if has_doubles or "64" not in j.dtype
    ]
    ratios = {job: run(job) for job in jobs} | others()
    if has_doubles:
        double_products()
    if not torch:
        return
    for field in ("dtype", "layout"):
        for value in DTYPES if field == "dtype" else LAYOUTS:
            if own := [ratios[job] for job in jobs if getattr(job, field) == value]:
                mean = statistics.geometric_mean(own)
                print(f"  {value}: geometric mean {mean:.2f}x, lowest {min(own):.2f}x")
    worst, mean = min(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
    print(f"{len(ratios)} jobs: geometric mean {mean:.2f}x; lowest {ratios[worst]:.2f}x, {worst}")
