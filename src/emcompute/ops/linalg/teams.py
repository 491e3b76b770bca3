"""What the kernels for batches of small matrices share. A team of threads works on each matrix, in
workgroup memory. All their results lie one after the other in a flat array."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

from ...compiler.codegen import operations as op
from ...compiler.codegen.builder import KernelBuilder, coordinates
from ...compiler.codegen.maths import precision
from ...compiler.ir import Memory, Type, Value, atomic, u32
from ...core.geometry import Shape, ceildiv, power_of_two
from ...core.layout import DType, part_dtype
from ...graph import nodes
from ...graph.nodes import Node
from ...graph.primitives import Routine
from ...plans.access import Access, Arguments, Pattern
from ...plans.accessors import Accessor
from ...plans.copying import aligned
from ...plans.loaders import Loader, Storer, site_at
from ...plans.planner import Operand, Planner, Signature
from ...plans.target import Target


def room(target: Target, dtype: DType) -> int:
    """How many elements fit workgroup memory, beside two words for each thread."""
    return (target.shared_bytes - 8 * target.workgroup_width() - 16) // dtype.itemsize


class TeamKernel(Signature):
    dtype: DType
    #: The elements of workgroup memory.
    capacity: int
    checked = False


class TeamRoutine(Routine):
    """Its operand is a batch of matrices with one axis in front."""

    name: str
    #: The operations for each cell of a matrix and each of its columns.
    cost: ClassVar[int]

    def shapes(self, rows: int, columns: int) -> list[Shape]:
        """Those of its results for one matrix."""
        raise NotImplementedError

    def needs(self, rows: int, columns: int, width: int) -> tuple[int, int]:
        """The threads of a team, and its elements of workgroup memory."""
        raise NotImplementedError

    def kernel(self, width: int, dtype: DType, capacity: int) -> TeamKernel:
        raise NotImplementedError

    def uniforms(self, rows: int, columns: int) -> dict[str, int]:
        return {}

    def fits(self, target: Target, dtype: DType, rows: int, columns: int) -> bool:
        team, cells = self.needs(rows, columns, width := target.workgroup_width())
        return team <= width and cells <= room(target, dtype)

    def of(self, x: Node) -> Node:
        size = sum(map(math.prod, self.shapes(*x.shape[1:])))
        return nodes.routine(self, x, shape=(x.shape[0] * size,), dtype=x.dtype)

    def plan(self, plan: Planner, result: Operand, x: Operand) -> None:
        (count, rows, columns), width = x.shape, plan.target.workgroup_width()
        (team, cells), most = self.needs(rows, columns, width), room(plan.target, x.dtype)
        teams = min(width // team, most // cells)
        arguments = Arguments(count=count, rows=rows, columns=columns, team=team, teams=teams)
        arguments.add(tile=cells, **self.uniforms(rows, columns))
        arguments.accessor("x", Accessor.on(aligned(plan, x)), x.shape)
        arguments.accessor("out", Accessor.on(result), result.shape)
        kernel = self.kernel(width, x.dtype, min(power_of_two(teams * cells), most))
        plan.launch(kernel, ceildiv(count, teams), arguments, x.size, self.cost * columns)


class Team:
    """A thread's view of its matrix. A thread without one has loops that take no turns."""

    def __init__(self, k: KernelBuilder, signature: TeamKernel) -> None:
        self.k, self.dtype = k, signature.dtype
        self.rows, self.columns, self.size = map(k.word, ("rows", "columns", "team"))
        own, self.thread = coordinates(k.local_id[0], [self.size])
        self._number = k.workgroup() * k.word("teams") + own
        self.is_live = (own < k.word("teams")) & (self._number < k.word("count"))
        pattern = Pattern(self.dtype, Access.EACH)
        self._x, self._out = Loader(k, "x", pattern, 3, 1), Storer(k, "out", pattern, 1, 1)
        self.type: Type = self._x.codec.type
        self.real_type: Type = k.codec(part_dtype(self.dtype)).type
        self._cells: Memory = k.shared("cells", self.type, signature.capacity)
        self._origin, self._first_word = own * k.word("tile"), own * self.size
        self._sizes = k.shared("sizes", atomic(u32), signature.width)
        self._sizes[k.local_id[0]] = 0
        k.barrier()

    def __getitem__(self, at: Value) -> Value:
        return self._cells[self._origin + at]

    def __setitem__(self, at: Value, value: Value) -> None:
        self._cells[self._origin + at] = value

    @contextlib.contextmanager
    def each(self, count: Value) -> Iterator[Value]:
        with self.k.loop(self.thread, self.k.select(self.is_live, count, 0), self.size) as number:
            yield number

    @contextlib.contextmanager
    def each_cell(self, rows: Value, columns: Value) -> Iterator[list[Value]]:
        with self.each(rows * columns) as number:
            yield coordinates(number, [columns])

    def read(self, row: Value, column: Value) -> Value:
        return self._x.load(site_at([self._number, row, column], self.is_live))[0]

    def write(self, before: Sequence[Value], size: Value, at: Value, value: Value) -> None:
        """Store to a result of `size` elements a matrix. `before` has the earlier ones' sizes."""
        place = sum([each * self.k.word("count") for each in before], self._number * size + at)
        self._out.store(site_at([place], self.is_live), [value])

    def note_size(self, slot: Value | int, x: Value) -> None:
        """After a barrier, `factor(slot)` brings the largest value noted there near 1."""
        words, per_part = self.k.codec(self.dtype).encode(x), self.real_type.bits // 32
        highest = [word & 0x7FFFFFFF for word in words[per_part - 1 :: per_part]]
        size = self.k.binary("max", highest[0], highest[-1])
        self.k.atomic("max", self._sizes, self._first_word + slot, size)

    def largest(self, slot: Value | int) -> Value:
        word, codec = self._sizes[self._first_word + slot], self.k.codec(part_dtype(self.dtype))
        return codec.decode([*[self.k.const(0, u32)] * (codec.words - 1), word])

    def factor(self, slot: Value | int) -> Value:
        return precision.inverse_size(self.k, self.largest(slot))

    def octaves(self, slot: Value | int) -> Value:
        """The exponent that undoes `factor`."""
        return precision.normalised(self.k, self.largest(slot))[1]

    # Arithmetic that is the same for real and complex values

    def number(self, x: Value | float) -> Value:
        x = x if isinstance(x, Value) else self.k.const(x, self.real_type)
        return self.k.complex(x, 0.0) if self.type.kind == "c" else x

    def times(self, x: Value, factor: Value) -> Value:
        return self.k.each_part(lambda part: part * factor, x)

    def square(self, x: Value) -> Value:
        """That of the magnitude."""
        return self.k.real(x * self.k.conjugate(x))

    def root(self, x: Value) -> Value:
        return op.SQRT.code(self.k, x)

    def inverse(self, x: Value) -> Value:
        """That of a value whose square is a normal float."""
        one = self.k.const(1, self.real_type)
        if x.type.kind != "c":
            return op.DIVIDE.code(self.k, one, x)
        return self.times(self.k.conjugate(x), op.DIVIDE.code(self.k, one, self.square(x)))

    @property
    def epsilon(self) -> float:
        return 2.0**-53 if self.real_type.bits == 64 else 2.0**-24

    @property
    def negligible(self) -> float:
        """A square that counts as 0 beside 1, and is far from underflowing."""
        return 2.0**-800 if self.real_type.bits == 64 else 2.0**-90
