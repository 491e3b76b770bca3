"""Whole NumPy programs, which differ only in the module that `np` is."""

import statistics

import numpy

import emcompute as emc

from .harness import cupy, median_time, on_software, report


def option_price(np, paths):
    """Monte Carlo: an Asian call on 64 dates."""
    steps = np.random.default_rng(0).standard_normal((paths, 64), dtype=np.float32)
    prices = 100 * np.exp(np.cumsum(0.0005 + 0.025 * steps, axis=1))
    return np.maximum(prices.mean(axis=1) - 100, 0).mean()


def k_means(np, points, count=16):
    centres = points[:count]
    for _ in range(10):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        centres = np.stack([points[labels == k].mean(axis=0) for k in range(count)])
    return centres


def page_rank(np, sources, targets, pages):
    shares = 1 / np.maximum(np.bincount(sources, minlength=pages), 1).astype(np.float32)
    ranks = np.ones(pages, np.float32)
    for _ in range(20):
        gained = np.zeros_like(ranks)
        np.add.at(gained, targets, (ranks * shares)[sources])
        ranks = 0.15 + 0.85 * gained
    return ranks


def heat(np, plate):
    plate = plate.copy()
    for _ in range(50):
        plate[1:-1, 1:-1] = 0.25 * (
            plate[2:, 1:-1] + plate[:-2, 1:-1] + plate[1:-1, 2:] + plate[1:-1, :-2]
        )
    return plate


def cases(scale):
    """Each program with its arguments, and how closely two libraries' results agree."""
    rng, pages = numpy.random.default_rng(0), 1024 * scale
    corners = rng.normal(size=(16, 16)) * 9
    points = (numpy.tile(corners, (64 * scale, 1)) + rng.normal(size=(1024 * scale, 16))).astype(
        "f4"
    )
    side = int(128 * scale**0.5)
    return [
        (option_price, [1024 * scale], 0.3 / scale**0.5),
        (k_means, [points], 1e-3),
        (page_rank, [*rng.integers(0, pages, (2, 16 * pages), "i4"), pages], 1e-3),
        (heat, [rng.random((side, side), "f4")], 1e-4),
    ]


def runner(np, program, arguments):
    """Runs a program on data that is on the device already, and reads one value of its result."""
    given = [np.asarray(x) if isinstance(x, numpy.ndarray) else x for x in arguments]
    return lambda: (result := program(np, *given), float(result.ravel()[0]))[0]


def main():
    ratios = []
    for program, arguments, tolerance in cases(16 if on_software() else 1024):
        ours = runner(emc, program, arguments)
        peer = runner(cupy or numpy, program, arguments)
        expected = peer().get() if cupy else peer()
        numpy.testing.assert_allclose(ours().numpy(), expected, tolerance, 1e-3)
        own, theirs = median_time(ours, 5), cupy and median_time(peer, 5)
        report(program.__name__, own, {"CuPy": theirs})
        ratios += [theirs / own] if cupy else []
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")
