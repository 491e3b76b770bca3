"""Prints the seconds that 24 everyday calls take in a new process, and those of `argsort`.

Its argument is the library: `emcompute` or `cupy`.
"""

import importlib
import sys
import time

import numpy as np

xp = importlib.import_module(sys.argv[1])
rng = np.random.default_rng(0)
a, b = (xp.asarray(rng.random((256, 256), np.float32)) for _ in range(2))
v, picks = xp.asarray(rng.random(100_000, np.float32)), xp.asarray(rng.integers(0, 256, 99))
CALLS = [
    lambda: xp.argsort(v),
    lambda: a + b,
    lambda: a * 2.5 - b,
    lambda: xp.exp(a),
    lambda: xp.sin(a),
    lambda: xp.where(a > b, a, 0),
    lambda: xp.clip(a, 0.2, 0.7),
    lambda: a.astype(np.int32),
    lambda: a.T.copy(),
    lambda: a.sum(),
    lambda: a.mean(0),
    lambda: a.max(1),
    lambda: a.std(),
    lambda: v.argmax(),
    lambda: xp.cumsum(v),
    lambda: xp.sort(v),
    lambda: a[picks],
    lambda: v[v > 0.5],
    lambda: xp.concatenate([a, b]),
    lambda: a @ b,
    lambda: a @ b[0],
    lambda: xp.linalg.solve(a, b),
    lambda: xp.fft.rfft(a),
    lambda: xp.random.default_rng(0).standard_normal(1000),
]
times = []
for call in CALLS:
    start = time.perf_counter()
    result = call()
    result.get() if xp.__name__ == "cupy" else result.numpy()
    times.append(time.perf_counter() - start)
print(sum(times), times[0])
