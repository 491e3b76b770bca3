"""emc_kernel_*: each function returns 0 or raises."""

import math
import struct
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from ...arrays.array import Array
from ...compiler.wgsl.interface import Handle, Variable
from ...compiler.wgsl.types import runtime_array
from ...core.layout import RAW
from ...kernels.arguments import Items
from ...kernels.binder import Binder, CallShape
from ...kernels.compiled import Compiled
from ...runtime.device import engine_of
from ...runtime.queue.queue import Grid
from ...webgpu.native import CData
from .. import legacy, pointees
from ..arguments import read_arguments
from ..kernel_options import KernelOptions
from ..pointers import ffi, result, struct_array
from ..tables import arrays, devices, events, kernels

_string, _buffer, _cast = ffi.string, ffi.buffer, ffi.cast
_HANDLE = ffi.typeof("emc_array")
_ARGUMENT_BYTES = ffi.sizeof("emc_argument")
#: How `struct` reads an emc_argument's name and kind, and the value of an array, number or integer.
_SIGNATURE, _VALUE_FORMATS = "Qi44x", {1: "16xQ32x", 2: "24xd24x", 5: "32xq16x"}
_MOST_ARGUMENTS, _MOST_SIGNATURES = 64, 256
_NEGATIVE = 1 << 63
_HOST_MEMORY = (bytes, memoryview, Items)


class _CallFacts(NamedTuple):
    """How to read a list of arguments that are all numbers or arrays, given names and kinds."""

    pointers: list[CData]
    names: list[bytes]
    call: CallShape
    unpack: Callable[[Any], tuple[Any, ...]]
    #: The positions of the arrays.
    handles: list[int]


_read_before: dict[tuple[int, ...], _CallFacts] = {}
_signature_readers = [struct.Struct("=" + _SIGNATURE * n).unpack for n in range(_MOST_ARGUMENTS)]
#: For each kernel handle, its array of bindings and the strings that the array points to.
_described: dict[CData, list[CData]] = {}


def emc_kernel_create(
    device: CData, code: CData, pointer: CData, out: CData, is_path: bool = False
) -> int:
    result(out)
    given = KernelOptions(pointer)
    source = given.source(code, is_path, given.entry_point)
    engine, checks = engine_of(devices[device]), given.checks or "bounds"
    compiled = Compiled(engine, source, given.entry_point, given.constants, checks)
    return kernels.put(out, Binder(compiled, in_python=False))


emc_kernel_load = partial(emc_kernel_create, is_path=True)


def emc_kernel_from_index(device: int, index: int, out: CData) -> int:
    return kernels.put(result(out), Binder(legacy.kernel_at(device, index), in_python=False))


def emc_kernel_workgroup_size(kernel: CData, out: CData) -> int:
    result(out)[0:3] = kernels[kernel].kernel.interface.workgroup_size
    return 0


def emc_kernel_bindings(kernel: CData, out: CData, count: CData) -> int:
    bindings = kernels[kernel].kernel.interface.bindings
    result(out), result(count)
    keep = struct_array("emc_binding", [_description(binding) for binding in bindings])
    out[0], count[0] = _described.setdefault(kernel, keep)[0], len(bindings)
    return 0


def _description(binding: Variable | Handle) -> SimpleNamespace:
    size = stride = 0
    if isinstance(binding, Variable):
        tail = runtime_array(binding.type)
        size, stride = (tail[0], tail[1].stride) if tail else (binding.type.size, 0)
    names = ("name", "address_space", "access", "group", "binding", "used", "written")
    own = {name: getattr(binding, name) for name in names}
    return SimpleNamespace(**own, type=str(binding.type), size=size, stride=stride)


def emc_kernel_run(
    kernel: CData, x: int, y: int, z: int, arguments: CData, count: int, out: CData
) -> int:
    binder = kernels[kernel]
    grid = binder.kernel.grids.for_threads(x if y == z == 1 and x < _NEGATIVE else _signed(x, y, z))
    return _launch(binder, grid, arguments, count, out, x * y * z)


def emc_kernel_dispatch(
    kernel: CData, x: int, y: int, z: int, arguments: CData, count: int, out: CData
) -> int:
    binder = kernels[kernel]
    grid = binder.kernel.grids.for_workgroups(_signed(x, y, z))
    return _launch(binder, grid, arguments, count, out, None)


def emc_kernel_run_indirect(
    kernel: CData, counts: CData, arguments: CData, count: int, out: CData, are_threads: bool = True
) -> int:
    binder, sizes = kernels[kernel], arrays[counts]._view
    call, values = _read(binder, arguments, count, None, range(0))
    event = binder.launch_counted(sizes, are_threads, call, values)
    return events.put(out, event) if out else 0


emc_kernel_dispatch_indirect = partial(emc_kernel_run_indirect, are_threads=False)


def _signed(*counts: int) -> tuple[int, ...]:
    """Read the counts as signed: a negative count arrives as a huge unsigned one."""
    return tuple([count - 2 * (count & _NEGATIVE) for count in counts])


def _launch(
    binder: Binder, grid: Grid, arguments: CData, count: int, out: CData, threads: int | None
) -> int:
    known = signature = None
    if arguments and count < _MOST_ARGUMENTS:
        raw = _buffer(arguments, count * _ARGUMENT_BYTES)
        known = _read_before.get(signature := _signature_readers[count](raw))
    # Reading C structs field by field costs more than the launch, and calls tend to repeat with
    # other values. The same signature means the same call, if the names still read the same.
    if known is not None and list(map(_string, known.pointers)) == known.names:
        values = [*known.unpack(raw)]
        for position in known.handles:
            values[position] = arrays[_cast(_HANDLE, values[position])]
        event = binder.launch(grid, known.call, values)
    else:
        suited = _rounded_up_to(binder, grid) if threads is None else range(threads, threads + 1)
        event = binder.launch(grid, *_read(binder, arguments, count, signature, suited))
    return events.put(out, event) if out else 0


def _rounded_up_to(binder: Binder, grid: Grid) -> range:
    """The counts of threads that round up to the number of workgroups in `grid`."""
    size = math.prod(binder.kernel.interface.workgroup_size)
    most = math.prod(grid) * size
    return range(most - size + 1, most + 1)


def _read(
    binder: Binder, pointer: CData, count: int, signature: tuple[int, ...] | None, threads: range
) -> tuple[CallShape, list[Any]]:
    values, names = read_arguments(pointer, count, binder.kernel.name, is_for_kernel=True)
    call = (len(values) - len(names), *names)
    for position, value in enumerate(values):
        if type(value) in _HOST_MEMORY and 0 < pointer[position].integer <= pointer[position].size:
            _check_pointee(binder, call, position, pointer[position], value, threads)
    if signature is not None and _VALUE_FORMATS.keys() >= set(kinds := signature[1::2]):
        if len(_read_before) >= _MOST_SIGNATURES:
            _read_before.clear()
        pointers = [argument.name for argument in pointer[0:count] if argument.name]
        unpack = struct.Struct("=" + "".join([_VALUE_FORMATS[kind] for kind in kinds])).unpack
        handles = [position for position, value in enumerate(values) if type(value) is Array]
        _read_before[signature] = _CallFacts(
            pointers, [*map(_string, pointers)], call, unpack, handles
        )
    return call, values


def _check_pointee(
    binder: Binder, call: CallShape, position: int, given: CData, value: Any, threads: range
) -> None:
    if (parameter := binder.parameter_at(call, position)) is not None:
        if given.number:
            pointees.check_floats(parameter, given.integer)
        if type(value) is not Items or value.dtype != RAW:  # A stated size has a stricter check.
            pointees.check_items(parameter, given.integer, given.size, threads)


def emc_kernel_free(kernel: CData) -> int:
    _described.pop(kernel, None)
    return kernels.free(kernel)
