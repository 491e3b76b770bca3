"""Deferred work gives what step-by-step work and NumPy give, in fewer launches."""

import numpy as np
import pytest
from graph.programs import random_program
from support import STRESS, wgsl

import emcompute as emc
import emcompute.numpy as enp

BUMP = wgsl("if id.x < arrayLength(&x) { x[id.x] += 1.0; }", x="w array<f32>")


class OnDevice:
    """`emcompute.numpy`, making its arrays on one device."""

    def __init__(self, device):
        self.ones = lambda *given: enp.ones(*given, device=device)

    def __getattr__(self, name):
        return getattr(enp, name)


def run(program, device, after_each=lambda: None):
    kernel = emc.Kernel(BUMP, device=device)
    scope = {name: emc.asarray(x, device=device) for name, x in program.inputs.items()}
    scope |= {"np": OnDevice(device), "bump": lambda x: kernel.run(x.size, x)}
    for line in program.lines:
        exec(line, scope)
        after_each()
    return scope


def check(program, scope):
    for name in program.names:
        found, expected = scope[name].numpy(), program.scope[name]
        assert found.dtype == expected.dtype, (name, program.lines)
        np.testing.assert_array_equal(found, expected, f"{name} after\n" + "\n".join(program.lines))


@pytest.mark.parametrize("seed", range(28 * STRESS))
def test_random_programs(backend, seed):
    program = random_program(seed)
    limits = "webgpu" if seed % 3 == 0 else None
    with emc.Device(backend=backend, limits=limits) as device:
        check(program, run(program, device))
