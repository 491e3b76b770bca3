"""A user's WGSL, compiled for one device."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..errors import CompileError, EMComputeError, LimitError, UnsupportedError
from ..runtime.direct import DIRECT_THREADS
from ..runtime.engine import Engine
from ..runtime.program import Program
from ..runtime.queue import LARGEST_CONSTANT, STATUS_BYTES
from ..webgpu.context import NativeError, Resource, one_line
from ..webgpu.pipelines import Pipeline, Slot, compile_module
from ..wgsl.atomics import check_atomic_updates
from ..wgsl.diagnostics import explain
from ..wgsl.interface import Interface
from ..wgsl.source import Source
from ..wgsl.types import has_atomics
from ..wgsl.wrapping import GRID_BYTES, wrap
from . import checks
from .grid import Grids
from .parameter import Parameter

#: What `Variant.order` has in place of a parameter's position for a hidden slot.
GRID, STATUS = -1, -2


class Variant(NamedTuple):
    program: Program
    #: For each slot of the program, the position of its parameter, or GRID or STATUS.
    order: tuple[int, ...]


class Compiled:
    """What `Kernel` and the C interface both launch. It does not need NumPy."""

    def __init__(
        self,
        engine: Engine,
        source: Source,
        entry_point: str | None,
        constants: Mapping[str | int, object] | None = None,
    ) -> None:
        engine.check()
        self.engine = engine
        try:
            module = compile_module(engine.context, source.text)
        except NativeError as error:
            raise explain(source, str(error), engine.info.name) from None
        self.interface = interface = Interface(source, entry_point, constants)
        self.name = source.name
        checks.check_limits(interface, engine.limits)
        checks.check_nested_alignment(interface)
        check_atomic_updates(interface)
        checks.check_double_precision(interface, engine)
        if engine.info.backend == "opengl":
            checks.check_opengl_layouts(interface)

        #: The bindings that the entry point uses, in (group, binding) order.
        self.parameters: list[Parameter] = []
        # One dynamic slot is kept for the hidden uniform of a split launch.
        spare = engine.adapter.limits["max_dynamic_uniform_buffers_per_pipeline_layout"] - 1
        for variable in interface.variables:
            if variable.used:
                is_small = variable.type.size <= LARGEST_CONSTANT
                dynamic = variable.address_space == "uniform" and is_small and spare > 0
                spare -= dynamic
                self.parameters.append(Parameter(self.name, variable, dynamic, engine.limits))
        self.writable = [i for i, p in enumerate(self.parameters) if p.slot.kind == "read_write"]
        self.written = [i for i in self.writable if self.parameters[i].variable.written]
        self.places = [parameter.slot[:2] for parameter in self.parameters]
        self.grids = Grids(self.name, interface.workgroup_size)
        self.grid_limit = engine.limits["max_compute_workgroups_per_dimension"]
        #: The most workgroups with which this kernel may run on staging memory.
        self.direct_workgroups = 0
        if engine.context.binds_stages and not self._may_access_often():
            self.direct_workgroups = DIRECT_THREADS // math.prod(interface.workgroup_size)

        self._variants: dict[tuple[bool, tuple[str, ...]], Variant] = {}
        self.plain = self.variant(False, (), module)

    def _may_access_often(self) -> bool:
        kinds = [parameter.variable.type for parameter in self.parameters]
        return self.interface.usage.loops or any(map(has_atomics, kinds))

    def variant(
        self, split: bool, padded: tuple[str, ...], module: Resource | None = None
    ) -> Variant:
        """The program for one kind of launch (see `wrap`). Do not hold the queue's lock."""
        if (split, padded) not in self._variants:
            self._variants[split, padded] = self._build(split, padded, module)
        return self._variants[split, padded]

    def _build(self, split: bool, padded: tuple[str, ...], module: Resource | None) -> Variant:
        engine, interface = self.engine, self.interface
        for name in padded:
            if name in interface.usage.escaped and "arrayLength" in interface.source.text:
                raise UnsupportedError(
                    f"{self.name}: '{name}' has an odd number of f16 values, which arrayLength "
                    f"cannot tell through a pointer; write arrayLength(&{name}), or pad it"
                )
        watch = engine.info.device_type == "software" and interface.usage.loops
        wrapped = wrap(interface, split=split, watch_loops=watch, padded=padded)
        slots = [(parameter.slot, index) for index, parameter in enumerate(self.parameters)]
        if wrapped.grid_binding is not None:
            slots.append((Slot(0, wrapped.grid_binding, "uniform", GRID_BYTES, True), GRID))
        if wrapped.status_binding is not None:
            slots.append((Slot(0, wrapped.status_binding, "read_write", STATUS_BYTES), STATUS))
        slots.sort()
        try:
            if module is None or wrapped.text != interface.source.text:
                module = compile_module(engine.context, wrapped.text)
            layout = [slot for slot, _ in slots]
            pipeline = Pipeline(module, wrapped.entry_point, layout, interface.overrides)
        except NativeError as error:
            raise self._pipeline_error(one_line(str(error))) from None
        program = engine.program(pipeline, self.name, _loop_error(self) if watch else None)
        return Variant(program, tuple(index for _, index in slots))

    def _pipeline_error(self, reason: str) -> EMComputeError:
        adapter = self.engine.info.name
        if "Too many bindings" in reason:
            return LimitError(
                f"{self.name}: the kernel takes every binding of {adapter}, and this launch needs "
                "one more of its own; merge two buffers"
            )
        if "doesn't support" in reason:
            return UnsupportedError(f"{self.name}: {adapter} cannot run this kernel: {reason}")
        return CompileError(f"{self.name}: {reason}")


def _loop_error(kernel: Compiled) -> Callable[[bytes], EMComputeError]:
    message = (
        f"{kernel.name}: {kernel.engine.info.name} cut the kernel's loops short, so its results "
        "are wrong. This software driver allows one thread 65,535 iterations in all; spread the "
        "work over more threads or launches, or use a GPU or a newer Mesa"
    )
    return lambda _status: LimitError(message)
