"""What a node of a graph does. Each family in `ops` adds its own primitives to these."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from ..compiler.codegen.formula import Kind
from ..compiler.codegen.operations import Operation
from ..compiler.codegen.reducers import Reducer
from ..core.geometry import Shape
from ..plans.accessors import Accessor, Expression
from ..plans.copying import copy
from ..plans.faults import FaultMessage
from ..plans.plan import Number
from ..plans.planner import Operand, Planner
from ..plans.target import Target


@dataclass_transform(eq_default=False)
class Primitive:
    """A subclass is a dataclass. Its name is the primitive's, and its fields are the parameters."""

    #: How the scheduler treats it.
    kind: ClassVar[Kind]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False, repr=False)


class InMemory(Primitive):
    """A node whose elements lie in memory as `operand` says."""

    operand: Operand


class Input(InMemory):
    """One of a call's arrays, memory that its plan has filled, or a counter."""

    kind = Kind.INPUT


class Alias(InMemory):
    """A view of the memory that its one operand will get."""

    kind = Kind.VIEW


class Uniform(Primitive):
    """One of a call's numbers, the bytes of a constant, or a constant of one word."""

    value: Number | bytes | int

    @property
    def kind(self) -> Kind:  # type: ignore[override]
        return Kind.NUMBER if isinstance(self.value, Number) else Kind.CONSTANT


class Produced(Primitive):
    """The value that a kernel hands to its epilogue."""

    kind = Kind.RESULT


class Cast(Primitive):
    kind = Kind.CAST


class Apply(Primitive):
    """An element-wise operation."""

    kind = Kind.APPLY
    operation: Operation


class Check(Primitive):
    """Its first operand. Where that is not below the third, the second is reported as a fault."""

    kind = Kind.CHECK
    fault: FaultMessage


class Gather(Primitive):
    """The elements of `source` at the positions along its last axis that the operand gives."""

    kind = Kind.GATHER
    source: Operand

    @classmethod
    def along(cls, source: Operand, axis: int, count: int = 1) -> "Gather":
        """Of the rows along an axis, which is replaced by `count` of length 1."""

        def arranged(own: Shape, filler: int) -> Shape:
            return (*own[:axis], *[filler] * count, *own[axis + 1 :], own[axis])

        return cls(source.derive(arranged(source.shape, 1), arranged(source.strides, 0)))


class Shifted(Primitive):
    """The elements of its second operand, at the positions along an axis that the first gives."""

    kind = Kind.GATHER
    axis: int


class Surroundings(NamedTuple):
    """The element-wise steps that join a producer's kernel. Nodes are those of its operands."""

    #: The steps before it: some nodes as an expression over a shape.
    loader: Callable[[Sequence[Any], Shape], Expression]
    #: The memory of a node that has been stored.
    stored: Callable[[Any], Operand]
    #: The steps after it and their output, over its shape with other axes of length 1.
    epilogue: Callable[[Shape], tuple[Expression, Accessor]]


class Producer(Primitive):
    """A product, a stencil or a reduction, whose kernel takes in the steps around it."""

    def plan(self, plan: Planner, around: Surroundings, *operands: Any) -> None:
        raise NotImplementedError


class Reduction(Producer):
    """Several over the same rows can share one kernel, if a row fits a workgroup."""

    kind = Kind.REDUCE
    name: str
    reducer: Reducer
    #: Of its operands, which are the reducer's state for each element.
    shape: Shape
    axes: Shape

    @property
    def kept(self) -> Shape:
        """The result's shape with the reduced axes kept."""
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(self.shape))

    def fits_rows(self, target: Target, state_bytes: int) -> bool:
        """Whether it can share a kernel, among reductions whose states have `state_bytes`."""
        raise NotImplementedError

    def plan_rows(
        self, plan: Planner, name: str, body: Expression, outputs: list[Accessor]
    ) -> None:
        """Plan the shared kernel."""
        raise NotImplementedError


class Routine(Primitive):
    """It has kernels of its own, which get its operands and its result in memory."""

    kind = Kind.ROUTINE
    #: Whether its result is its first operand, changed in place.
    is_in_place: ClassVar[bool] = False
    #: Whether it can write to any view, and not only to new, contiguous memory.
    writes_anywhere: ClassVar[bool] = False
    #: Whether it never faults and is quickly planned, so that it can wait among other steps.
    can_wait: ClassVar[bool] = False

    #: `plan(self, plan, result, *operands)`
    plan: ClassVar[Callable[..., None]]


class Assembly(Routine):
    """Its operands become parts of its result, so the kernels that make them can write there."""

    can_wait = True

    def places(self, plan: Planner, result: Operand, *parts: Any) -> list[Operand] | None:
        """Where each operand's node goes, once the rest of the result has been planned. With None,
        `plan` gets the operands in memory."""
        raise NotImplementedError


class Copy(Routine):
    can_wait = True

    def plan(self, plan: Planner, result: Operand, source: Operand) -> None:
        copy(plan, result, source)
