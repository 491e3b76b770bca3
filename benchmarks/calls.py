"""What the host pays for a warm call on small arrays, and what fusion gains."""

import numpy as np

import emcompute as emc
from emcompute import nn

from .harness import c_figures, median_time, on_software, queued_time, report, torch

CALLS = 2000
RNG = np.random.default_rng(0)


def both(*shape):
    values = RNG.random(shape, np.float32)
    return emc.asarray(values), torch and torch.from_numpy(values).cuda(), values


def five_steps(xp, a, b):
    return xp.sqrt(a * b + 1.5) * a - b


def small_calls():
    (a, x, p), (b, y, q), (out, target, _) = (both(32, 32) for _ in range(3))
    picks = RNG.integers(0, 32, 32, np.int32)
    rows, their_rows = emc.asarray(picks), torch and torch.from_numpy(picks).cuda()
    jobs = {
        "a + b": (lambda: a + b, lambda: x + y, p + q),
        "a * a": (lambda: a * a, lambda: x * x, p * p),
        "a * 2.5": (lambda: a * 2.5, lambda: x * 2.5, p * 2.5),
        "a > 0": (lambda: a > 0, lambda: x > 0, p > 0),
        "add(a, b, out=c)": (
            lambda: emc.add(a, b, out=out),
            lambda: torch.add(x, y, out=target),
            p + q,
        ),
        "a + b.T": (lambda: a + b.T, lambda: x + y.T, p + q.T),
        "clip": (lambda: emc.clip(a, 0.2, 0.7), lambda: x.clip(0.2, 0.7), p.clip(0.2, 0.7)),
        "astype": (lambda: a.astype(np.float16), lambda: x.half(), p.astype(np.float16)),
        "copy": (a.copy, lambda: x.clone(), p),
        "sum of rows": (lambda: a.sum(1), lambda: x.sum(1), p.sum(1)),
        "a @ b": (lambda: a @ b, lambda: x @ y, p @ q),
        "softmax": (
            lambda: nn.softmax(a),
            lambda: x.softmax(-1),
            np.exp(p) / np.exp(p).sum(1, keepdims=True),
        ),
        "concat": (lambda: emc.concat([a, b]), lambda: torch.cat([x, y]), np.concat([p, q])),
        "take": (
            lambda: emc.take(a, rows, axis=0),
            lambda: x.index_select(0, their_rows),
            p[picks],
        ),
        "zeros": (
            lambda: emc.zeros(1024),
            lambda: torch.zeros(1024, device="cuda"),
            np.zeros(1024),
        ),
        "arange": (
            lambda: emc.arange(1024),
            lambda: torch.arange(1024, device="cuda"),
            np.arange(1024),
        ),
        "a slice": (lambda: a[1:9], lambda: x[1:9], p[1:9]),
        "a slice of two axes": (lambda: a[1:9, ::2], lambda: x[1:9, ::2], p[1:9, ::2]),
        "reshape": (lambda: a.reshape(4, -1), lambda: x.reshape(4, -1), p.reshape(4, -1)),
    }
    peers = {}
    for title, (ours, theirs, expected) in jobs.items():
        np.testing.assert_allclose(ours().numpy(), expected, 1e-5, err_msg=title)
        peers[title] = torch and queued_time(theirs, "torch", CALLS)
        report(title, queued_time(ours, calls=CALLS), {"PyTorch": peers[title]})

    fused = emc.fuse(lambda a, b: five_steps(emc, a, b))
    np.testing.assert_allclose(fused(a, b).numpy(), five_steps(np, p, q), 1e-5, 1e-6)
    eager = torch and queued_time(lambda: five_steps(torch, x, y), "torch", CALLS)
    unfused = queued_time(lambda: five_steps(emc, a, b), calls=CALLS)
    seconds = queued_time(lambda: fused(a, b), calls=CALLS)
    report("five steps, fused", seconds, {"ours unfused": unfused, "PyTorch": eager})

    titles = ("a + b", "a * 2.5", "add(a, b, out=c)", "zeros", "five steps")
    for title, seconds in zip(titles, c_figures("calls"), strict=True):
        report(f"{title}, from C", seconds, {"PyTorch": peers.get(title, eager)})

    assert abs(a.sum().item() - p.sum()) < 1e-2
    peer = torch and median_time(lambda: x.sum().item(), CALLS)
    report("sum().item()", median_time(lambda: a.sum().item(), CALLS), {"PyTorch": peer})


def stencil(u):
    return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.25 - u[1:-1, 1:-1]


def layer_norm(xp, x, weight, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias


def fusion():
    shrink = 16 if on_software() else 1
    u, tensor, values = both(8192 // shrink, 8192 // shrink)
    fused = emc.fuse(stencil)
    np.testing.assert_allclose(fused(u)[-9:].numpy(), stencil(values[-11:]), 1e-5, 1e-6)
    peer = torch and queued_time(lambda: stencil(tensor), "torch")
    report("five-point stencil, fused", queued_time(lambda: fused(u)), {"eager PyTorch": peer})

    fused = emc.fuse(layer_norm)
    for rows, length in ((16384, 768), (16384, 4096), (262144, 100)):
        ours, theirs, host = zip(
            both(rows // shrink, length), both(length), both(length), strict=True
        )
        expected = layer_norm(np, host[0][-9:], *host[1:])
        np.testing.assert_allclose(fused(emc, *ours)[-9:].numpy(), expected, 1e-4, 1e-5)
        native = torch and queued_time(
            lambda: torch.nn.functional.layer_norm(theirs[0], (length,), *theirs[1:]), "torch"
        )
        seconds = queued_time(lambda: fused(emc, *ours))
        report(f"layer norm of {len(host[0])}x{length}, fused", seconds, {"its layer_norm": native})


def main():
    small_calls()
    fusion()
