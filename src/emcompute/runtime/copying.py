"""Copies and fills between views on one device."""

import math
import struct
from pathlib import Path

import numpy as np

from ..webgpu.commands import CLEAR, COPY
from ..wgsl.source import Source, read_file
from ..wgsl.types import round_up
from .builtin import Recipe, folded, program_for, reach, window, workgroup_width
from .geometry import Region, Shape, collapse, tiles
from .transfer import Piece
from .view import View

_WORD = np.dtype(np.uint32)
# Neighbouring threads, or neighbouring elements that must be left alone, share a word.
_STORE_PART = (
    "atomicAnd(&destination[word.y], ~(mask << shift.y)); "
    "atomicOr(&destination[word.y], value << shift.y);"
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
    for tile, parts in tiles(shape, regions, reach(engine), 1 << 30):
        _copy_tile(target, source, tile, parts, unit)


def _copy_tile(target: View, source: View, shape: Shape, regions: list[Region], unit: int) -> None:
    engine, width = target.engine, workgroup_width(target.engine)

    def recipe() -> Recipe:
        template = {"unit": unit, "rank": len(shape), "width": width}
        template_text = {
            "word": "u32" if unit == 4 else "atomic<u32>",
            "store": "destination[word.y] = value;" if unit == 4 else _STORE_PART,
        }
        text = read_file(Path(__file__).with_name("copy.wgsl"))
        filled = Source(text, "copy", {**template, **template_text}).text
        return Recipe("copy", filled, ("uniform", "read", "read_write"))

    program = program_for(engine, ("copy", unit, len(shape)), recipe)
    keep = (source.allocation, target.allocation)
    (reads, first), (writes, second) = (
        window(engine, allocation.buffer, shape, region)
        for allocation, region in zip(keep, regions, strict=True)
    )
    words = [math.prod(shape), first // unit, second // unit, 0]
    for axis in reversed(range(len(shape))):
        words += [shape[axis], *(r.strides[axis] // unit % (1 << 32) for r in regions), 0]
    plan = struct.pack(f"<{len(words)}I", *words)
    engine.run(program, (reads, writes), plan, folded(-(-words[0] // width)), keep)


def clone(source: View) -> View:
    """A contiguous copy."""
    target = View.new(source.engine, source.shape, source.dtype)
    copy(target, source)
    return target


def contiguous(view: View) -> View:
    return view if view.contiguous else clone(view)


def fill(target: View, item: bytes) -> None:
    """Queue setting every element to the bytes of one item."""
    engine = target.engine
    engine.check()
    if not target.size:
        return
    if target.owns_padding:
        size = round_up(target.nbytes, 4)
        if not any(item):
            command = (CLEAR, target.allocation.buffer, target.offset, size)
            engine.command(command, (target.allocation,))
            return
        if len(item) in (1, 2):
            target, item = target.derive((size // 4,), (4,), dtype=_WORD), item * (4 // len(item))
    one = View.new(engine, (), target.dtype)
    engine.upload([Piece(one.allocation.buffer, 0, memoryview(item))])
    copy(target, one.broadcast(target.shape, "fill"))
