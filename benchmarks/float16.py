"""float16 on Dawn, which reaches tensor cores, beside the same work on wgpu and in PyTorch."""

import contextlib
import functools
import math

import numpy as np

import emcompute as emc
from emcompute import nn
from examples import semantic_search
from examples.resnet18 import resnet18

from . import language, networks
from .harness import as_time, queued_time, report, torch
from .networks import SHRINK, assert_near, random


@functools.cache
def device(implementation):
    return emc.Device(implementation=implementation)


def measure(title, arrays, ours, theirs, show=as_time, tolerance=5e-3, is_replayed=False):
    """`ours` and `theirs` take the arrays by name, and return the call that is timed. Dawn's result
    is checked against the other two."""
    host = {name: x.astype(np.float16) if x.dtype.kind == "f" else x for name, x in arrays.items()}
    times, results = {"wgpu": None, "PyTorch": None}, []
    for name in ("dawn", "wgpu"):
        work = ours({key: emc.asarray(x, device=device(name)) for key, x in host.items()})
        with emc.record() if is_replayed else contextlib.nullcontext() as steps:
            found = work()
        if is_replayed:
            (work := steps.replay)()
        results.append(found[..., -8:, :].numpy())
        times[name] = queued_time(work, device(name))
    if torch and theirs:
        work = theirs({key: torch.from_numpy(x).cuda() for key, x in host.items()})
        results.append(work()[..., -8:, :].cpu().numpy())
        times["PyTorch"] = queued_time(work, "torch")
    for other in results[1:]:
        assert_near(np.float64(results[0]), np.float64(other), tolerance)
    report(title, times.pop("dawn"), times, show)


def product(*sizes, batch=(), is_transposed=False):
    m, k, n = (size // SHRINK for size in sizes)
    arrays = {
        "a": random(*batch, m, k),
        "b": random(*batch, *((n, k) if is_transposed else (k, n))),
    }

    def multiply(x):
        a, b = x["a"], x["b"].T if is_transposed else x["b"]
        return lambda: a @ b

    work = 2 * math.prod((*batch, m, k, n))
    title = f"{'x'.join(map(str, (*batch, m, k, n)))}{', B transposed' * is_transposed}"
    measure(
        title, arrays, multiply, multiply, lambda time: f"{work / time / 1e12:.3g} TFLOP/s", 1e-3
    )


def attention(batch, tokens):
    shape = max(batch // SHRINK, 1), 12, tokens // SHRINK, 64

    def using(module):
        return lambda x: functools.partial(module.scaled_dot_product_attention, *x.values())

    arrays = {name: 4 * random(*shape) for name in "qkv"}
    title = f"attention, {'x'.join(map(str, shape))}"
    measure(title, arrays, using(nn), torch and using(torch.nn.functional))


def resnet():
    def using(module):
        return lambda x: functools.partial(resnet18, x["pictures"], x, module)

    if torch:
        torch.backends.cudnn.benchmark = True
    arrays = networks.resnet_weights() | {"pictures": random(*networks.PICTURES)}
    theirs, title = torch and using(torch.nn.functional), f"ResNet-18, batch {networks.PICTURES[0]}"
    measure(title, arrays, using(nn), theirs)
    measure("  replayed", arrays, using(nn), theirs, is_replayed=True)


def minilm():
    tokens = np.int32(language.TOKENS)
    arrays = language.minilm_weights() | {
        "tokens": tokens,
        "lengths": np.int32([128] * len(tokens)),
    }

    def ours(x):
        return functools.partial(semantic_search.encode, x["tokens"], x["lengths"], x)

    def theirs(x):
        given, _ = x.pop("tokens"), x.pop("lengths")
        return functools.partial(language.bert(x), given)

    title = f"MiniLM, {len(tokens)} sentences of 128 tokens"
    measure(title, arrays, ours, language.transformers and theirs)
    measure("  replayed", arrays, ours, language.transformers and theirs, is_replayed=True)


def main():
    try:
        device("dawn")
    except emc.NoDeviceError as error:
        print(f"absent: {error}")
        return
    for size in (4096, 8192, 1024, 2048):
        product(size, size, size)
    product(4097, 4095, 4099)
    product(64, 65536, 64)
    product(256, 256, 256, batch=(64,))
    product(4096, 4096, 4096, is_transposed=True)
    attention(8, 1024)
    attention(1, 16384)
    resnet()
    minilm()
