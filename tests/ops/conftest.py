import pytest
from support import BACKENDS


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] if name == "opengl" else [])
        for name in BACKENDS
    ],
    scope="session",
)
def backend(request):
    """These tests compile thousands of kernels, so their second back end is left to `test-slow`."""
    return request.param
