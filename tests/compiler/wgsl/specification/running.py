"""Runs cases in a child process, many to a kernel, and finds which of them are to blame."""

import faulthandler
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import NamedTuple

import pytest
from support import METAL

import emcompute as emc
from emcompute.compiler.wgsl.repairs import folding, repairs
from emcompute.kernels import targets

from .cases import Batch

#: A driver's time grows faster than a kernel does, and few devices bind many more buffers.
MOST_RESULTS, MOST_BUFFERS = 160, 5


#: The fields of the adapter's `Target` to change, and the kernel's checks.
REWRITES = {
    "own": ((), "bounds"),
    "NVIDIA's": ((("needs_unrolling", True), ("loses_shared_bools", True)), "bounds"),
    "an unknown driver's": ((("guards_buffers", False),), "bounds"),
    "Metal's": (tuple(METAL.items()), "bounds"),
    "debug": ((), "debug"),
}


class Setting(NamedTuple):
    backend: str
    changes: tuple[tuple[str, object], ...] = ()
    checks: str = "bounds"


@cache
def _open(setting):
    real = targets.target_of
    targets.target_of = lambda adapter: real(adapter)._replace(**dict(setting.changes))
    return emc.Device(backend=setting.backend)


def _features(setting):
    """wgpu has no name for what its OpenGL lacks."""
    return {*_open(setting).features, *["all storage textures"] * (setting.backend != "opengl")}


def _attempt(setting, cases, may_fold):
    """What is wrong with each case, and any error that stopped the kernel with its line."""
    device = _open(setting)
    faulthandler.dump_traceback_later(120, exit=True)  # A kernel that hangs counts as an abort.
    with pytest.MonkeyPatch.context() as patch:
        if not may_fold:
            kept = [each for each in repairs._REPAIRS if each.make is not folding.fold_constants]
            patch.setattr(repairs, "_REPAIRS", kept)
            patch.setattr(folding, "settle_overrides", lambda *_: None)
        try:
            return Batch(cases).wrong_results(device, setting.checks), None, None
        except emc.EMComputeError as error:
            return {}, f"refused: {error}", getattr(error, "line", None)


def _batches(cases):
    batch, results, buffers = [], 0, 0
    for case in cases:
        batch.append(case)
        results, buffers = (
            results + len(case.outputs),
            buffers + len(case.buffers or case.handles or ()),
        )
        if results >= MOST_RESULTS or buffers >= MOST_BUFFERS:
            yield batch
            batch, results, buffers = [], 0, 0
    yield batch


class Child:
    """A process with a device, and a new one whenever that dies."""

    def __init__(self, setting):
        self._setting, self._pool = setting, None
        self.features = self._call(_features)

    def close(self):
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    def _call(self, function, *arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self._pool.submit(function, self._setting, *arguments).result()

    def failures(self, cases):
        """The name of each case that the device has the features for and fails, and the reason.

        One constant that the compiler cannot work out has the library work out all of a kernel's,
        which would hide any that the compiler gets wrong. So at first the library may not.
        """
        waiting = (case for case in cases if case.features <= self.features)
        for may_fold in (False, True):
            refused = []
            for batch in _batches(waiting):
                for blamed, reason in self._bisect(batch, may_fold):
                    if reason.startswith("refused") and not may_fold:
                        refused += blamed
                    else:
                        yield " with ".join(case.name for case in blamed), reason
            waiting = refused

    def _bisect(self, cases, may_fold):
        if not cases:
            return []
        try:
            wrong, error, line = self._call(_attempt, cases, may_fold)
        except BrokenProcessPool:
            self.close()
            wrong, error, line = {}, "aborted", None
        if error is None:
            return [([case], wrong[case.name]) for case in cases if case.name in wrong]
        if len(cases) == 1:
            return [(cases, error)]
        if line is None:
            parts = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        else:
            blamed = (line - 1) % len(cases)
            parts = [cases[blamed]], cases[:blamed] + cases[blamed + 1 :]
        return [each for part in parts for each in self._bisect(part, may_fold)] or [(cases, error)]
