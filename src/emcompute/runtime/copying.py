"""Copies between views on one device."""

import math
from pathlib import Path
from typing import TypeAlias

from ..webgpu.commands import COPY
from ..wgsl.types import round_up
from .builtin import folded, packed_words, program_from_file, reach, window, workgroup_width
from .engine import Engine
from .geometry import Region, Shape, collapse, tiles
from .program import Program
from .view import View

#: A program, its uniform's words and its count of workgroups.
_Launch: TypeAlias = tuple[Program, list[int], int]

_COPY, _TRANSPOSE = (Path(__file__).with_name(name) for name in ("copy.wgsl", "transpose.wgsl"))
_KINDS = ("uniform", "read", "read_write")
_LEAST_SIDE = 16
# Neighbouring threads, or neighbouring elements that must be left alone, share a word.
_STORE_PART = (
    "atomicAnd(&destination[word], ~(mask << shift)); atomicOr(&destination[word], value << shift);"
)


def copy(target: View, source: View) -> None:
    """Queue a copy between views of one shape and item size. They may overlap."""
    engine = target.engine
    engine.check()
    if not target.size or target.key == source.key:
        return
    if target.allocation is source.allocation:  # A buffer cannot be both read and written.
        source = clone(source)
    keep = (target.allocation, source.allocation)
    if target.owns_padding and source.contiguous and not source.offset % 4:
        places = (keep[1].buffer, source.offset, keep[0].buffer, target.offset)
        engine.command((COPY, *places, round_up(target.nbytes, 4)), keep)
        return
    # The item becomes an innermost axis of the largest unit that every address is a multiple of.
    itemsize = target.dtype.itemsize
    shape, regions = collapse(target.shape, [source.region, target.region])
    if all(region.strides[-1] == itemsize for region in regions):
        itemsize, shape = itemsize * shape[-1], (*shape[:-1], 1)
        regions = [region._replace(strides=(*region.strides[:-1], 0)) for region in regions]
    unit = math.gcd(4, itemsize, *(n for r in regions for n in (r.offset, *r.strides)))
    regions = [Region(r.offset, (*r.strides, unit), unit) for r in regions]
    shape, regions = collapse((*shape, itemsize // unit), regions)
    for origin, tile in tiles(shape, regions, reach(engine), 1 << 30):
        (reads, first), (writes, second) = (
            window(engine, allocation.buffer, tile, region.at(origin))
            for allocation, region in zip(keep[::-1], regions, strict=True)
        )
        starts = (first // unit, second // unit)
        steps = [tuple(r.strides[axis] // unit for r in regions) for axis in range(len(tile))]
        program, words, workgroups = (
            unit == 4 and _transposing(engine, tile, starts, steps)
        ) or _stepping(engine, tile, starts, steps, unit)
        engine.run(program, (reads, writes), packed_words(words), folded(workgroups), keep)


def store_template(unit: int) -> dict[str, object]:
    """How a kernel stores `value` under `mask` and `shift` in `destination[word]`."""
    if unit == 4:
        return {"unit": 4, "word": "u32", "store": "destination[word] = value;"}
    return {"unit": unit, "word": "atomic<u32>", "store": _STORE_PART}


def _stepping(
    engine: Engine, shape: Shape, starts: Shape, steps: list[Shape], unit: int
) -> _Launch:
    width = workgroup_width(engine)
    template = {"rank": len(shape), "width": width, **store_template(unit)}
    program = program_from_file(engine, _COPY, template, _KINDS)
    gap = -(-shape[0] // (8 if math.prod(shape) > 1 << 19 else 1))
    words = [gap * math.prod(shape[1:]), *starts, gap]
    for length, step in reversed(list(zip(shape, steps, strict=True))):
        words += [length, *step, 0]
    return program, words, -(-words[0] // width)


def _transposing(engine: Engine, shape: Shape, starts: Shape, steps: list[Shape]) -> _Launch | None:
    """A tiled launch, if the two sides are contiguous along different, long enough axes."""
    x, y = (next((i for i, step in enumerate(steps) if step[side] == 1), None) for side in (0, 1))
    if x is None or y is None or x == y or len(shape) > 3 or min(shape[x], shape[y]) < _LEAST_SIDE:
        return None
    width, room = workgroup_width(engine), engine.limits["max_compute_workgroup_storage_size"]
    tile = 64 if room >= 4 * 64 * 65 and width == 256 and min(shape[x], shape[y]) > 32 else 32
    if width < 64 or room < 4 * 32 * 33:
        return None
    program = program_from_file(engine, _TRANSPOSE, {"tile": tile}, _KINDS)
    batches, batch_steps = (shape[3 - x - y], steps[3 - x - y]) if len(shape) == 3 else (1, (0, 0))
    across, down = -(-shape[x] // tile), -(-shape[y] // tile)
    words = [shape[x], shape[y], across, down, *starts, steps[y][0], steps[x][1], *batch_steps]
    return program, [*words, batches, 0], across * down * batches


def is_transposed(view: View) -> bool:
    """Whether it is a large array of words that is contiguous along an axis but its last."""
    if view.dtype.itemsize != 4 or view.size < 1 << 16 or 0 in view.strides:
        return False
    shape, (region,) = collapse(view.shape, [view.region])
    axis = region.strides.index(4) if 4 in region.strides[:-1] else None
    return axis is not None and len(shape) <= 3 and min(shape[axis], shape[-1]) >= _LEAST_SIDE


def clone(source: View) -> View:
    """A contiguous copy."""
    target = View.new(source.engine, source.shape, source.dtype)
    copy(target, source)
    return target


def contiguous(view: View) -> View:
    return view if view.contiguous else clone(view)
