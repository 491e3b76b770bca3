import os

import pytest
from hypothesis import HealthCheck, settings
from support import BACKENDS

import emcompute as emc

os.environ.setdefault("EMCOMPUTE_LOG", "off")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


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
