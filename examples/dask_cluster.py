"""A Dask array whose chunks are on its workers' GPUs, on a local cluster.

It needs `pip install ".[cluster]"`. The kernel and the fused function are pickled, and rebuilt on
each worker's own device. Dask's own steps, reductions and matmul then run there too.
"""

import os

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import emcompute as emc

CUBE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(256) fn cube(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&x) { x[id.x] *= x[id.x] * x[id.x]; }
}
"""


@emc.fuse
def squash(x):
    return emc.tanh(x) + 1


def work(block, kernel):
    x = emc.asarray(block)
    kernel.run(x.size, x)
    return squash(x)


def correlations(table):
    scaled = (table - table.mean(0)) / table.std(0)
    return scaled.T @ scaled / len(table)


def use_adapter(index):
    """The default device is chosen at its first use, so this comes before any work."""
    os.environ["EMCOMPUTE_ADAPTER"] = str(index)


if __name__ == "__main__":
    # One back end, since a card is listed once for each. Workers share cards if there are too few.
    backend = emc.default_device().info.backend
    cards = [index for index, info in enumerate(emc.adapters()) if info.backend == backend]
    hardware = [i for i in cards if emc.adapters()[i].device_type != "software"] or cards
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        workers = list(client.nthreads())
        for number, worker in enumerate(workers):
            client.run(use_adapter, hardware[number % len(hardware)], workers=[worker])
        values = np.random.default_rng(0).normal(size=(2048, 128)).astype(np.float32)
        blocks = da.from_array(values, chunks=(256, 64))
        blocks = blocks.map_blocks(work, emc.Kernel(CUBE), meta=emc.zeros((0, 0)))
        result = correlations(blocks).compute()
    np.testing.assert_allclose(result.numpy(), correlations(np.tanh(values**3) + 1), atol=1e-5)
    print(f"{blocks.npartitions} blocks on {len(workers)} workers agree with NumPy")
