"""Picks positions along an axis by an array of indices."""

import math
from pathlib import Path

from ..errors import BoundsError, EMComputeError, LimitError
from ..runtime import builtin
from ..runtime.copying import contiguous, store_template
from ..runtime.geometry import Region, c_strides, check_rank, tiles
from ..runtime.program import Monitor
from ..runtime.view import View
from ..wgsl import status
from . import graph
from .elementwise import evaluate
from .operands import MOST_ELEMENTS, aligned


def _out_of_range(_status: bytes) -> EMComputeError:
    return BoundsError("take: an index on the device was out of range; its result is zero")


def take(source: View, indices: View, axis: int) -> View:
    """Indices may count from the end. One out of range is raised by the next wait or read."""
    engine, rows = source.engine, source.shape[axis]
    shape = (*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :])
    check_rank(shape)
    result = View.new(engine, shape, source.dtype)
    if not result.size:
        return result
    if not rows:
        raise BoundsError(f"take: axis {axis} of shape {source.shape} has nothing to take")
    if rows > 1 << 31:
        raise LimitError(f"take: {rows:,} positions are more than an int32 index can number")
    if indices.dtype.itemsize < 4:
        (indices,) = evaluate([graph.cast(graph.leaf(indices), graph.INT)])
    source, indices = contiguous(source), aligned(contiguous(indices))

    row_bytes = math.prod(source.shape[axis + 1 :]) * source.dtype.itemsize
    unit, width = math.gcd(4, row_bytes, source.offset), builtin.workgroup_width(engine)
    outer, units, picks = math.prod(source.shape[:axis]), row_bytes // unit, indices.size
    program = builtin.program_from_file(
        engine,
        Path(__file__).with_name("take.wgsl"),
        {"width": width, "flags": status.FLAGS, **store_template(unit)},
        ("uniform", "read", "read", "read_write", "read_write"),
        Monitor(_out_of_range),
    )
    whole = Region(source.offset, c_strides((outer, rows, units), unit), unit)
    target = Region(0, c_strides((outer, picks, units), unit), unit)
    index = Region(indices.offset, (0, indices.dtype.itemsize, 0), indices.dtype.itemsize)
    keep = (source.allocation, indices.allocation, result.allocation)
    reach = builtin.reach(engine)
    for (o, first, u), part in tiles((outer, rows, units), [whole], reach, 1 << 62):
        inner = (part[0], picks, part[2])
        for (do, pick, du), tile in tiles(inner, [target, index], reach, MOST_ELEMENTS):
            origin = (o + do, pick, u + du)
            regions = whole.at((o + do, first, u + du)), index.at(origin), target.at(origin)
            extents = (tile[0], part[1], tile[2]), tile, tile
            (a, at_source), (b, at_index), (c, at_target) = (
                builtin.window(engine, allocation.buffer, extent, region)
                for allocation, extent, region in zip(keep, extents, regions, strict=True)
            )
            words = [math.prod(tile), *tile[1:], at_target // unit, picks * units, units]
            words += [at_source // unit, rows * units, units, rows, first, part[1]]
            words += [at_index // 4, index.itemsize // 4, indices.dtype.kind == "i"]
            plan = builtin.packed_words([*words, 0])
            ranges = (a, b, c, (engine.queue.status, 0, status.HEADER_BYTES))
            engine.run(program, ranges, plan, builtin.folded(-(-words[0] // width)), keep)
    return result
