"""Sets every element of a view to one value."""

import struct
from pathlib import Path

import numpy as np

from ..webgpu.commands import CLEAR
from ..wgsl.types import round_up
from .builtin import folded, program_from_file, reach, window, workgroup_width
from .copying import copy
from .transfer import Piece
from .view import View

#: A clear or an upload between two launches ends their compute pass, which costs several
#: launches. So up to this size a kernel does the filling.
SMALL_FILL = 1 << 20

_FILL = Path(__file__).with_name("fill.wgsl")
_PLAN = struct.Struct("<16s2I8x")
_WORD = np.dtype(np.uint32)


def fill(target: View, item: bytes) -> None:
    """Queue setting every element to the bytes of one item."""
    engine = target.engine
    engine.check()
    size = round_up(target.nbytes, 4)
    if not size:
        return
    if target.owns_padding:
        is_zero = not any(item)
        if (is_zero or not 16 % len(item)) and size <= min(SMALL_FILL, reach(engine)):
            _fill_small(target, size, (item * 16)[:16])
            return
        if is_zero:
            command = (CLEAR, target.allocation.buffer, target.offset, size)
            engine.command(command, (target.allocation,))
            return
        if len(item) in (1, 2):
            target, item = target.derive((size // 4,), (4,), dtype=_WORD), item * (4 // len(item))
    one = View.new(engine, (), target.dtype)
    engine.upload([Piece(one.allocation.buffer, 0, memoryview(item))])
    copy(target, one.broadcast(target.shape, "fill"))


def _fill_small(target: View, size: int, pattern: bytes) -> None:
    engine, allocation = target.engine, target.allocation
    width = workgroup_width(engine)
    program = program_from_file(engine, _FILL, {"width": width}, ("uniform", "read_write"))
    bound, start = window(engine, allocation.buffer, target.shape, target.region)
    plan = _PLAN.pack(pattern, start // 4, size // 4)
    engine.run(program, (bound,), plan, folded(-(-size // (4 * width))), (allocation,))
