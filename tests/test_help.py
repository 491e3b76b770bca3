"""What `help` and `inspect` show of the public names."""

import inspect
import re

import numpy as np
import pytest

import emcompute as emc
from emcompute._api import NAMES

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (
        emc,
        emc.nn,
        emc.ir,
        emc.lang,
        emc.compat,
        emc.random,
        emc.fft,
        emc.linalg,
        emc.optim,
        emc.sparse,
        emc.sparse.linalg,
    )
    for name in (NAMES if module is emc else module.__all__)
    if getattr(getattr(module, name), "__module__", "").startswith("emcompute")
}
EXAMPLES = {
    name: match[1].strip().splitlines()
    for name, item in PUBLIC.items()
    if callable(item) and (match := re.search(r"Example:\n(.*)", item.__doc__ or "", re.DOTALL))
}


@pytest.mark.parametrize("name", [n for n, item in PUBLIC.items() if inspect.isclass(item)])
def test_a_class_names_its_public_module(name):
    assert PUBLIC[name].__module__ == name.rpartition(".")[0]


def test_every_function_on_arrays_has_an_example():
    others = {"adapters", "default_device", "library_path", "map_batches", "profile", "record"}
    others |= {"kernel", "export"}
    functions = [f"emcompute.{name}" for name in set(NAMES) - others]
    functions = [name for name in functions if inspect.isfunction(PUBLIC.get(name))]
    for module in (emc.nn, emc.fft, emc.linalg):
        functions += [f"{module.__name__}.{name}" for name in module.__all__ if name.islower()]
    assert set(functions) <= EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *setup, last = map(str.strip, EXAMPLES[name])
    scope, (code, result) = {"emc": emc, "nn": emc.nn, "np": np}, last.split("  # ")
    exec("\n".join(setup), scope)
    found, expected = np.asarray(eval(code, scope)), np.array(eval(result))
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
    np.testing.assert_allclose(found, expected, atol=6e-4)
