"""Planners are pure: they need no device, and refuse what is too large before any work."""

import numpy as np
import pytest
from support import NO_DRIVERS, run_python

import emcompute as emc
from emcompute.core.geometry import Region
from emcompute.core.layout import dense_layout
from emcompute.graph import nodes
from emcompute.graph.schedule import evaluate
from emcompute.ops.matmul import products
from emcompute.plans.planner import Operand, Planner
from emcompute.plans.splitter import fitting_tile, tiles
from emcompute.plans.target import target_for
from emcompute.runtime.limits import WEBGPU_DEFAULTS

TARGET = target_for("discrete", (), WEBGPU_DEFAULTS)


def plan_of(function, *shapes):
    layouts = [dense_layout(shape, np.dtype("f4")) for shape in shapes]
    leaves = [nodes.leaf(TARGET, Operand.given(*pair)) for pair in enumerate(layouts)]
    planner = Planner(TARGET)
    return planner.finish(len(shapes), evaluate(planner, [function(*leaves)]))


def test_planning_needs_no_driver():
    code = """
        from plans.test_plans import plan_of
        import sys
        plan = plan_of(lambda a, b: a * b + 1, (1000, 4), (4,))
        print(plan.sizes, [step.kernel.name for step in plan.steps])
    """
    assert run_python(code, env=NO_DRIVERS).stdout == "(16000,) ['multiply+add']\n"


def test_no_binding_is_beyond_the_devices_reach():
    plan = plan_of(lambda a, b: products.matmul(a, b) + 1, (8000, 8001), (8001, 5000))
    spans = [binding.high - binding.low for step in plan.steps for binding in step.bindings]
    assert len(plan.steps) > 2
    assert TARGET.reach // 4 < max(spans) <= TARGET.reach


def test_scratch_memory_is_shared_along_a_chain():
    def chain(a):
        for _ in range(20):
            a = products.matmul(a, a)
        return a

    assert plan_of(chain, (32, 32)).sizes == (4096,) * 3


def test_a_long_expression_is_planned_in_kernels_that_repeat():
    def chain(a):
        for step in range(5000):
            a = a * step + 1
        return a

    plan = plan_of(chain, (8,))
    assert len({step.kernel.signature for step in plan.steps}) <= 3
    assert len(plan.steps) <= 41


def test_tiles_cover_a_shape_once_and_fit():
    shape, region, seen = (37, 5, 100), Region(0, (4, 14800, 148), 4), np.zeros((37, 5, 100))
    for origin, lengths in tiles(shape, fitting_tile(shape, [region], 2000, 300)):
        assert region.bounds(lengths)[1] <= 2000
        assert np.prod(lengths) <= 300
        seen[tuple(slice(a, a + n) for a, n in zip(origin, lengths, strict=True))] += 1
    assert (seen == 1).all()
    with pytest.raises(emc.LimitError, match="needs 14,656 bytes in one binding"):
        fitting_tile(shape, [region], 2000, whole=[2])


@pytest.mark.parametrize(
    "use",
    [
        lambda one: emc.broadcast_to(one, (50000, 1)) @ emc.broadcast_to(one, (1, 50000)),
        lambda one: emc.broadcast_to(one, (50000, 9)) @ emc.broadcast_to(one, (9, 50000)),
        lambda one: emc.arange(2**31 - 1, device=one.device),
        lambda one: emc.arange(0, 1, 1e-11, device=one.device),
        lambda one: emc.pad(one, 2**30, "wrap"),
        lambda one: emc.concat([emc.broadcast_to(one, (2**26,))] * 2),
        lambda one: emc.nn.conv2d(one.reshape(1, 1, 1), one.reshape(1, 1, 1, 1), padding=30000),
    ],
)
def test_what_is_too_large_is_refused_before_any_work(use):
    device = emc.Device(limits="webgpu")
    one = emc.ones(1, device=device)
    with emc.profile() as profile, pytest.raises(emc.LimitError, match="max_buffer_size"):
        use(one)
    assert not profile.launches
    assert device.memory().peak < 1 << 10
