"""emc_kernel_*: each function returns 0 or raises."""

from typing import Any

from ..errors import ArgumentError
from ..kernel.binder import Binder
from ..kernel.compiled import Compiled
from ..runtime.device import engine_of
from ..runtime.queue import Grid
from ..webgpu.native import CData
from ..wgsl.source import Source, decode
from . import legacy
from .array_exports import argument_value
from .handles import result
from .pointers import ffi, items, optional_text, options, raw_text, text
from .tables import devices, events, kernels

_string = ffi.string


def emc_kernel_create(device: CData, code: CData, pointer: CData, out: CData) -> int:
    result(out)
    given = options(pointer, "emc_kernel_options")
    entry = optional_text(given.entry_point, "options->entry_point")
    name = optional_text(given.name, "options->name") or entry
    template = {
        text(item.name, "a template's name"): text(item.text, "a template's text")
        for item in items(given.templates, given.template_count, "options->templates")
    }
    constants: dict[str | int, object] = {
        text(item.name, "a constant's name"): item.value
        for item in items(given.constants, given.constant_count, "options->constants")
    }
    source = Source(decode(raw_text(code, "source"), name or "kernel"), name, template)
    return kernels.put(out, Binder(Compiled(engine_of(devices[device]), source, entry, constants)))


def emc_kernel_from_index(device: int, index: int, out: CData) -> int:
    return kernels.put(result(out), Binder(legacy.kernel_at(device, index)))


def emc_kernel_workgroup_size(kernel: CData, out: CData) -> int:
    result(out)[0:3] = kernels[kernel].kernel.interface.workgroup_size
    return 0


def emc_kernel_run(
    kernel: CData, x: int, y: int, z: int, arguments: CData, count: int, out: CData
) -> int:
    binder = kernels[kernel]
    grid = binder.kernel.grids.for_threads(x if y == z == 1 else (x, y, z))
    return _launch(binder, grid, arguments, count, out)


def emc_kernel_dispatch(
    kernel: CData, x: int, y: int, z: int, arguments: CData, count: int, out: CData
) -> int:
    binder = kernels[kernel]
    return _launch(binder, binder.kernel.grids.for_workgroups((x, y, z)), arguments, count, out)


def _launch(binder: Binder, grid: Grid, arguments: CData, count: int, out: CData) -> int:
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for argument in items(arguments, count, "arguments"):
        value = argument_value(argument)
        if name := argument.name:
            named[_string(name).decode(errors="replace")] = value
        elif named:
            raise ArgumentError("an argument with no name comes after one with a name")
        else:
            positional.append(value)
    if len(positional) + len(named) < count:
        raise ArgumentError(f"{binder.kernel.name}: an argument's name is given twice")
    event = binder.launch(grid, positional, named)
    return events.put(out, event) if out else 0


def emc_kernel_free(kernel: CData) -> int:
    kernels.free(kernel)
    return 0
