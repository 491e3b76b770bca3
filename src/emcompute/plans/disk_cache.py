"""Keeps generated WGSL between processes, since generating it is half of a kernel's first call.

Each kernel is one file of JSON after a checksum. A file is renamed into place when it is whole, so
processes can share the folder. One that is damaged or cannot be written is simply generated again.
"""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import json
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.codegen.builder import GeneratedSource

#: When the files take more than this, the oldest go until they take half.
MOST_BYTES = 64 << 20
_SUFFIX = ".wgsl.json"
_PLAIN = (type(None), bool, int, float, complex, str, bytes, enum.Enum, np.generic, np.ufunc)


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: How many bytes may be written before the folder's size is looked at again.
        self._allowance = 0

    def read(self, name: str) -> GeneratedSource | None:
        with contextlib.suppress(OSError):
            checksum, _, body = (self.path / (name + _SUFFIX)).read_bytes().partition(b"\n")
            if checksum == _digest(name.encode() + body).encode():
                text, buffers, words, numbers, emulated = json.loads(body)
                return GeneratedSource(text, buffers, (*words,), (*numbers,), frozenset(emulated))
        return None

    def write(self, name: str, source: GeneratedSource) -> None:
        body = json.dumps([*source[:-1], sorted(source.emulated)]).encode()
        draft = self.path / f"{name}.{os.urandom(6).hex()}{_SUFFIX}"
        with contextlib.suppress(OSError):
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._allowance -= len(body)
            if self._allowance < 0:
                self._allowance = MOST_BYTES // 16
                self._trim()
            draft.write_bytes(_digest(name.encode() + body).encode() + b"\n" + body)
            draft.replace(self.path / (name + _SUFFIX))

    def _trim(self) -> None:
        files = [(file.stat(), file) for file in self.path.glob(f"*{_SUFFIX}")]
        total = sum([facts.st_size for facts, _ in files])
        if total <= MOST_BYTES:
            return
        for facts, file in sorted(files, key=lambda x: x[0].st_mtime):
            if total > MOST_BYTES // 2:
                file.unlink(missing_ok=True)
                total -= facts.st_size


@functools.cache
def _folder() -> _Folder | None:
    """A bundle writes nothing unless it is asked to."""
    setting = os.environ.get("EMCOMPUTE_CACHE")
    if setting:
        return None if setting.lower() == "off" else _Folder(Path(setting))
    if getattr(sys, "frozen", False):
        return None
    import platformdirs

    return _Folder(platformdirs.user_cache_path("emcompute", appauthor=False))


def cached(key: object, generate: Callable[[], GeneratedSource]) -> GeneratedSource:
    """`generate()`, which depends on nothing but `key` and this package's code."""
    if (folder := _folder()) is None:
        return generate()
    try:
        name = _digest(f"{_version()} {_described(key)}".encode())
    except (TypeError, RecursionError):  # It holds something that another process could not name.
        return generate()
    if (source := folder.read(name)) is None:
        folder.write(name, source := generate())
    return source


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


@functools.cache
def _version() -> str:
    """It changes with any of the package's files, so that an edited checkout is never stale."""
    facts = [sys.version, np.__version__]
    for folder, inner, names in os.walk(Path(__file__).parent.parent):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            with contextlib.suppress(FileNotFoundError):  # An editor's lock is a link to nothing.
                found = os.stat(os.path.join(folder, name))
                facts.append(f"{name} {found.st_size} {found.st_mtime_ns}")
    return _digest(" ".join(facts).encode())


def _described(value: Any) -> str:
    """Text that is the same in every process, and differs for values that differ."""
    if isinstance(value, (*_PLAIN, np.dtype, type, types.BuiltinFunctionType)):
        return repr(value)
    if isinstance(value, types.FunctionType):
        return _described_function(value)
    if isinstance(value, tuple | list):
        parts = list(value)
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, frozenset):
        parts = sorted(map(_described, value))
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        raise TypeError(type(value))
    return f"{type(value).__qualname__}({','.join(map(_described, parts))})"


@functools.lru_cache(maxsize=1024)
def _described_function(function: types.FunctionType) -> str:
    """Where its code is, and the values that it has captured."""
    code = function.__code__
    place = function.__module__, code.co_qualname, code.co_firstlineno, [*code.co_positions()]
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    return _digest(_described([repr(place), captured, function.__defaults__]).encode())
