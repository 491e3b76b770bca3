"""Exports: their first result beside a bundle's, a round trip beside PyTorch, and a launch."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import emcompute as emc

from .harness import HERE, median_time, output, queued_time, report, torch

LAUNCHES = 500
BUNDLED = """
#include "EMCompute.hpp"
int main() {
  const emc::Array x(emc::Device(), std::vector<float>(1024, 1));
  return (x * 2 + 1).to_vector<float>()[0] != 3;
}
"""


def many(x):
    for _ in range(LAUNCHES):
        emc.eval(x := x + 1)
    return x


def built(folder, function):
    emc.export(function, {"x": emc.empty(1024)}, folder, name="work")
    flags = [f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lwgpu_native"]
    output(["cc", "-O2", HERE / "exported.c", folder / "work.c", "-o", f"{folder}.run", *flags])
    return [f"{folder}.run", folder / "work.bin"]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        one, several = built(folder / "one", lambda x: x * 2 + 1), built(folder / "many", many)
        print(f"size: {sum(each.stat().st_size for each in folder.glob('one/*')) / 1e6:.1f} MB")
        output([sys.executable, "-m", "emcompute", "bundle", bundle := folder / "bundle"])
        flags = [
            f"-I{bundle}/include",
            f"-L{bundle}/lib",
            f"-Wl,-rpath,{bundle}/lib",
            "-lEMCompute",
        ]
        command = ["c++", "-std=c++17", "-O2", "-xc++", "-", "-o", folder / "bundled", *flags]
        subprocess.run(command, input=BUNDLED, text=True, check=True)
        first = [median_time(lambda: output(x), 5) for x in ([*one, 0, 3], [folder / "bundled"])]
        report("a process's first result", first[0], {"a bundle": first[1]})
        trip, long = float(output([*one, 2000, 3])), float(output([*several, 30, LAUNCHES + 1]))
    host = np.ones(1024, np.float32)
    peer = torch and median_time(lambda: (torch.from_numpy(host).cuda() * 2 + 1).cpu(), 2000)
    report("a round trip of 4 KiB", trip, {"PyTorch": peer})
    with emc.record() as steps:
        result = many(emc.zeros(1024))
    replayed = queued_time(steps.replay) / LAUNCHES
    assert result[0] == LAUNCHES
    report("a launch", (long - trip) / (LAUNCHES - 1), {"replayed from Python": replayed})
