import pytest
from windows import wine


@pytest.fixture(scope="session", autouse=True)
def running_wine():
    wine.keep_running()
    yield
    wine.stop()


@pytest.fixture(scope="session")
def environment(running_wine, tmp_path_factory):
    (wheel,) = (wine.FOLDER / "wheel").glob("*.whl")
    prefix = tmp_path_factory.mktemp("windows") / "an environment"
    return wine.install(prefix, wheel, "pytest", "pytest-timeout", "hypothesis", "tqdm")


@pytest.fixture(scope="session")
def bundle(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    wine.wine(environment / "Scripts/emcompute.exe", "bundle", "first", cwd=folder)
    return (folder / "first").rename(folder / "moved é")
