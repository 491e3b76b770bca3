import collections
import functools
import os
import random

import pytest
from graph.verify import verify
from hypothesis import HealthCheck, settings
from support import BACKENDS, METAL, ON_DAWN

import emcompute as emc
from emcompute.core import generalizing
from emcompute.graph.schedule import Scheduler
from emcompute.kernels import targets
from emcompute.ops.matmul import products
from emcompute.ops.reduce import reductions
from emcompute.plans import elementwise
from emcompute.resident import rules
from emcompute.runtime import executor

os.environ.setdefault("EMCOMPUTE_LOG", "off")
os.environ["EMCOMPUTE_CACHE"] = "off"  # Some tests change how kernels are generated.

#: The folders that `--sample` thins out.
SAMPLED = ("ops", "graph", "plans", "nn")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--sample",
        action="store_true",
        help="run each test of operations with a third of its cases, always the same",
    )


def outside_the_sample(items):
    """Most cases of these tests compile kernels of their own, which is where the time goes."""
    tests = collections.defaultdict(list)
    for item in items:
        if item.path.parent.name in SAMPLED and not item.get_closest_marker("dawn"):
            tests[item.nodeid.partition("[")[0]].append(item)
    for name, cases in tests.items():
        yield from random.Random(name).sample(cases, len(cases) * 2 // 3)


@pytest.hookimpl(trylast=True)  # After `-m`, so that the sample leaves every test a case.
def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if item.get_closest_marker("wgpu" if ON_DAWN else "dawn")}
    if config.getoption("sample"):
        left_out.update(outside_the_sample([item for item in items if item not in left_out]))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True, scope="session")
def verified_graphs():
    """Each call is verified as it is made, each expansion as it is scheduled, and each shortcut's
    answer against the planner's own."""
    make, schedule = rules.called, Scheduler.__init__

    def called(*arguments):
        verify(results := make(*arguments))
        return results

    def scheduled(self, plan, roots, name):
        verify(roots)
        schedule(self, plan, roots, name)

    generalize = generalizing.Generalizer.answer

    @functools.wraps(generalize)
    def answer(self, family, layouts, work_out):
        found = generalize(self, family, layouts, work_out)
        if self._families[family].shortcuts:
            assert generalizing._contents(found) == generalizing._contents(work_out(layouts))
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generalizing.Generalizer, "answer", answer)
        patch.setattr(rules, "called", called)
        patch.setattr(Scheduler, "__init__", scheduled)
        yield


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    """Each back end in turn. A missing one fails its tests: nothing is skipped for want of it."""
    return request.param


@pytest.fixture
def device(backend):
    with emc.Device(backend=backend) as opened:
        yield opened


@pytest.fixture
def vulkan():
    """For what OpenGL has no feature for, and for what does not depend on the back end."""
    with emc.Device(backend="vulkan") as opened:
        yield opened


@pytest.fixture(params=["small", "as if large"])
def sizes(request, monkeypatch):
    """Small arrays get the kernels of small arrays, and then those of large ones."""
    if request.param != "small":
        monkeypatch.setattr(elementwise, "LARGE_JOB", 0)
        monkeypatch.setattr(elementwise, "LEAST_TILED", 0)
        monkeypatch.setattr(reductions, "_LEAST_RESULTS", 2)
        monkeypatch.setattr(products, "_FEW_COMPLEX_TERMS", 0)


@pytest.fixture
def bounds_checks(monkeypatch):
    """Call it with True to give the library's own kernels the checks that some go without."""
    real = executor.own_pipeline

    def checked(engine, text, slots, _checked=True):
        return real(engine, text, slots, True)

    return lambda is_on: monkeypatch.setattr(executor, "own_pipeline", checked if is_on else real)


def changed_target(monkeypatch, **changes):
    real = targets.target_of
    monkeypatch.setattr(targets, "target_of", lambda adapter: real(adapter)._replace(**changes))


@pytest.fixture
def tuned(monkeypatch):
    """Kernels are rewritten as for NVIDIA's driver, on whichever adapter there is."""
    changed_target(monkeypatch, needs_unrolling=True, loses_shared_bools=True)


@pytest.fixture
def untrusted(monkeypatch):
    """Kernels keep the compiler's bounds checks, as on a driver that is not known."""
    changed_target(monkeypatch, guards_buffers=False)


@pytest.fixture
def as_for_metal(monkeypatch):
    changed_target(monkeypatch, **METAL)


@pytest.fixture
def as_nvidias_opengl(monkeypatch):
    """A device on whichever OpenGL there is, whose kernels are corrected as for NVIDIA's."""
    with emc.Device(backend="opengl") as opened:
        monkeypatch.setattr(opened._engine.adapter, "is_nvidia_opengl", True)
        yield opened
