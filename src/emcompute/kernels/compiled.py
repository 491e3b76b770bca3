"""A user's WGSL, compiled for one device."""

import itertools
import math
import re
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, NamedTuple

from ..compiler.wgsl.analysis.atomics import check_atomic_updates
from ..compiler.wgsl.interface import Interface
from ..compiler.wgsl.repairs.draft import Draft
from ..compiler.wgsl.rewrites.lowering import LaunchTraits, Lowered, lower
from ..compiler.wgsl.rewrites.wrapping import GRID_BYTES
from ..compiler.wgsl.source import Source
from ..compiler.wgsl.status import HEADER_BYTES
from ..compiler.wgsl.text import Text
from ..core.geometry import round_up
from ..errors import CompileError, EMComputeError, LimitError, UnsupportedError
from ..runtime.engine import Engine
from ..runtime.program import Program
from ..runtime.queue.submission import LARGEST_CONSTANT
from ..runtime.queue.transfer import Piece
from ..runtime.queue.zero_copy import ZERO_COPY_THREADS
from ..webgpu.buffers import Buffer
from ..webgpu.context import NativeError, Resource, one_line
from ..webgpu.pipelines import Pipeline, Slot, compile_module
from . import checks as refusals
from . import targets
from .grid import Grids
from .parameter import Parameter

#: In `Variant.order`, these stand for the slots that the library adds to a kernel.
GRID, STATUS, TABLES = -1, -2, -3

PLAIN = LaunchTraits()

_OVERRIDES_FAILED = re.compile("Pipeline constant error")

_FILTERS_INTEGERS = re.compile(
    r"(Integer textures can't be sampled with|::[SU]int but used).*[fF]iltering"
)


class Variant(NamedTuple):
    program: Program
    #: What each slot of the program binds: a position in the list of the parameters followed by
    #: the interface's handles, or else GRID, STATUS or TABLES.
    order: tuple[int, ...]
    #: The positions of the read_write parameters that it binds as read-only.
    narrowed: frozenset[int]
    #: The constant tables that it looks up in a buffer.
    tables: Buffer | None


class Compiled:
    """The compiled kernel that both `Kernel` and the C interface launch. It needs no NumPy."""

    def __init__(
        self,
        engine: Engine,
        source: Source,
        entry_point: str | None,
        constants: Mapping[str | int, object] | None = None,
        checks: str = "bounds",
        reader: Callable[..., Any] | None = None,
    ) -> None:
        """`reader` stands in for `StatusReader`, for a source that was made from another."""
        engine.check()
        self._reader, self._source, self.adapter = reader, source, engine.adapter
        refusals.check_mode(checks)
        self.engine = engine
        self.name = source.name
        # It may be compiled again, by when the caller may have changed its dict.
        self._options = entry_point, dict(constants or {}), checks
        self._merged: dict[tuple[tuple[int, int], ...], Compiled] = {}
        self._checks = refusals.effective_mode(checks)
        self._target = targets.target_of(engine.adapter)
        self._draft = draft = Draft(source, entry_point, _compiler_of(engine))
        #: The module that the compiler accepted, keyed by whether it has bounds checks.
        self._accepted: dict[bool, Resource] = {}
        #: The caller sees `interface`. `_running` is lowered; its types and overrides may differ.
        self.interface = self._running = interface = self._accept(constants)
        if self._target.loses_shared_bools and draft.avoid_shared_bools(interface):
            self.interface = self._running = interface = self._accept(constants)
        refusals.check_limits(interface, engine.limits)
        check_atomic_updates(interface)
        refusals.check_double_precision(interface)
        if draft.pad_structs():
            self._running = self._accept(constants)

        #: The buffers that the entry point uses. Launches rely on their being in the order of the
        #: pipeline's slots, where an immediate need not come last.
        self.parameters: list[Parameter] = []
        # One dynamic slot is kept for the hidden uniform of a split launch.
        spare = engine.adapter.limits["max_dynamic_uniform_buffers_per_pipeline_layout"] - 1
        for variable in sorted(interface.variables, key=lambda each: (each.group, each.binding)):
            if variable.used:
                is_small = variable.type.size <= LARGEST_CONSTANT
                dynamic = variable.buffer_space == "uniform" and is_small and spare > 0
                spare -= dynamic
                self.parameters.append(Parameter(self.name, variable, dynamic, engine.limits))
        self.writable = [i for i, p in enumerate(self.parameters) if p.slot.kind == "read_write"]
        self.written = [i for i in self.writable if self.parameters[i].variable.written]
        pairs = itertools.combinations(self.writable, 2)
        #: The pairs of parameters whose arguments must not overlap in part.
        self.exclusive_pairs = [(a, b) for a, b in pairs if a in self.written or b in self.written]
        self.places = [parameter.slot[:2] for parameter in self.parameters]
        self.grids = Grids(self.name, interface.workgroup_size)
        self.grid_limit = engine.limits["max_compute_workgroups_per_dimension"]
        #: The programs that read a launch size on the device, by (dtype, rank, are_threads).
        self.counters: dict[tuple[object, ...], Program] = {}
        #: False if the kernel gathers from an integer texture, which rules out linear samplers.
        self.filters = True

        self._variants: dict[tuple[LaunchTraits, bool], Variant] = {}
        self.plain = self.variant(PLAIN)
        self._accepted.clear()
        #: The most workgroups with which this kernel may run on staging memory.
        self.zero_copy_workgroups = 0
        is_simple = self.plain.program.monitor is None and not (
            interface.handles or self.plain.tables
        )
        if engine.context.has_host_buffers and is_simple and not self._may_access_often():
            self.zero_copy_workgroups = ZERO_COPY_THREADS // math.prod(interface.workgroup_size)

    def _may_access_often(self) -> bool:
        return self.interface.usage.loops or any(p.variable.has_atomics for p in self.parameters)

    def _accept(self, constants: Mapping[str | int, object] | None) -> Interface:
        """Repair the source until it compiles, with the checks that it will probably run with."""
        is_checked = self._checks != "none" and not self._target.guards_buffers
        draft, start = self._draft, perf_counter()
        while True:
            self._shown = shown = draft.shown()
            try:
                module = compile_module(self.engine.context, shown.text, is_checked)
                self._accepting = perf_counter() - start  # It counts towards the first variant.
            except NativeError as error:
                if draft.repair(str(error)):
                    continue
                raise self._explain(shown, error, draft.source) from None
            if not draft.mend():
                self._accepted = {is_checked: module}
                return Interface(draft.module, self._options[0], constants, draft.stored)

    def _explain(self, text: Text, error: NativeError, source: Source) -> EMComputeError:
        message, offset, lacking = self.engine.adapter.library.complaint(text.text, str(error))
        if lacking is not None:
            where = text.name if offset is None else text.where(offset)
            return UnsupportedError(
                f"{where}: this needs {lacking}, which {self.engine.info.name} lacks"
            )
        for macro in source.endless_macros:
            if re.search(rf"(identifier: `|unresolved [a-z ]+ '){macro}[`']", message):
                message += f"; macro '{macro}' expands to itself, and so without end"
        if offset is None:
            return CompileError(f"{text.name}: {message}")
        return text.error(message, offset)

    def anew(self) -> "Compiled":
        """The same kernel, for what its engine plans for now."""
        return Compiled(self.engine, self._source, *self._options, self._reader)

    def merged(self, aliases: Mapping[int, int]) -> "Compiled":
        """The kernel with each parameter in `aliases` replaced by the earlier one it maps to."""
        from ..compiler.wgsl.rewrites.merging import with_variables_merged

        if (key := tuple(aliases.items())) not in self._merged:
            pairs = [[self.parameters[index].variable for index in pair] for pair in key]
            for second, first in pairs:
                if str(first.type) != str(second.type):
                    raise UnsupportedError(
                        f"{self.name}: '{first.name}' and '{second.name}' are both writable and "
                        "the same memory, which this device allows only if they have one type"
                    )
            source = with_variables_merged(self.interface, {b.name: a.name for b, a in pairs})
            self._merged[key] = Compiled(self.engine, source, *self._options)
        return self._merged[key]

    def variant(self, launch: LaunchTraits, filters: bool = True) -> Variant:
        """The program for one kind of launch. Do not hold the queue's lock."""
        key = launch, filters and self.filters
        if key not in self._variants:
            start = perf_counter()
            self._variants[key] = self._build(*key)
            self.engine.note_compilation(self.name, self._accepting + perf_counter() - start)
            self._accepting = 0.0
        return self._variants[key]

    def _build(self, launch: LaunchTraits, filters: bool) -> Variant:
        engine, interface = self.engine, self._running
        lowered = lower(interface, self._target, self._checks, launch)
        module = None if lowered.text else self._accepted.get(lowered.needs_checks)
        text = lowered.text or self._shown
        try:
            module = module or compile_module(engine.context, text.text, lowered.needs_checks)
        except NativeError as error:
            # To a strict compiler, a corrected loop can seem to keep some threads from a barrier.
            if self._target.mistakes_loop_exits and "uniform" in str(error):
                self._target = self._target._replace(mistakes_loop_exits=False)
                return self._build(launch, filters)
            raise self._explain(text, error, interface.source) from None
        narrowed = frozenset(
            i for i in self.writable if self.parameters[i].variable.name in lowered.narrowed
        )
        slots = [
            p.slot._replace(kind="read") if index in narrowed else p.slot
            for index, p in enumerate(self.parameters)
        ]
        if interface.handles:
            from .handles import slot_of

            slots += [slot_of(interface, handle, filters) for handle in interface.handles]
        placed = sorted([*zip(slots, range(len(slots)), strict=True), *_hidden_slots(lowered)])
        try:
            layout = [slot for slot, _ in placed]
            pipeline = Pipeline(module, lowered.entry_point, layout, lowered.overrides)
        except NativeError as error:
            if filters and _FILTERS_INTEGERS.search(str(error)):
                self.filters = False
                return self._build(launch, False)
            # naga evaluates less with overrides than with constants, and no repair applies here.
            if _OVERRIDES_FAILED.search(str(error)) and self._draft.settle_overrides(interface):
                self._running = self._accept(None)
                return self._build(launch, filters)
            needed = engine.adapter.library.needed_size(str(error))
            if needed and needed[:2] in self.places:
                parameter = self.parameters[self.places.index(needed[:2])]
                if needed[2] > parameter.slot.size:
                    parameter.require(needed[2])
                    return self._build(launch, filters)
            raise self._pipeline_error(one_line(str(error))) from None
        monitor = None
        if lowered.status_binding is not None:
            from .monitor import StatusReader

            reader = self._reader or StatusReader
            monitor = reader(interface.source, lowered.sites, engine.info.name).monitor()
        program = engine.program(pipeline, self.name, monitor)
        tables = lowered.tables and _uploaded(engine, lowered.tables[1])
        return Variant(program, tuple(index for _, index in placed), narrowed, tables)

    def _pipeline_error(self, reason: str) -> EMComputeError:
        adapter = self.engine.info.name
        if re.search("Too many bindings|The number of .* exceeds", reason):
            return LimitError(
                f"{self.name}: the kernel takes every binding of {adapter}, and this launch needs "
                "one more of its own; merge two buffers"
            )
        if "too many instructions" in reason:
            return LimitError(
                f"{self.name}: NVIDIA's OpenGL allows a kernel 65,536 instructions; split the "
                "kernel, or use Vulkan"
            )
        if "used with multiple samplers" in reason:
            return UnsupportedError(
                f"{self.name}: OpenGL allows a texture one sampler in a kernel; declare the "
                "texture once for each sampler, and pass it for both"
            )
        if "Unknown config" in reason:
            shapes = self.engine.adapter.matrix_shapes
            listed = ", ".join("{} x {} x {} of {} to {}".format(*shape) for shape in shapes)
            reason += f"; its matrix_shapes are {listed}"
        if re.search("(doesn't|not) support|Unknown config|not enabled|not allowed", reason):
            return UnsupportedError(f"{self.name}: {adapter} cannot run this kernel: {reason}")
        return CompileError(f"{self.name}: {reason}")


def _compiler_of(engine: Engine) -> str:
    if engine.adapter.library.is_standard:
        return "tint"
    if engine.adapter.exports_to:
        return "spirv"
    return {"vulkan": "spirv", "opengl": "glsl"}.get(engine.info.backend, "other")


def _hidden_slots(lowered: Lowered) -> list[tuple[Slot, int]]:
    slots = []
    if lowered.grid_binding is not None:
        slots.append((Slot(0, lowered.grid_binding, "uniform", GRID_BYTES, True), GRID))
    if lowered.status_binding is not None:
        slots.append((Slot(0, lowered.status_binding, "read_write", HEADER_BYTES), STATUS))
    if lowered.tables is not None:
        slots.append((Slot(0, lowered.tables[0], "read", len(lowered.tables[1])), TABLES))
    return slots


def _uploaded(engine: Engine, data: bytes) -> Buffer:
    with engine.lock:
        buffer = Buffer(engine.context, round_up(len(data), 4))
    engine.upload([Piece(buffer, 0, memoryview(data))])
    return buffer
