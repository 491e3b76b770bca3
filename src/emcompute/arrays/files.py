"""Arrays in files. They pass through the host a piece at a time."""

import contextlib
import itertools
import math
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from ..core.geometry import Shape
from ..core.promotion import bfloat, is_bfloat
from ..errors import ArgumentError, EMComputeError
from ..resident import host
from ..runtime.capture import refuse_in_recording
from ..runtime.device import Device
from .array import Array
from .conversion import host_array
from .functions.creation import asarray, empty

__all__ = ["load", "save"]

#: `malloc` maps fresh pages for every much larger piece, which takes ten times as long.
_PIECE_BYTES = 8 << 20
_SUFFIXES = ".npy", ".npz", ".safetensors"
#: By name, what gives an array's shape and something to slice its rows from.
_Readers: TypeAlias = dict[str | None, Callable[[], tuple[Shape, Any]]]


def _checked(what: str, path: Any) -> Path:
    refuse_in_recording(what)
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{what}: give a path, not {type(path).__name__}")
    if Path(path).suffix.lower() not in _SUFFIXES:
        hint = "; use emcompute.onnx.load for a model" * (Path(path).suffix.lower() == ".onnx")
        raise ArgumentError(f"{what}: {path} does not end in {', '.join(_SUFFIXES)}{hint}")
    return Path(path)


@contextlib.contextmanager
def _reporting(what: str, path: Path) -> Iterator[None]:
    from safetensors import SafetensorError

    damage = zipfile.BadZipFile, zlib.error, SafetensorError, EOFError, MemoryError
    try:
        yield
    except EMComputeError:
        raise
    except (OSError, ValueError, TypeError, AttributeError, *damage) as error:
        raise ArgumentError(f"cannot {what} {path}: {error}") from error


def _pieces(shape: Shape, itemsize: int) -> list[Any]:
    rows = max(_PIECE_BYTES // max(math.prod(shape[1:]) * itemsize, 1), 1)
    return [slice(at, min(at + rows, shape[0])) for at in range(0, shape[0], rows)]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_Readers]:
    from safetensors import safe_open

    def whole(values: Any) -> tuple[Shape, Any]:
        return values.shape, values

    def tensor(name: str) -> tuple[Shape, Any]:
        shape = tuple((rows := file.get_slice(name)).get_shape())
        if rows.get_dtype() == "BF16":
            bfloat()  # NumPy then knows it by its name.
        return shape, rows if math.prod(shape) > 1 else file.get_tensor(name)

    file: Any
    with _reporting("load", path):
        if path.suffix.lower() == ".npy":
            yield {None: lambda: whole(np.lib.format.open_memmap(path, "r"))}
        elif path.suffix.lower() == ".npz":
            with open(path, "rb") as raw, np.lib.npyio.NpzFile(raw) as file:
                # By the members' full names, since NumPy confuses the arrays "a" and "a.npy".
                yield {
                    name.removesuffix(".npy"): lambda name=name: whole(file[name])  # type: ignore[misc]
                    for name in file.zip.namelist()
                }
        else:
            with safe_open(path, "numpy") as file:
                yield {name: lambda name=name: tensor(name) for name in file.keys()}  # type: ignore[misc]  # noqa: SIM118


def _uploaded(shape: Shape, rows: Any, device: Device | None) -> Array:
    if math.prod(shape) <= 1:
        return asarray(rows, None, device)
    found = empty(shape, host_array(rows[0:1]).dtype, device)
    for piece in _pieces(shape, found.itemsize):
        host.write(found[piece]._view, host.bytes_of(host_array(rows[piece])))
    return found


def load(path: "str | os.PathLike[str]", device: Device | None = None) -> Any:
    """The array in a `.npy` file, or a dict of those in a `.npz` or `.safetensors` file.

    Nothing in a file is unpickled.

    Example:
        emc.save("model.safetensors", {"bias": emc.ones(2)})
        emc.load("model.safetensors")["bias"]  # [1.0, 1.0]
    """
    with _opened(_checked("load", path)) as contents:
        found = {name: _uploaded(*read(), device) for name, read in contents.items()}
    return found.get(None, found)


def load_one(path: Path, name: str | None, device: Device | None) -> Array:
    with _opened(_checked("load", path)) as contents:
        if name not in contents:
            known = ", ".join(map(str, itertools.islice(contents, 8)))
            known += ", ..." if len(contents) > 8 else ""
            has = "one without a name" if None in contents else known or "none"
            raise ArgumentError(f"load: {path} has no array named {name!r}; it has {has}")
        return _uploaded(*contents[name](), device)


def _spooled(x: Any, spool: IO[bytes]) -> Any:
    """Its values on the host: unless they are few, in a file that the system can page out."""
    if not isinstance(x, Array) or not x.shape or x.nbytes <= _PIECE_BYTES // 16:
        return np.asarray(host_array(x), order="C")
    start = spool.tell()
    for piece in _pieces(x.shape, x.itemsize):
        spool.write(host.bytes_of(x[piece].numpy()))
    spool.flush()
    found = np.memmap(spool, x.dtype, "r", start, x.shape)
    spool.seek(0, os.SEEK_END)
    return found


def save(path: "str | os.PathLike[str]", arrays: Any) -> None:
    """Write an array to a `.npy` file, or a dict of them to a `.npz` or `.safetensors` file.

    If it fails, an older file of that name stays as it was.

    Example:
        emc.save("ones.npy", emc.ones(2))
        np.load("ones.npy")  # [1.0, 1.0]
    """
    from safetensors.numpy import save_file

    suffix, target = (path := _checked("save", path)).suffix.lower(), path.resolve()
    is_named = isinstance(arrays, Mapping) and all(isinstance(name, str) for name in arrays)
    if isinstance(arrays, Mapping) if suffix == ".npy" else not is_named:
        wanted = "one array" if suffix == ".npy" else "a dict of arrays, by names that are text"
        raise ArgumentError(f"save: a {suffix} file takes {wanted}")
    if suffix == ".safetensors" and "__metadata__" in arrays:
        raise ArgumentError("save: a .safetensors file reserves '__metadata__'; use another name")
    if suffix == ".npz" and any("\0" in name for name in arrays):  # Zip would cut the name there.
        raise ArgumentError("save: a name in a .npz file cannot hold a null character")
    if os.path.exists(target) and not os.access(target, os.W_OK):  # Renaming would replace it.
        raise ArgumentError(f"cannot save {path}: the file is read-only")
    with (
        _reporting("save", path),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving") as folder,
        tempfile.TemporaryFile(dir=target.parent) as spool,
    ):
        new, given = Path(folder, f"new{suffix}"), arrays if is_named else {"": arrays}
        values = {name: _spooled(x, spool) for name, x in given.items()}
        if suffix == ".safetensors":
            save_file(values, new)
        elif any(is_bfloat(x.dtype) for x in values.values()):
            raise ArgumentError(f"save: a {suffix} file has no bfloat16; use .safetensors")
        elif suffix == ".npy":
            with open(new, "wb") as file:
                np.save(file, values[""])
                length = file.tell()
            if new.stat().st_size < length:  # NumPy ignores a failure to write the last block.
                raise OSError("only part of it was written; the disk may be full")
        else:
            with zipfile.ZipFile(new, "w") as archive:  # `savez` takes some names for its options.
                for name, x in values.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, x)
        (plain := Path(folder, "plain")).touch()  # It has the permissions of any new file.
        new.chmod((target if target.exists() else plain).stat().st_mode)
        new.replace(target)
