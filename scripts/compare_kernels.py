"""Checks that two commits generate the same kernels, for changes that should only move code.

    python scripts/compare_kernels.py COMMIT

It runs several hundred calls in that commit and in the working tree, and prints how their launches,
their WGSL and their results differ. It uses public names alone, so any commit will do.
"""

import difflib
import hashlib
import io
import itertools
import logging
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent

#: Each runs on every layout and dtype below. `a` and `b` are square, and `v` is a row.
EVERYDAY = """
    a * 2 + b; a > v; a.sum(); a.sum(0); a.argmax(1); emc.cumsum(a, 1); a @ b; a @ v; a.copy()
    emc.concat([a, b], 1); emc.take(a, [3, 1], 0); emc.sort(a); a.astype("f2"); a[a > 3]
    a.__setitem__(slice(1, None), a[:-1]); a.__iadd__(v); a.__setitem__(([0, 2], 1), 7)
    emc.fuse(lambda x, y: (x[1:] - y[:-1]).T * 2)(a, b)
    emc.fuse(lambda x: x - x.max(1)[:, None])(a)
"""
LAYOUTS = ["x[:300, :300].copy()", "x[1:301, 2:302].T"]
DTYPES = ["f4", "u1", "i8"]
#: Larger work than that of the docstrings' examples. `f(*shape)` gives floats.
LARGE = """
    f(1 << 21) + 1; f(1 << 21).sum(); emc.argsort(f(50_000)); emc.topk(f(50_000), 5)
    emc.pad(f(300, 300), 2, "reflect"); emc.roll(f(300, 300), 3, 1); emc.tile(f(9, 9), 30)
    emc.bincount((f(50_000) * 9).astype("i4")); emc.add.at(f(9), (f(999) * 9).astype("i4"), 1)
    emc.fft.fft(f(8, 1000)); emc.fft.irfft(f(8, 513))
    emc.einsum("bij,bjk", f(4, 40, 50), f(4, 50, 9))
    emc.linalg.solve(f(70, 70), f(70)); emc.linalg.slogdet(f(70, 70)); emc.linalg.inv(f(50, 4, 4))
    nn.conv2d(f(2, 16, 20, 20), f(32, 16, 3, 3), f(32), padding=1)
    nn.max_pool2d(f(2, 3, 20, 20), 2)
    nn.conv2d(f(2, 4, 20, 20), f(4, 1, 3, 3), groups=4); nn.interpolate(f(1, 2, 9, 9), (20, 20))
    nn.conv_transpose2d(f(2, 8, 9, 9), f(8, 4, 2, 2), stride=2); nn.softmax(f(4, 70_000))
    nn.layer_norm(f(64, 768), 768); nn.dense(f(64, 96), f(96, 80), f(80), "gelu")
    nn.scaled_dot_product_attention(f(2, 70, 32), f(2, 70, 32), f(2, 70, 32), is_causal=True)
    emc.random.default_rng(0).normal(size=999); emc.random.default_rng(0).permutation(999)
"""


def split(text: str) -> list[str]:
    return [call.strip() for call in re.split("[;\n]", text.strip())]


def programs(emc) -> Iterator[list[str]]:
    """The lines of each, of which the last gives its result."""
    for module in (emc, emc.nn, emc.fft, emc.linalg):
        for name in sorted(module.__all__):
            if example := re.search(r"Example:\n(.*)", getattr(module, name).__doc__ or "", re.S):
                yield [line.strip() for line in example[1].strip().splitlines()]
    for layout, dtype, call in itertools.product(LAYOUTS, DTYPES, split(EVERYDAY)):
        operands = f"a, b = [{layout} for x in (f(2, 304, 304) * 9).astype({dtype!r})]; v = b[0]"
        yield [operands, call]
    yield from ([call] for call in split(LARGE))


def record() -> None:
    """Print what the `emcompute` on the path does."""
    os.environ["EMCOMPUTE_CACHE"] = "off"
    import emcompute as emc

    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    logging.getLogger("emcompute").setLevel(logging.DEBUG)
    rng = np.random.default_rng(0)
    scope = {"emc": emc, "nn": emc.nn, "np": np}
    scope["f"] = lambda *shape: emc.asarray(rng.random(shape, np.float32))
    for *setup, call in programs(emc):
        print("=====", *setup, call)
        exec("\n".join(setup), scope)
        with emc.profile() as profile:
            result = eval(call, scope)
        print("launches:", *[launch.name for launch in profile.launches])
        for each in result if isinstance(result, tuple | list) else [result]:
            if isinstance(each, emc.Array):
                print("result:", each.dtype, each.shape, hashlib.sha1(each.tobytes()).hexdigest())


def recorded(tree: Path) -> list[str]:
    env = {**os.environ, "PYTHONPATH": str(tree / "src"), "EMCOMPUTE_CACHE": "off"}
    return subprocess.check_output([sys.executable, __file__], env=env, text=True).splitlines()


def compare(commit: str) -> bool:
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        before, after = recorded(Path(folder)), recorded(ROOT)
    changes = [*difflib.unified_diff(before, after, commit, "working tree", lineterm="")]
    calls = sum(line.startswith("=====") for line in after)
    print("\n".join(changes) or f"{calls} calls are the same")
    return not changes


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(not compare(sys.argv[1]))
    record()
