import pytest
from support import BACKENDS, slow


@pytest.fixture(
    params=[slow(name) if name == "opengl" else name for name in BACKENDS],
    scope="session",
)
def backend(request):
    """These tests compile thousands of kernels, so their second back end is left to `test-slow`."""
    return request.param
