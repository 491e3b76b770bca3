"""Plans one launch of Gaussian elimination, for batches of matrices that fit a workgroup."""

import math
from typing import NamedTuple

from ...core.geometry import ceildiv, power_of_two
from ...core.layout import DType
from ...errors import LimitError
from ...graph.nodes import Node
from ...graph.schedule import as_expression
from ...plans.batched import BatchInput, batches
from ...plans.planner import Operand, Planner
from ...plans.target import Target
from ..reduce.passes import BUSY_THREADS
from .elimination_kernel import RUN, Elimination, Goal

#: The columns beside a matrix that one tile takes. Each further tile factors the matrix again.
_CHUNK = 32
#: The most columns of its row that a thread takes, if there are enough threads.
_THREAD_COLUMNS = 40


def largest_order(target: Target, dtype: DType) -> int:
    """The largest order of a matrix of which two fit a workgroup, side by side."""
    order = min(64, target.workgroup_width() // 2)
    while 2 * order * _pitch(order) * dtype.itemsize > _room(target):
        order //= 2
    if order < 2:
        raise LimitError("linalg: the device's workgroups are too small to factor a matrix")
    return order


def _pitch(columns: int) -> int:
    """The elements from one row to the next. An odd pitch spreads a column over the banks."""
    return (columns + RUN - 1) | 1


def _room(target: Target) -> int:
    """The bytes of workgroup memory that the pivots' keys leave free."""
    return target.shared_bytes - 4 * target.workgroup_width()


class Eliminator(NamedTuple):
    plan: Planner
    name: str
    #: Whether each pivot is the largest in its column, or the rows are in order already.
    pivots: bool

    def run(self, goal: Goal, result: Operand, matrix: Node, beside: Node | None = None) -> None:
        """The matrices broadcast to the result's batch. Its last two axes are as `Goal` says."""
        order, length = matrix.shape[-1], 0 if beside is None else beside.shape[-1]
        chunk = min(length, _CHUNK, largest_order(self.plan.target, matrix.dtype))
        plan, rows, columns, inputs = self.plan, order, order + chunk, {}
        for name, node in (("matrix", matrix), ("beside", beside)):
            if node is not None:
                shape = (*result.shape[:-2], *node.shape[-2:])
                inputs[name] = as_expression(plan, [node], shape, result, spare=3), shape

        width, room = plan.target.workgroup_width(), _room(plan.target) // matrix.dtype.itemsize
        pitch, slots = _pitch(columns), power_of_two(rows)
        chunks = ceildiv(length, chunk) if length else 1
        # Each thread of a row works its factor out, so a row has several only to fill the GPU.
        wanted = ceildiv(BUSY_THREADS, math.prod(result.shape[:-2]) * chunks * slots)
        groups = min(max(wanted, ceildiv(columns, _THREAD_COLUMNS)), ceildiv(columns, RUN))
        team = min(slots * power_of_two(groups), width)
        while width // team * rows * pitch > room:
            team *= 2
        uniforms = {"order": order, "length": length, "chunk": chunk, "chunks": chunks}
        uniforms |= {"team": team, "slots": slots, "pitch": pitch, "tile": rows * pitch}
        for batch in batches(plan.target, result, 2, inputs):
            signature = Elimination(
                self.name,
                width,
                goal,
                BatchInput.of(inputs["matrix"][0]),
                None if beside is None else BatchInput.of(inputs["beside"][0]),
                result.dtype,
                len(batch.shape),
                min(max(power_of_two(width // team * rows * pitch), 12 * width), room),
            )
            count, arguments = math.prod(batch.shape) * chunks, batch.arguments
            arguments.add(**uniforms, count=count, pivots=self.pivots)
            for name in ("matrix", "beside", "out"):
                down, across = batch.strides.get(name, (0, 0))[-2:]
                arguments.uniforms[f"{name}_is_turned"] = abs(down) < abs(across)
            workgroups, cells = ceildiv(count, width // team), count * rows * columns
            plan.launch(signature, workgroups, arguments, cells, 16 * order)
