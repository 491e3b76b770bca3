"""Turns a recording into the tables of a player. `players/player.c` describes their rows."""

import collections
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays.array import Array
from ..compiler.wgsl import status
from ..core.geometry import round_up
from ..errors import LimitError, UnsupportedError
from ..memory.pool import Allocation, ImageAllocation
from ..resident.surface import stored_levels
from ..runtime.engine import Engine
from ..runtime.program import Program
from ..runtime.queue.transfer import Piece
from ..runtime.recording import Tape
from ..webgpu.buffers import Buffer
from ..webgpu.commands import Clear, Command, CopyBytes, CopyImage, Dispatch
from ..webgpu.dawn import subgroup_directives
from ..webgpu.pipelines import Pipeline, Slot, layout_entry
from ..webgpu.textures import STORAGE_USAGE, USAGE, EnumValue, Image
from .faults import fault_texts

_T = TypeVar("_T")
_ALIGNMENT = 256
#: In the order of the player's types.
ROW_TYPES = {
    "FEATURES": "Feature",
    "BUFFERS": "Buffer",
    "TEXTURES": "WGPUTextureDescriptor",
    "VIEWS": "View",
    "SAMPLERS": "WGPUSamplerDescriptor",
    "SLOTS": "WGPUBindGroupLayoutEntry",
    "LAYOUTS": "Rows",
    "OVERRIDES": "Override",
    "KERNELS": "Kernel",
    "BINDINGS": "Binding",
    "GROUPS": "Group",
    "COMMANDS": "Command",
    "INPUTS": "Port",
    "RESULTS": "Port",
    "MESSAGES": "Message",
}


class ExportTables:
    """`rows` and `values` are the tables, and `parts` gives the data file."""

    def __init__(
        self, engine: Engine, tape: Tape, inputs: dict[str, Array], results: dict[str, Array]
    ) -> None:
        self._engine, self._queue = engine, engine.queue
        self.rows: dict[str, list[Any]] = {name: [] for name in ROW_TYPES}
        self.pipelines: list[Pipeline] = []
        self._numbers: dict[str, dict[Hashable, Any]] = collections.defaultdict(dict)
        self._text, self._constants, self._reports = bytearray(), bytearray(), bytearray()
        #: For each buffer, what gives the bytes that it starts with.
        self._contents: list[Callable[[], bytes | bytearray]] = []
        self._setup: list[dict[str, Any]] = []
        #: Those of the textures, which are held until the data file is written.
        self._copies: list[Allocation] = []
        #: A browser wants a kernel to enable subgroups by a directive.
        self._names_subgroups = (
            engine.adapter.exports_to == "js" and "subgroups" in engine.adapter.features
        )

        used = [each for part in tape.parts for each in part.allocations]
        #: How many of each buffer's bytes are stored.
        self._sizes: dict[Any, int] = {x.buffer: x.size for x in used if isinstance(x, Allocation)}
        self._images = {x.image: x for x in used if isinstance(x, ImageAllocation)}
        ports = [each._view.allocation.buffer for each in (*inputs.values(), *results.values())]
        self._sizes |= dict.fromkeys([*tape.own_buffers, *ports, self._queue.indirect], 0)
        # The sizes of these three are known only at the end.
        constants, reports, blank = (self._new_buffer(0, 0, bytes) for _ in range(3))
        self._own = {self._queue.constants: constants, "reports": reports}
        work = [self._command(each) for part in tape.parts for each in part.commands]
        for number, data in ((constants, self._constants), (blank, self._reports)):
            self.rows["BUFFERS"][number] = {"size": len(data) or 4, "stored": len(data)}
            self._contents[number] = data.copy
        self.rows["BUFFERS"][reports]["size"] = len(self._reports) or 4
        reset = {
            "kind": "COPY",
            "buffer": blank,
            "offset": 0,
            "target": reports,
            "target_offset": 0,
        }

        self.values: dict[str, Any] = {
            "SETUP": self._extend("COMMANDS", self._setup),
            "WORK": self._extend("COMMANDS", work),
            "RESET": self._extend(
                "COMMANDS", [reset | {"size": len(self._reports)}] * bool(self._reports)
            ),
            "UPLOAD_BYTES": self._ports("INPUTS", inputs),
        }
        end = self._ports("RESULTS", results)
        self.values["REPORTS"] = {"buffer": reports, "size": len(self._reports), "place": end}
        for name, code in engine.adapter.features.items():
            self.rows["FEATURES"].append(
                {"code": EnumValue(code, name), "name": self._quoted(name)}
            )
        self._text += bytes(4 - len(self._text) % 4)
        self.values |= {"DOWNLOAD_BYTES": end + len(self._reports), "TEXT_BYTES": len(self._text)}
        self._check_sizes()

    def parts(self) -> Iterator[bytes | bytearray]:
        """One at a time, so that the host never holds all the weights."""
        yield self._text
        yield from (read() for read in self._contents)

    def _check_sizes(self) -> None:
        sizes = [each["size"] for each in self.rows["BUFFERS"]]
        largest = max(*sizes, self.values["UPLOAD_BYTES"], self.values["DOWNLOAD_BYTES"])
        if largest > (most := self._engine.limits["max_buffer_size"]):
            raise LimitError(
                f"export: an array, all inputs or all results take {largest:,} bytes, and WebGPU's "
                f"max_buffer_size is {most:,}"
            )

    def _once(self, kind: str, key: Hashable, make: Callable[[], _T]) -> _T:
        known: dict[Hashable, _T] = self._numbers[kind]
        if key not in known:
            known[key] = make()
        return known[key]

    def _extend(self, table: str, rows: Sequence[Any]) -> dict[str, int]:
        self.rows[table] += rows
        return {"first": len(self.rows[table]) - len(rows), "count": len(rows)}

    def _add(self, table: str, row: Any) -> int:
        return self._extend(table, [row])["first"]

    def _quoted(self, text: str) -> dict[str, int]:
        data = text.encode(errors="replace")
        return {
            "start": self._once("text", data, lambda: _append(self._text, data)),
            "size": len(data),
        }

    def _ports(self, table: str, arrays: dict[str, Array]) -> int:
        place = 0
        for name, array in arrays.items():
            row = {
                "name": self._quoted(name),
                "buffer": self._buffer(array._view.allocation.buffer),
            }
            self._add(table, row | {"size": array.nbytes, "place": place})
            place += round_up(array.nbytes, 16)
        return place or 16

    # Memory

    def _new_buffer(self, size: int, stored: int, read: Callable[[], bytes | bytearray]) -> int:
        self._contents.append(read)
        return self._add("BUFFERS", {"size": size, "stored": stored})

    def _buffer(self, buffer: Any) -> int:
        """One that is no array's holds a kernel's constant tables."""
        size = self._sizes.get(buffer, buffer.size)

        def read() -> bytearray:
            data = bytearray(round_up(size, 4))
            self._engine.read([Piece(buffer, 0, memoryview(data)[:size])])
            return data

        new = self._new_buffer
        return self._once("buffer", buffer, lambda: new(buffer.size, round_up(size, 4), read))

    def _texture(self, image: Image) -> int:
        def add() -> int:
            # Few formats can be written on every device, so only a binding asks for that.
            row = image.descriptor | {"usage": USAGE}
            self._numbers["texture"][image] = number = self._add("TEXTURES", row)
            for copy, rows in stored_levels(self._engine, self._images[image]):
                self._sizes[copy.buffer] = rows.size
                self._copies.append(rows)
                self._setup.append(self._command(copy))
            return number

        return self._once("texture", image, add)

    def _view(self, view: Any, is_storage: bool) -> int:
        image = next(each for each in self._images if each.has(view))
        row = {"texture": (number := self._texture(image)), "descriptor": view.descriptor}
        self.rows["TEXTURES"][number]["usage"] |= STORAGE_USAGE * is_storage
        return self._once("view", view, lambda: self._add("VIEWS", row))

    def _report(self, program: Program, size: int) -> int:
        """Where a kernel's launches all report. It is blank but for the words that hold 1."""
        assert program.monitor is not None
        if program.monitor.show is not None:
            raise UnsupportedError(f"export: {program.name} prints, which needs the library")
        blank = np.zeros(size // 4, np.uint32)
        blank[status.ONES : status.ONES + 2] = 1
        start = _append(self._reports, blank.tobytes())
        for *fields, text in fault_texts(program.monitor):
            row = dict(zip(("word", "mask", "value"), fields, strict=True))
            self._add("MESSAGES", {"report": start // 4, **row, "text": self._quoted(text)})
        return start

    # Work

    def _kernel(self, pipeline: Pipeline) -> int:
        groups = range(pipeline.slots[-1].group + 1 if pipeline.slots else 0)
        entries = [
            [
                layout_entry(pipeline.context, x._replace(dynamic=False))
                for x in pipeline.slots
                if x.group == n
            ]
            for n in groups
        ]
        overrides = [
            {"key": self._quoted(k), "value": float(v)} for k, v in pipeline.overrides.items()
        ]
        code = pipeline.module["code"]
        if self._names_subgroups:
            code = subgroup_directives(code) + code
        self.pipelines.append(pipeline)
        row = {
            "code": self._quoted(code),
            "entry_point": self._quoted(pipeline.entry_point),
            "is_checked": pipeline.module["checked"],
            "overrides": self._extend("OVERRIDES", overrides),
            "layouts": self._extend("LAYOUTS", [self._extend("SLOTS", each) for each in entries]),
        }
        return self._add("KERNELS", row)

    def _binding(self, program: Program, slot: Slot, place: Any, value: bytes) -> dict[str, Any]:
        """Uniform values have places of their own, so no offset is left to the launch."""
        resource, offset, size = place
        if slot.layout is not None:
            if slot.layout.dimension is not None:
                number = self._view(resource, slot.layout.format is not None)
                return {"kind": "VIEW", "binding": slot.binding, "resource": number}
            number = self._once(
                "sampler", resource, lambda: self._add("SAMPLERS", resource.descriptor)
            )
            return {"kind": "SAMPLER", "binding": slot.binding, "resource": number}
        if resource is self._queue.constants:
            value = value.ljust(round_up(size, _ALIGNMENT), b"\0")
            offset = self._once("constant", value, lambda: _append(self._constants, value))
            number = self._own[resource]
        elif resource in (self._queue.slots, self._queue.status):
            size, number = min(size, status.FAULTS_BYTES), self._own["reports"]
            offset = self._once("report", program, lambda: self._report(program, size))
        else:
            number = self._buffer(resource)
        row = {"kind": "BUFFER", "binding": slot.binding, "resource": number}
        return row | {"offset": offset, "size": size}

    def _groups(self, launch: Dispatch, kernel: int) -> dict[str, int]:
        values, layouts = iter(launch.constants), self.rows["KERNELS"][kernel]["layouts"]
        bindings: list[list[Any]] = [[] for _ in range(layouts["count"])]
        for slot, place in zip(launch.program.pipeline.slots, launch.bound.ranges, strict=True):
            value = next(values) if slot.dynamic else b""
            bindings[slot.group].append(self._binding(launch.program, slot, place, value))
        rows = [
            {"layout": layout, "bindings": self._extend("BINDINGS", own)}
            for layout, own in enumerate(bindings, layouts["first"])
        ]
        return self._extend("GROUPS", rows)

    def _command(self, command: Command) -> dict[str, Any]:
        match command:
            case Dispatch(bound, constants, grid, program):
                kernel = self._once(
                    "kernel", program.pipeline, lambda: self._kernel(program.pipeline)
                )
                groups = self._once(
                    "groups",
                    (bound.ranges, program, constants),
                    lambda: self._groups(command, kernel),
                )
                if isinstance(grid, Buffer):
                    return {
                        "kind": "INDIRECT",
                        "kernel": kernel,
                        "groups": groups,
                        "buffer": self._buffer(grid),
                    }
                return {"kind": "DISPATCH", "kernel": kernel, "groups": groups, "extent": grid}
            case Clear(buffer, size):
                return {"kind": "CLEAR", "buffer": self._buffer(buffer), "size": size}
            case CopyBytes(source, start, target, offset, size):
                row = {
                    "kind": "COPY",
                    "buffer": self._buffer(source),
                    "offset": start,
                    "size": size,
                }
                return row | {"target": self._buffer(target), "target_offset": offset}
        assert isinstance(command, CopyImage)
        row = {
            "kind": "TO_TEXTURE" if command.is_to_image else "FROM_TEXTURE",
            "size": command.row_bytes,
        }
        row |= {
            "buffer": self._buffer(command.buffer),
            "offset": command.offset,
            "extent": command.extent,
        }
        return row | {"target": self._texture(command.image), "level": command.level}


def _append(whole: bytearray, data: bytes) -> int:
    whole += data
    return len(whole) - len(data)
