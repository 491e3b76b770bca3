"""Linear algebra. Both libraries wait for the device to learn whether a matrix was singular."""

import numpy as np

import emcompute as emc

from .harness import median_time, on_software, report, synchronized, torch


def measure(title, name, *host, residual):
    """`residual` tells how far our result is from exact, beside the size of its terms."""
    ours, given = getattr(emc.linalg, name), [emc.asarray(each) for each in host]
    bound = (host[0].shape[-1] + 16) * np.finfo(np.float32).eps  # LU's error grows with the order.
    assert float(residual(ours(*given), *given)) < bound, title
    peer = None
    if torch:
        theirs, tensors = getattr(torch.linalg, name), [torch.from_numpy(x).cuda() for x in host]
        peer = median_time(synchronized(lambda: theirs(*tensors), "torch"), 10)
    report(title, median_time(synchronized(lambda: ours(*given)), 10), {"PyTorch": peer})


def of_solution(x, a, b):
    return (abs(a @ x - b) / (abs(a) @ abs(x)).max(-2, keepdims=True)).max()


def of_inverse(x, a):
    return of_solution(x, a, emc.eye(a.shape[-1]))


def of_factor(lower, a):
    return abs(lower @ lower.mT - a).max() / a.max()


def main():
    side, many = (256, 1000) if on_software() else (4096, 1_000_000)
    rng = np.random.default_rng(0)
    for shape in [(side, side), (side // 8, side // 8), (many // 100, 32, 32), (many, 4, 4)]:
        size = " x ".join(map(str, shape))
        a, b = (rng.standard_normal(s, np.float32) for s in (shape, (*shape[:-1], 1)))
        measure(f"solve of {size}", "solve", a, b, residual=of_solution)
        measure(f"inv of {size}", "inv", a, residual=of_inverse)
        definite = a + a.mT + np.eye(shape[-1], dtype=np.float32) * (shape[-1] + 16)
        measure(f"cholesky of {size}", "cholesky", definite, residual=of_factor)
