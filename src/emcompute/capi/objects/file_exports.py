"""emc_array_load and emc_array_save: each returns 0 or raises."""

from pathlib import Path

from ...arrays import files
from ...arrays.array import wrap
from ...core.layout import RAW
from ...errors import ArgumentError
from ...webgpu.native import CData
from ..arguments import read_arguments
from ..pointers import optional_text, path, result
from ..tables import arrays, devices


def emc_array_load(device: CData, file: CData, name: CData, out: CData) -> int:
    given = Path(path(file, "path")), optional_text(name, "name"), devices[device]
    result(out)
    if (found := files.load_one(*given)).dtype.names:  # C has structs as rows of bytes.
        found = wrap(found[..., None]._view.reinterpret(RAW))
    return arrays.put(out, found)


def emc_array_save(file: CData, arguments: CData, count: int) -> int:
    values, names = read_arguments(arguments, count, "save")
    if len(names) != count and count > 1:
        raise ArgumentError("save: give each array a name, or give only one")
    files.save(
        path(file, "path"),
        dict(zip(names, values, strict=True)) if names or not count else values[0],
    )
    return 0
