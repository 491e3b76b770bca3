"""The values of `emcompute run`: from its command line, and to and from files."""

import contextlib
import math
import os
import shutil
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..compiler.wgsl import types
from ..compiler.wgsl.dtypes import element_dtype, header_dtype, whole_dtype
from ..compiler.wgsl.interface import Handle, Variable
from ..compiler.wgsl.packing import packer
from ..errors import ArgumentError, LimitError
from ..resident.host import bytes_of
from ..resident.sampler import ADDRESSES, FILTERS, Sampler
from ..resident.surface import AXES
from ..resident.texels import FORMATS
from .options import literal


def value_for(binding: Variable | Handle | None, what: str, name: str, text: str) -> Any:
    """The value that NAME=VALUE gives a binding. A writable binding always gets an array."""
    kind = binding and binding.type
    if isinstance(kind, types.SamplerType):
        words = text.split(",")
        if len(words) > 2 or not set(words) <= {*FILTERS, *ADDRESSES}:
            raise ArgumentError(f"{name}={text}: give a sampler like linear, or nearest,repeat")
        return Sampler(**{"filter" if word in FILTERS else "address": word for word in words})
    if text.lower().endswith(".npy"):
        return _load(text)
    if isinstance(kind, types.TextureType):
        raise ArgumentError(f"{name}={text}: give a texture as a .npy file")
    value = literal(name, text)
    if not isinstance(binding, Variable) or binding.access == "read":
        return value
    data, tail = packer(binding.type, what)(value), types.runtime_array(binding.type)
    array = zeros(binding, ((len(data) - tail[0]) // tail[1].stride,) if tail else ())
    bytes_of(array)[: len(data)] = data
    return array


def zeros(binding: Variable | Handle, shape: tuple[int, ...]) -> Any:
    """Zeros for a binding. They have `shape` if the binding's type does not fix their number."""
    kind = binding.type
    assert not isinstance(kind, types.SamplerType)
    try:
        if isinstance(kind, types.TextureType):
            format, rank = FORMATS[kind.format or ""], len(AXES[kind.dimension])
            channels = (format.channels,) * (format.channels > 1)
            return np.zeros((1, 1, *shape)[-rank:] + channels, format.dtype)
        if isinstance(kind, types.StructType) and header_dtype(kind) is not None:
            return np.zeros((), whole_dtype(kind, math.prod(shape)))
        dtype = element_dtype(kind)
        return np.zeros(shape if types.runtime_array(kind) else kind.size // dtype.itemsize, dtype)
    except (ValueError, MemoryError):
        raise LimitError(f"{math.prod(shape):,} elements of {kind} do not fit in memory") from None


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # NumPy's header parser raises many kinds of exception.
        raise ArgumentError(f"{path} is no .npy file of numbers: {error}") from None


def check_targets(targets: dict[str, str], sources: Iterable[str]) -> None:
    """Raise unless each output can be saved without replacing another, or one of the `sources`."""
    taken = {_identity(path): "is the kernel's source" for path in sources}
    for name, path in targets.items():
        real = os.path.realpath(path)
        if not os.path.isdir(os.path.dirname(real)) or os.path.isdir(real):
            raise ArgumentError(f"--out {name}: {path} is a folder, or its folder does not exist")
        if os.path.islink(real) or (os.path.exists(real) and not os.access(real, os.W_OK)):
            raise ArgumentError(f"--out {name}: {path} is read-only, or a circle of links")
        if (identity := _identity(path)) in taken and not _is_stream(path):
            raise ArgumentError(f"--out {name}: {path} {taken[identity]}; give another file")
        taken[identity] = f"is the file of --out {name} too"


def _identity(path: str) -> object:
    """A key that is equal for all spellings of a path. Windows and macOS usually ignore case."""
    real = os.path.realpath(path)
    return real if sys.platform == "linux" else real.casefold()


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def save(path: str, array: Any) -> None:
    """The file may be an input too, so it is replaced only once the new one is whole."""
    real = os.path.realpath(path)
    is_stream = _is_stream(path)
    partial = f"{real}.{os.getpid()}.part"
    try:
        with open(path if is_stream else partial, "wb") as file:
            if os.path.isfile(real):
                shutil.copymode(real, partial)
            # NumPy asks a real file for its position, which fails for a pipe.
            np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
        if not is_stream:
            os.replace(partial, real)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
