"""Packed weights, a Llama with them, and loading a file."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import nn
from examples import chat

from .harness import MIB, median_time, on_software, queued_time, report, synchronized, torch
from .networks import SHRINK, assert_near


def packed(outputs, inputs, bits=4):
    rng = emc.random.default_rng(0)
    return nn.quantize(rng.normal(0, inputs**-0.5, (outputs, inputs)), bits)


def products():
    """Several matrices take turns, so that none stays in the GPU's cache."""
    outputs, inputs, count = 14336 // SHRINK, 4096 // SHRINK, 8
    for bits, rows in ((4, 1), (8, 1), (4, 512 // SHRINK)):
        weights = [packed(outputs, inputs, bits) for _ in range(count)]
        x = emc.random.default_rng(1).normal(size=(rows, inputs))
        wide, peer = weights[0].dequantize().numpy(), None
        assert_near(nn.linear(x, weights[0]).numpy(), x.numpy() @ wide.T, 1e-5)
        with emc.record() as steps:
            results = [nn.linear(x, each) for each in weights]
        if torch:
            y, *halves = (torch.from_numpy(v).cuda().half() for v in (x.numpy(), *[wide] * count))
            peer = queued_time(lambda y=y, own=halves: [y @ w.T for w in own], "torch") / count
        title = f"{bits}-bit linear, {rows} x {inputs} x {outputs}"
        report(title, queued_time(steps.replay) / len(results), {"PyTorch's float16": peer})


def llama():
    width, hidden, count = (256, 704, 2) if on_software() else (4096, 11008, 32)
    config = {"num_attention_heads": width // 128, "num_key_value_heads": width // 128}
    config |= {"hidden_size": width, "rms_norm_eps": 1e-5, "rope_theta": 1e4}
    scale, shapes = emc.ones(width), [(3 * width, width), (width, width), (2 * hidden, width)]
    layers = [[packed(*shape) for shape in (*shapes, (width, hidden))] for _ in range(count)]
    layers = [(scale, a, b, scale, c, d) for a, b, c, d in layers]
    meanings = packed(32000 // SHRINK, width)
    model = chat.Llama(config, (meanings, layers, scale, meanings))
    seconds = median_time(synchronized(lambda: model.step.replay(16)), 7) / 16
    with emc.profile() as profile:
        synchronized(model.step.replay)()
    assert np.isfinite(model.logits.numpy()).all()
    print(f"a Llama of {count} layers of {width} at 4 bits: {1 / seconds:.0f} tokens a second")
    print(f"  {len(profile.launches) / count:.1f} launches a layer\n{profile}")


def loading():
    count = 2 if on_software() else 32
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.safetensors")
        emc.save(path, dict.fromkeys(map(str, range(count)), emc.ones((4096, 4096))))
        times = [median_time(synchronized(lambda: emc.load(path)), 0) for _ in range(3)]
    print(f"load of {count * 64} MiB: {count * 64 * MIB / statistics.median(times) / 1e9:.2g} GB/s")


def main():
    products()
    llama()
    loading()
