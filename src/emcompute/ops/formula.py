"""An expression as a list of steps that names no data, and so can be a kernel's signature."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import LimitError
from ..ir import Value, u32
from ..runtime.engine import Engine
from ..runtime.queue import LARGEST_CONSTANT
from ..runtime.view import DType, View
from .elements import Elements
from .graph import Node
from .table import OPERATIONS

#: Half of a launch's uniform is for the scalars; the rest is for shapes and strides.
MOST_SCALAR_BYTES = LARGEST_CONSTANT // 2


class Step(NamedTuple):
    name: str
    dtype: DType
    #: The positions of earlier steps; for an input, its position among the inputs.
    operands: tuple[int, ...]


class Formula(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @property
    def title(self) -> str:
        """A name for profiles."""
        names = [step.name for step in self.steps if step.name in OPERATIONS]
        shown = "+".join(list(dict.fromkeys(names))[:4])
        return shown or "astype"

    @property
    def inputs(self) -> list[DType]:
        return [step.dtype for step in self.steps if step.name == "input"]

    @property
    def results(self) -> list[DType]:
        return [self.steps[index].dtype for index in self.outputs]

    def check_laps(self, engine: Engine, elements_per_thread: int) -> None:
        """Old llvmpipe cuts a thread's loops short after 65,535 iterations in all."""
        laps = sum(OPERATIONS[step.name].laps for step in self.steps if step.name in OPERATIONS)
        if engine.info.device_type == "software" and laps * elements_per_thread > 60_000:
            raise LimitError(
                "fuse: this function has more powers and remainders than one kernel can hold on "
                "a software adapter; split it in two"
            )


def in_order(roots: Sequence[Node]) -> list[Node]:
    """Every node once, after its operands. It uses no recursion, since chains can be long."""
    done: dict[Node, None] = {}
    stack = list(reversed(roots))
    while stack:
        waiting = [operand for operand in stack[-1].operands if operand not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def flatten(roots: Sequence[Node]) -> tuple[Formula, list[View], bytes]:
    """The formula of some nodes, its inputs, and the bytes of its scalars."""
    steps: list[Step] = []
    places: dict[object, int] = {}
    views: list[View] = []
    scalars = b""
    for node in in_order(roots):
        operands = tuple([places[operand] for operand in node.operands])
        if node.name == "input":
            if node.value.key in places:
                places[node] = places[node.value.key]
                continue
            places[node.value.key], operands = len(steps), (len(views),)
            views.append(node.value)
        elif node.name == "scalar":
            scalars += node.value
        places[node] = len(steps)
        steps.append(Step(node.name, node.dtype, operands))
    return Formula(tuple(steps), tuple([places[root] for root in roots])), views, scalars


class Evaluator:
    """Emits a formula. Making one declares the scalars as the kernel's next uniforms."""

    def __init__(self, elements: Elements, formula: Formula) -> None:
        self._elements = elements
        self._formula = formula
        self._scalars: dict[int, Value] = {}
        uniform = elements.k.uniform
        for index, (name, dtype, _) in enumerate(formula.steps):
            if name == "scalar":
                low = uniform(f"scalar{index}", u32)
                if dtype.itemsize == 8:
                    high = uniform(f"scalar{index}_high", u32)
                    self._scalars[index] = elements.from_words(low, high, dtype)
                else:
                    self._scalars[index] = elements.from_word(low, dtype)

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        """The outputs for one element of each input."""
        elements, steps = self._elements, self._formula.steps
        values: list[Value] = []
        for index, (name, dtype, operands) in enumerate(steps):
            if name == "input":
                value = inputs[operands[0]]
            elif name == "scalar":
                value = self._scalars[index]
            elif name == "cast":
                value = elements.cast(values[operands[0]], steps[operands[0]].dtype, dtype)
            else:
                value = OPERATIONS[name].code(elements.k, *[values[i] for i in operands])
                value = elements.narrowed(value, dtype)
            values.append(value)
        return [values[index] for index in self._formula.outputs]
