"""Matmul, softmax and whole models."""

import itertools
import statistics
import time

import numpy as np

import emcompute as emc
from emcompute import nn
from examples.resnet18 import resnet18

from .harness import as_time, on_software, queued_time, report, synchronized, tinygrad, torch

NAIVE = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
@compute @workgroup_size(16, 16) fn main(@builtin(global_invocation_id) id: vec3u) {
    var sum = 0.0;
    for (var k = 0u; k < n; k++) { sum += a[id.y * n + k] * b[k * n + id.x]; }
    c[id.y * n + id.x] = sum;
}
"""
#: A software adapter gets sizes this many times smaller.
SHRINK = 16 if on_software() else 1
PICTURES = max(1, 32 // SHRINK**2), 3, 224, 224
RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.random(shape, np.float32) - np.float32(0.5)


def assert_near(found, expected, tolerance):
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


def product(m, k, n, batch=(), transposed=False, more_peers=False):
    """Reports one product, and returns its speed beside cuBLAS."""
    m, k, n = (max(1, size // SHRINK) for size in (m, k, n))
    host = [random(*batch, *shape) for shape in ((m, k), (n, k) if transposed else (k, n))]

    def operands(convert):
        a, b = map(convert, host)
        return a, b.T if transposed else b

    a, b = operands(emc.asarray)
    x, y = operands(np.asarray)
    expected = x[..., -8:, :].astype(np.float64) @ y
    assert_near((a @ b)[..., -8:, :].numpy(), expected, 1e-5)
    peers = {"cuBLAS": None}
    if torch:
        x, y = operands(lambda values: torch.from_numpy(values).cuda())
        peers["cuBLAS"] = queued_time(lambda: x @ y, "torch")
    if more_peers:
        naive, c = emc.Kernel(NAIVE), emc.empty((m, n))
        peers["a thread an output"] = queued_time(lambda: naive.run((n, m), a, b, c, n))
        assert_near(c[-8:].numpy(), expected, 1e-5)
        p, q = operands(tinygrad.Tensor) if tinygrad else (None, None)
        peers["tinygrad"] = tinygrad and queued_time(lambda: (p @ q).realize(), "tinygrad")
    ours, work = queued_time(lambda: a @ b), 2 * m * k * n * np.prod(batch)
    title = f"float32 {'x'.join(map(str, (*batch, m, k, n)))}{', B transposed' * transposed}"
    report(title, ours, peers, lambda seconds: f"{work / seconds / 1e12:.3g} TFLOP/s")
    return peers["cuBLAS"] and peers["cuBLAS"] / ours


def products():
    product(4096, 4096, 4096, more_peers=True)
    product(8192, 8192, 8192)
    shapes = [
        (512,) * 3,
        (1024,) * 3,
        (2048,) * 3,
        (4097, 4095, 4099),
        (1, 8192, 8192),
        (64, 65536, 64),
    ]
    ratios = [product(*shape) for shape in shapes]
    ratios += [product(256, 256, 256, (64,)), product(4096, 4096, 4096, transposed=True)]
    if torch:
        mean = statistics.geometric_mean(ratios)
        print(
            f"  the last eight beside cuBLAS: geometric mean {mean:.2f}x, least {min(ratios):.2f}x"
        )


def compilations():
    size = 1024 // SHRINK
    for grows in range(3):
        device = emc.Device()
        big = emc.asarray(random(size + 201, size + 201), device=device)
        a = big[:size, :size].copy()
        if grows == 0:
            device.synchronize()
            start = time.perf_counter()
            (a @ a).numpy()
            print(f"first matmul, compilation included: {as_time(time.perf_counter() - start)}")
        emc.eval(a @ a)
        with emc.profile() as profile:
            for more in range(1, 201):
                m, k, n = (size + more * (axis == grows) for axis in range(3))
                emc.eval(operands := (big[:m, :k].copy(), big[:k, :n].copy()))
                emc.eval(operands[0] @ operands[1])
        count = len(profile.compilations)
        print(f"  200 more as {'mkn'[grows]} grows from {size}: {count} more kernels")


def softmaxes():
    for rows, length in ((16384, 4096), (1048576, 64), (256, 262144)):
        values = 20 * random(rows // SHRINK, length)
        x, powers = emc.asarray(values), np.exp(values[-4:].astype(np.float64))
        assert_near(nn.softmax(x)[-4:].numpy(), powers / powers.sum(1, keepdims=True), 1e-5)
        tensor = torch and torch.from_numpy(values).cuda()
        report(
            f"softmax of {len(values)}x{length}",
            queued_time(lambda: nn.softmax(x)),
            {"PyTorch": torch and queued_time(lambda: torch.softmax(tensor, -1), "torch")},
            lambda seconds: f"{2 * values.nbytes / seconds / 1e9:,.0f} GB/s",
        )


def mlp():
    sizes = (784, 1024, 1024, 10)
    layers = [(random(i, o) / 8, random(o)) for i, o in itertools.pairwise(sizes)]
    values = expected = random(256, 784)
    x, weights = emc.asarray(values), [[emc.asarray(part) for part in layer] for layer in layers]
    with emc.record() as steps:
        for index, (weight, bias) in enumerate(weights):
            x = nn.dense(x, weight, bias, "relu" if index < 2 else None)
        result = nn.softmax(x)
    steps.replay()
    for index, (weight, bias) in enumerate(layers):
        expected = expected.astype(np.float64) @ weight + bias
        expected = np.maximum(expected, 0) if index < 2 else np.exp(expected)
    assert_near(result.numpy(), expected / expected.sum(1, keepdims=True), 1e-5)
    peer = None
    if torch:
        tensor = torch.from_numpy(values).cuda()
        tensors = [[torch.from_numpy(part).cuda() for part in layer] for layer in layers]

        def forward():
            y = tensor
            for index, (weight, bias) in enumerate(tensors):
                y = torch.addmm(bias, y, weight)
                y = y.relu_() if index < 2 else y.softmax(-1)

        peer = queued_time(forward, "torch")
    report(
        "MLP 784-1024-1024-10, batch 256, replayed", queued_time(steps.replay), {"PyTorch": peer}
    )


def resnet_weights():
    weights = {"fc.weight": random(1000, 512), "fc.bias": random(1000)}

    def add(conv, norm, outputs, inputs, size):
        weights[f"{conv}.weight"] = (
            random(outputs, inputs, size, size) * (12 / inputs / size**2) ** 0.5
        )
        for part in ("running_mean", "running_var", "weight", "bias"):
            weights[f"{norm}.{part}"] = random(outputs) / 4 + (part in ("running_var", "weight"))

    add("conv1", "bn1", 64, 3, 7)
    for layer, index in itertools.product(range(1, 5), range(2)):
        block, width = f"layer{layer}.{index}", 32 << layer
        inputs = width // 2 if layer > 1 and index == 0 else width
        add(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
        add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if inputs != width:
            add(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
    return weights


def resnet():
    weights, values = resnet_weights(), random(*PICTURES)
    x, ours = emc.asarray(values), {name: emc.asarray(part) for name, part in weights.items()}
    peers = {"PyTorch": None}
    if torch:
        torch.backends.cudnn.benchmark = True
        tensor, functional = torch.from_numpy(values).cuda(), torch.nn.functional
        theirs = {name: torch.from_numpy(part).cuda() for name, part in weights.items()}
        assert_near(
            resnet18(x, ours).numpy(), resnet18(tensor, theirs, functional).cpu().numpy(), 1e-4
        )
        peers["PyTorch"] = queued_time(lambda: resnet18(tensor, theirs, functional), "torch")
    report(f"ResNet-18, batch {len(values)}", queued_time(lambda: resnet18(x, ours)), peers)
    with emc.record() as steps:
        logits = resnet18(x, ours)
    steps.replay()
    assert (logits.numpy() == resnet18(x, ours).numpy()).all()
    report("  replayed", queued_time(steps.replay), peers)
    with emc.profile() as profile:
        synchronized(steps.replay)()
    print(profile)


def main():
    compilations()
    products()
    softmaxes()
    mlp()
    resnet()
