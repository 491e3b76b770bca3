"""Matches a call's values to a kernel's parameters, and makes each one bindable."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..compiler.wgsl.packing import Packer
from ..core.geometry import c_strides, round_up
from ..core.layout import BYTE
from ..errors import ArgumentError
from ..resident.copying import copy, fill
from ..resident.host import bytes_of
from ..resident.sampler import Sampler
from ..resident.surface import ResidentTexture
from ..resident.view import Resident, View
from ..runtime.event import Event
from ..runtime.queue.queue import Grid
from ..webgpu.commands import Dispatch
from . import narrowing
from .arguments import Converter
from .compiled import Compiled
from .grid import fits
from .launch import DeviceSpan, enqueue, join, launch, overlap_error
from .parameter import Parameter

if TYPE_CHECKING:
    from .counts import DeviceCounts

_PLAIN = frozenset((int, float, dict, tuple, list, np.float32, np.float64, np.int32, np.uint32))

#: How many of a call's values are positional, and then the names of the others.
CallShape: TypeAlias = tuple[Any, ...]
#: One entry for each parameter and then each handle: the position of its value in the call and,
#: for a dynamic uniform, its packer, its size and its padded size.
_BindingOrder: TypeAlias = list[tuple[int, Packer | None, int, int]]


class Binder:
    """Launches a compiled kernel on Python values. `in_python` is false if the values came from
    C, and errors then give no advice about NumPy."""

    def __init__(self, kernel: Compiled, in_python: bool = True) -> None:
        self.kernel = kernel
        self._converters = [Converter(parameter, in_python) for parameter in kernel.parameters]
        self._plans: dict[CallShape, _BindingOrder] = {}

    def _current(self) -> "Binder":
        """The binder for the adapter that the engine now plans for. An export changes that adapter,
        and the kernel is then compiled again."""
        kernel, known = self.kernel, self.kernel.engine.python_kernels
        if kernel.adapter is kernel.engine.adapter:
            return self
        return known.get(self) or known.setdefault(self, Binder(kernel.anew()))  # type: ignore[no-any-return]

    def launch_counted(
        self, counts: View, are_threads: bool, call: CallShape, values: Sequence[Any]
    ) -> Event:
        """Launch the number of threads, or of workgroups, that the array `counts` holds."""
        from .counts import grid_from

        binder = self._current()
        return binder.launch(grid_from(binder.kernel, counts, are_threads), call, values)

    def launch(self, grid: "Grid | DeviceCounts", call: CallShape, values: Sequence[Any]) -> Event:
        if self.kernel.adapter is not self.kernel.engine.adapter:
            return self._current().launch(grid, call, values)
        plan = self._plans.get(call) or self._plan(call)
        # The usual call has arrays that were checked and bound before, and small uniforms.
        keys: list[object] = ["call"]
        constants = []
        allocations: list[Any] = []
        for position, pack, least, size in plan:
            value = values[position]
            if isinstance(value, Resident):
                view = value._view
                keys += view.allocation.buffer, view.offset, view.layout, type(view)
                allocations.append(view.allocation)
                if size:
                    constants.append(b"")
            elif pack is not None and type(value) in _PLAIN:
                keys.append(None)
                constants.append(pack(value).ljust(size, b"\0"))
            elif type(value) is bytes and len(value) == least and size:
                keys.append(None)
                constants.append(value.ljust(size, b"\0"))
            elif isinstance(value, Sampler):
                keys.append(value)
            elif isinstance(value, ResidentTexture):
                keys.append(value._surface.key)
                allocations.append(value._surface.allocation)
            else:
                return self._check_and_launch(grid, [values[step[0]] for step in plan], None)
        kernel = self.kernel
        count, is_whole = 1, False
        if isinstance(grid, tuple):
            count = grid[0] * grid[1] * grid[2]
            is_whole = count <= kernel.grid_limit or fits(grid, kernel.grid_limit)
        engine, key = kernel.engine, tuple(keys) if is_whole else (*keys, type(grid))
        prepared = kernel.plain.program.cache.get(key)
        if prepared is None or not count or engine.context.lost is not None:
            ordered = [values[step[0]] for step in plan]
            return self._check_and_launch(grid, ordered, key if count else None)
        if not (is_whole and isinstance(grid, tuple)):
            with engine.lock:
                return Event(engine, enqueue(kernel, prepared, constants, allocations, grid))
        program, bound, written, _ = prepared
        command = Dispatch(bound, tuple(constants), grid, program)
        with engine.lock:
            ticket = engine.enqueue(
                (command,), allocations, None, written, program.monitor is not None
            )
        return Event(engine, ticket)

    def parameter_at(self, call: CallShape, position: int) -> Parameter | None:
        """The parameter that gets the value at `position`, or None if it is unused or no buffer."""
        plan = self._plans.get(call) or self._plan(call)
        pairs = zip(plan, self.kernel.parameters, strict=False)
        return next((parameter for step, parameter in pairs if step[0] == position), None)

    def _plan(self, call: CallShape) -> _BindingOrder:
        count, *names = call
        kernel = self.kernel
        used = [binding.name for binding in kernel.interface.bindings if binding.used]
        takes = f"it takes {', '.join(used) or 'no arguments'}"
        if count > len(used):
            raise ArgumentError(f"{kernel.name}: got {count} positional arguments, but {takes}")
        declared = {name for name, each in kernel.interface.declarations.items() if each.is_binding}
        for name in names:
            if name not in declared:
                raise ArgumentError(f"{kernel.name}: the source declares no '{name}'; {takes}")
            if name in used[:count]:
                raise ArgumentError(f"{kernel.name}: '{name}' is given by position and by name")
        if missing := [f"'{name}'" for name in used[count:] if name not in names]:
            raise ArgumentError(f"{kernel.name}: no argument for {', '.join(missing)}; {takes}")
        positions = {name: position for position, name in enumerate([*used[:count], *names])}
        in_order = [positions[parameter.variable.name] for parameter in kernel.parameters]
        plan: _BindingOrder = [
            (position, c.pack, c.parameter.least, c.parameter.uniform_size)
            if c.parameter.slot.dynamic
            else (position, None, 0, 0)
            for position, c in zip(in_order, self._converters, strict=True)
        ]
        plan += [(positions[handle.name], None, 0, 0) for handle in kernel.interface.handles]
        self._plans[call] = plan
        return plan

    def _check_and_launch(
        self, grid: "Grid | DeviceCounts", values: list[Any], key: tuple[object, ...] | None
    ) -> Event:
        kernel, engine = self.kernel, self.kernel.engine
        engine.check()
        converted: list[Any] = [
            c.convert(v) for c, v in zip(self._converters, values, strict=False)
        ]
        for converter, value in zip(self._converters, converted, strict=True):
            parameter = converter.parameter
            if isinstance(value, View) and value.engine is not engine:
                raise ArgumentError(
                    f"{parameter.what} is on another Device than the kernel; "
                    "make the Kernel with device=array.device, or move the array with to_device"
                )
            if (size := converter.bound_size(value)) > parameter.most:  # Check before copying.
                raise parameter.size_error(size)
        handles = None
        if kernel.interface.handles:
            from .textures import Handles

            handles = Handles(kernel, values[len(converted) :])
            for index in kernel.written:
                handles.check_apart(kernel.parameters[index].variable.name, converted[index])
        arguments = list(converted)
        narrow_copies = self._narrow(arguments)
        host_copies = self._flatten_host(arguments)
        device_copies = self._flatten_device(arguments)
        is_copied = (handles and handles.converted) or any(
            isinstance(view, View) and span.allocation is not view.allocation
            for view, span in zip(converted, arguments, strict=True)
        )

        def copy_back() -> None:
            for view, packed in device_copies:
                copy(view, packed)
            for wide, narrow in narrow_copies:
                if isinstance(wide, View):
                    narrowing.widen(wide, narrow)
            if handles is not None and handles.is_copied_in:
                handles.copy_out()

        ticket = launch(kernel, arguments, grid, handles, None if is_copied else key, copy_back)
        for array, flat in host_copies + narrow_copies:
            if isinstance(array, np.ndarray):
                array[...] = flat
        if device_copies or narrow_copies or (handles is not None and handles.is_copied_in):
            return Event(engine, engine.settle(), watched=[ticket] if ticket else [])
        return Event(engine, ticket)

    def _narrow(self, arguments: list[Any]) -> list[tuple[Any, Any]]:
        """Turn int64 arrays into the 32-bit ones that are declared. Returns the (array, copy) pairs
        to copy back."""
        kernel, given, wide = self.kernel, list(arguments), set()
        copies: dict[object, Any] = {}
        for index, (converter, value) in enumerate(zip(self._converters, given, strict=True)):
            if (dtype := converter.narrower(value)) is not None:
                wide.add(index)
                if (key := (narrowing.identity(value), dtype)) not in copies:
                    copies[key] = narrowing.narrowed(converter.parameter.what, value, dtype)
                arguments[index] = copies[key]
        for first, second in kernel.exclusive_pairs if wide else ():
            are_apart = arguments[first] is not arguments[second] and wide & {first, second}
            if are_apart and narrowing.overlap(given[first], given[second]):
                raise overlap_error(kernel, first, second)
        return [(given[index], arguments[index]) for index in kernel.written if index in wide]

    def _flatten_host(self, arguments: list[Any]) -> list[tuple[Any, Any]]:
        """Turn NumPy arrays into contiguous bytes. Returns the (array, copy) pairs to copy back."""
        kernel = self.kernel
        arrays = {i: a for i, a in enumerate(arguments) if isinstance(a, np.ndarray)}
        copies = {
            index: array.astype(array.dtype.newbyteorder("="), order="C")
            for index, array in arrays.items()
            if not (array.flags.c_contiguous and array.dtype.isnative)
        }
        aliases: dict[int, int] = {}
        for first, second in kernel.exclusive_pairs if copies else ():
            pair = arguments[first], arguments[second]
            # The launch compares addresses, which a copy hides.
            if (first in copies or second in copies) and View not in map(type, pair):
                a, b = map(np.asarray, pair)
                if np.shares_memory(a, b):
                    if a.__array_interface__ != b.__array_interface__:
                        raise overlap_error(kernel, first, second)
                    join(aliases, first, second)
        copies |= {index: copies[earliest] for index, earliest in aliases.items()}
        for index, array in arrays.items():
            arguments[index] = bytes_of(copies.get(index, array))
        return [(arrays[index], copies[index]) for index in kernel.written if index in copies]

    def _flatten_device(self, arguments: list[Any]) -> list[tuple[View, View]]:
        """Turn views into `DeviceSpan`s. Returns the (view, copy) pairs to copy back."""
        kernel = self.kernel
        views = {i: a for i, a in enumerate(arguments) if isinstance(a, View)}
        aliases: dict[int, int] = {}
        for first, second in kernel.exclusive_pairs:
            if first in views and second in views and views[first].overlaps(views[second]):
                if not _same_range(views[first], views[second]):
                    raise overlap_error(kernel, first, second)
                join(aliases, first, second)
        # WebGPU refuses one buffer bound as read-only and as writable, even in separate ranges.
        writable = {views[index].allocation for index in kernel.writable if index in views}
        flat: dict[int, View] = {}
        for index, view in views.items():
            variable = kernel.parameters[index].variable
            alignment = kernel.engine.limits[f"min_{variable.buffer_space}_buffer_offset_alignment"]
            is_ready = view.contiguous and not view.offset % alignment and not view.nbytes % 4
            is_shared = index not in kernel.writable and view.allocation in writable
            if index in kernel.writable and not kernel.engine.target.shares_buffers:
                # Two writable bindings must not overlap, even if the kernel writes neither.
                is_shared = any(i in kernel.writable and view.overlaps(x) for i, x in flat.items())
            if index in aliases:
                flat[index] = flat[aliases[index]]
            else:
                flat[index] = view if is_ready and not is_shared else _padded_copy(view)
            arguments[index] = DeviceSpan(flat[index].allocation, flat[index].offset, view.nbytes)
        written = {aliases.get(index, index) for index in kernel.written if index in views}
        return [(views[i], flat[i]) for i in written if flat[i] is not views[i]]


def _same_range(a: View, b: View) -> bool:
    if a.contiguous and b.contiguous:
        return (a.offset, a.nbytes) == (b.offset, b.nbytes)
    return a.identity == b.identity


def _padded_copy(view: View) -> View:
    """A contiguous copy, with zeros up to the end of its last word."""
    size = round_up(view.nbytes, 4)
    memory = View.new(view.engine, (size,), BYTE)
    if size > view.nbytes:
        fill(memory.narrow(0, size - 4, size), b"\0")
    packed = memory.derive(view.shape, c_strides(view.shape, view.dtype.itemsize), dtype=view.dtype)
    copy(packed, view)
    return packed
