"""Scans, sorts, indexing and random numbers."""

import numpy as np

import emcompute as emc

from .harness import cupy, large_bytes, queued_time, report, torch


def measure(title, ours, expected, library, theirs):
    np.testing.assert_allclose(ours().numpy(), expected, 1e-4)
    name = {"torch": "PyTorch", "cupy": "CuPy"}[library]
    report(title, queued_time(ours), {name: queued_time(theirs, library) if theirs else None})


def main():
    count = large_bytes() // 4
    size, side = f"2^{count.bit_length() - 1}", 4096
    rng = np.random.default_rng(0)
    host = rng.random(count, np.float32), rng.integers(0, count, count, np.int32)
    host += host[0] < 0.5, host[1] % 1024, host[0][: side * side].reshape(-1, side)
    a, picks, mask, bins, rows = host
    x, on_picks, on_mask, on_bins, on_rows = map(emc.asarray, host)
    t, t_picks, t_mask, t_bins, t_rows = (torch and torch.from_numpy(v).cuda() for v in host)
    c = cupy and cupy.asarray(a)

    def beside_torch(title, ours, expected, theirs):
        measure(title, ours, expected, "torch", torch and theirs)

    beside_torch(f"cumsum, {size}", x.cumsum, a.cumsum(dtype="f8"), lambda: t.cumsum(0))
    beside_torch(
        "cumsum down 4,096 columns",
        lambda: on_rows.cumsum(0),
        rows.cumsum(0, "f8"),
        lambda: t_rows.cumsum(0),
    )
    order = np.argsort(a, kind="stable")
    measure(f"sort, {size}", lambda: emc.sort(x), a[order], "cupy", cupy and (lambda: cupy.sort(c)))
    measure(f"argsort, {size}", x.argsort, order, "cupy", cupy and c.argsort)
    beside_torch(
        "sort of rows of 4,096", lambda: emc.sort(on_rows), np.sort(rows), lambda: t_rows.sort()
    )
    beside_torch(
        f"topk(50), {size}", lambda: emc.topk(x, 50).values, a[order[:-51:-1]], lambda: t.topk(50)
    )
    beside_torch(f"x[mask], {size}", lambda: x[on_mask], a[mask], lambda: t[t_mask])
    beside_torch(f"x[indices], {size}", lambda: x[on_picks], a[picks], lambda: t[t_picks])
    beside_torch(
        f"bincount into 1,024, {size}",
        lambda: emc.bincount(on_bins),
        np.bincount(bins),
        lambda: t_bins.bincount(),
    )

    logits, chosen = rng.random((64, 50257), np.float32), picks[:2048] % len(rows)
    on_logits, on_chosen = emc.asarray(logits), emc.asarray(chosen)
    t_logits, t_chosen = (torch and torch.from_numpy(v).cuda() for v in (logits, chosen))
    beside_torch(
        "argmax of 64 rows of 50,257",
        lambda: on_logits.argmax(1),
        logits.argmax(1),
        lambda: t_logits.argmax(1),
    )
    beside_torch(
        "take of 2,048 rows of 4,096",
        lambda: emc.take(on_rows, on_chosen, axis=0),
        rows[chosen],
        lambda: t_rows.index_select(0, t_chosen),
    )

    def added(length, indices):
        emc.add.at(total := emc.zeros(length), indices, x)
        return total

    for length, where, ours, theirs in (
        (count, picks, on_picks, t_picks),
        (1024, bins, on_bins, t_bins),
    ):
        beside_torch(
            f"add.at of {size} into {length:,} zeros",
            lambda: added(length, ours),
            np.bincount(where, a, length),
            lambda: torch.zeros(length, device="cuda").index_add_(0, theirs, t),
        )

    generator = emc.random.default_rng(0)
    drawn = generator.standard_normal(count).numpy()
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [0, 1], atol=2e-3)
    theirs = torch and queued_time(lambda: torch.randn(count, device="cuda"), "torch")
    report(
        f"normal random numbers, {size}",
        queued_time(lambda: generator.standard_normal(count)),
        {"PyTorch": theirs},
    )
