"""Every operation that C can name, with arguments drawn from all that C can pass."""

import numpy as np
import pytest
from support import STRESS

import emcompute as emc
from emcompute.capi import operations
from emcompute.plans.planner import Planner
from emcompute.resident import host

KEYWORDS = ("axis", "dtype", "like", "out", "size", "k", "p")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_wrong_call_raises_one_of_our_errors(vulkan, monkeypatch):
    """Nothing is launched, since only the checks matter here and compiling takes long."""
    monkeypatch.setattr(Planner, "launch", lambda *_, **__: None)
    monkeypatch.setattr(host, "read", lambda _, memory: np.frombuffer(memory, "u1").fill(0))
    # Calls on host data alone go to the default device, which would keep these empty plans.
    monkeypatch.setattr("emcompute.runtime.device._default", emc.Device())
    shapes = [(), (0,), (3,), (3,), (2, 3), (3, 3), (2, 0, 3)]
    arrays = [
        emc.zeros(shape, dtype, vulkan) for shape in shapes for dtype in ("f4", "i4", "?", "c8")
    ]
    arrays += [emc.zeros(4, "u4", vulkan), emc.zeros(3, "i4,f4", vulkan)]
    others = [0, 1, 2, -1, -5, 2**31, 2**63 - 1, 0.5, np.nan, 1e300, "", "ij", ":", "int8", "same"]
    others += [(), (0,), (1, 0), (2, 3), (-1, -1)]
    rng, failures = np.random.default_rng(0), {}

    def value(chance_of_array):
        pool = arrays if rng.random() < chance_of_array else others
        return pool[rng.integers(len(pool))]

    for name in [*operations.ALL] * 25 * STRESS:
        args = [value(0.9 if place == 0 else 0.4) for place in range(rng.integers(1, 5))]
        named = {key: value(0.3) for key in KEYWORDS if rng.random() < 0.04}
        if name.startswith("random.") and name != "random.state":
            args[0] = arrays[-2]
        if rng.random() < 0.1:
            args, named = args[1:], {**named, "like": arrays[0]}
        try:
            operations.apply(name, args, named)
        except emc.EMComputeError:
            pass
        except Exception as error:
            shown = [
                (x.shape, x.dtype.char) if isinstance(x, emc.Array) else x
                for x in (*args, *named.values())
            ]
            failures[name, type(error).__name__] = f"{shown} {list(named)}: {error}"
    assert not failures, "\n".join(f"{key}: {text}" for key, text in failures.items())
