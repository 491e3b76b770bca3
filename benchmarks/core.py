"""compute() from C: small and large calls, start-up, and memory."""

import sys

import numpy as np

from . import wgpu_peer
from .harness import (
    HERE,
    MIB,
    c_figures,
    c_program,
    large_bytes,
    median_time,
    output,
    report,
    torch,
)


def torch_round_trips(a, b, repeats):
    """PyTorch from ordinary host memory: as it is usually written, and with kept tensors."""
    if not torch:
        return {"PyTorch": None}
    host = [torch.from_numpy(a), torch.from_numpy(b), torch.zeros(len(a))]
    kept = [tensor.cuda() for tensor in host]

    def usual():
        return (host[0].cuda() + host[1].cuda()).cpu()

    def reusing():
        torch.add(kept[0].copy_(host[0]), kept[1].copy_(host[1]), out=kept[2])
        return host[2].copy_(kept[2])

    assert (usual().numpy() == a + b).all()
    assert (reusing().numpy() == a + b).all()
    return {
        "PyTorch": median_time(usual, repeats),
        "PyTorch with kept tensors": median_time(reusing, repeats),
    }


def main():
    size = large_bytes()
    small, large, small_again, extra = c_figures("compute", "time", size)
    rng = np.random.default_rng(0)

    a, b = rng.random((2, 1024), np.float32)
    add = wgpu_peer.round_trip(a, b)
    assert (add() == a + b).all()
    peers = {"wgpu": median_time(add, 1000), **torch_round_trips(a, b, 5000)}
    report("compute(), 3 x 4 KiB", small, peers)
    report("  the same, after large calls", small_again, peers)

    a, b = rng.random((2, size // 4), np.float32)
    report(f"compute(), 3 x {size // MIB} MiB", large, torch_round_trips(a, b, 5))
    print(f"  extra host memory: {extra:.0f} MiB (a software adapter's buffers count too)")

    ours = median_time(lambda: output([c_program("compute"), "first"]), 3)
    theirs = median_time(lambda: output([sys.executable, HERE / "wgpu_peer.py"]), 3)
    report("start to first result", ours, {"wgpu script": theirs})

    calls, cycles = c_figures("compute", "memory")
    print(f"memory growth: {calls:.2f} MiB in 100,000 calls, {cycles:.2f} MiB in 1,000 cycles")
