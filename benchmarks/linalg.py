"""Linear algebra. Both libraries wait for the device to learn whether a matrix was singular."""

import numpy as np

import emcompute as emc

from .harness import cupy, median_time, on_software, report, synchronized, torch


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


def decomposition(name, *host, **options):
    """`values` are the eigenvalues, the singular values, R's sizes or the solution."""
    ours, given = getattr(emc.linalg, name), [emc.asarray(each) for each in host]
    part, peer = int(name in ("svd", "qr")), None
    values, expected = (
        ours(*given, **options)[part],
        getattr(np.linalg, name)(*host, **options)[part],
    )
    assert abs(abs(values.numpy()) - abs(expected)).max() < 1e-4 * abs(expected).max(), name
    if cupy:
        theirs, arrays = getattr(cupy.linalg, name), [*map(cupy.asarray, host)]
        peer = median_time(synchronized(lambda: theirs(*arrays, **options), "cupy"), 5)
    own = median_time(synchronized(lambda: ours(*given, **options)), 5)
    report(f"{name} of {' x '.join(map(str, host[0].shape))}", own, {"CuPy": peer})


def decompositions():
    rng, shrink = np.random.default_rng(0), 100 if on_software() else 1
    for order in (3, 32):
        a = rng.standard_normal((20_000 // shrink, order, order), np.float32)
        decomposition("eigh", a + a.mT)
        decomposition("svd", a)
    tall = rng.standard_normal((100_000 // shrink, 129), np.float32)
    decomposition("qr", tall[:, 1:])
    decomposition("lstsq", tall[:, 1:], tall[:, 0], rcond=None)
    a = rng.standard_normal((256, 256) if on_software() else (2048, 2048), np.float32)
    decomposition("eigh", a + a.T)


def main():
    decompositions()
    side, many = (256, 1000) if on_software() else (4096, 1_000_000)
    rng = np.random.default_rng(0)
    for shape in [(side, side), (side // 8, side // 8), (many // 100, 32, 32), (many, 4, 4)]:
        size = " x ".join(map(str, shape))
        a, b = (rng.standard_normal(s, np.float32) for s in (shape, (*shape[:-1], 1)))
        measure(f"solve of {size}", "solve", a, b, residual=of_solution)
        measure(f"inv of {size}", "inv", a, residual=of_inverse)
        definite = a + a.mT + np.eye(shape[-1], dtype=np.float32) * (shape[-1] + 16)
        measure(f"cholesky of {size}", "cholesky", definite, residual=of_factor)
