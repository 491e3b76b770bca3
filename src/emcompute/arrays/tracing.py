"""What a fused function gets in place of its arrays, and what it leaves behind: a graph.

The function runs on every call, so a step has to be cheap. Nodes are kept in the device's cache by
their call and operands, so a step that has been taken before is one look-up, and so is its plan.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..core.geometry import Shape
from ..core.layout import DType, dense_layout
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.functions import Call, Function, called
from ..graph.nodes import Given, Node
from ..ops.elementwise.copies import COPY
from ..plans.planner import Operand
from ..resident.planning import check_out, launch
from ..resident.view import Scalar, View, different_devices
from ..runtime.device import Device, device_of
from ..runtime.engine import Engine
from ..runtime.executor import remember
from . import subscripts
from .calls import ASTYPE, INDEX, RESHAPE, is_fortran
from .dispatch import NUMPY_SCALARS, Deferred, number_kind, on_device
from .interop import other_arrays
from .operators import Operators

_new = object.__new__


class Inputs:
    """The arrays and numbers that one call of a fused function has used on one device."""

    __slots__ = ("engine", "numbers", "views")

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.views: list[View] = []
        self.numbers: list[Any] = []

    def run(self, roots: Sequence[Node]) -> list[View]:
        return launch(self.engine, [(len(self.views), *roots)], self.views, self.numbers, None)


class Trace:
    """Only tracers hold it, so if it outlives its call then one of them has been kept."""

    __slots__ = ("__weakref__", "_closed_over", "inputs", "nodes")

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        #: The device's cache, until the call ends.
        self.nodes = inputs.engine.plans
        self._closed_over: dict[View, Node] = {}

    def add(self, view: View) -> "Tracer":
        """A tracer for one more array."""
        inputs = self.inputs
        key = (Trace, len(inputs.views), view.layout)
        node = self.nodes.get(key)
        if node is None:
            operand = Operand.given(*key[1:])
            node = remember(inputs.engine, key, nodes.leaf(inputs.engine.target, operand))
        inputs.views.append(view)
        tracer: Tracer = _new(Tracer)
        tracer._trace, tracer._node, tracer._is_own = self, node, False
        tracer._is_value = isinstance(view, Scalar)
        return tracer

    def adopt(self, operation: str, value: Any, others: Sequence[Any] = ()) -> Any:
        """A tracer of this trace, or a number."""
        engine = self.inputs.engine
        if isinstance(value, Tracer):
            if value._trace is self:
                return value
            value._trace.check_open()  # That of a function further out, which has to stop here.
            found = value._trace.inputs.run([value._node])[0]
        elif not isinstance(found := on_device(engine, operation, value, others), View):
            return found
        if found.engine is not engine:
            raise different_devices(operation)
        if found not in self._closed_over:
            self._closed_over[found] = self.add(found)._node
        return Tracer(self, self._closed_over[found], is_own=False)

    def check_open(self) -> None:
        if self.nodes is not self.inputs.engine.plans:
            raise ArgumentError(
                "fuse: this array was kept from a fused function, outside which it has no values; "
                "return it from the function"
            )


def _index(token: Any, x: Node) -> Node:
    """A token is a key with tuples for its slices, which Python 3.11 cannot hash."""
    if isinstance(token, tuple):
        token = tuple(slice(*part) if type(part) is tuple else part for part in token)
    return INDEX.expand([token], [x])  # type: ignore[no-any-return]


_INDEX = Function(INDEX.name, _index)


class Tracer(Deferred, Operators):
    """An array that has not been worked out yet."""

    __slots__ = ("_is_own", "_is_value", "_node", "_trace")

    def __init__(self, trace: Trace, node: Node, is_own: bool = True) -> None:
        self._trace, self._node = trace, node
        #: Whether nothing else shows its elements, so that `+=` may simply replace its node.
        self._is_own = is_own
        #: Whether it is a scalar if it has no axes, so that `+=` gives another.
        self._is_value = is_own

    def _dispatch(self, call: Call, values: Sequence[Any], out: Any = None) -> Any:
        trace = self._trace
        key: list[object] = [call]
        for value in values:
            if type(value) is Tracer and value._trace is trace:
                key.append(value._node)
            elif (kind := number_kind(value)) is not None:
                numbers = trace.inputs.numbers
                key += kind, len(numbers)
                numbers.append(value.item() if type(value) in NUMPY_SCALARS else value)
            else:
                trace.check_open()
                if isinstance(call[0].on_host, np.ufunc) and other_arrays.are_among(values):
                    return other_arrays.hand_over(call[0].on_host, values, out)
                return self._dispatch(
                    call, [trace.adopt(call[0].name, v, values) for v in values], out
                )
        node = trace.nodes.get(tuple(key))
        if node is None:
            node = self._build(tuple(key), values)
        if out is not None:
            return _assign(call[0], node, out, trace)
        if type(node) is tuple:
            return tuple([Tracer(trace, each) for each in node])
        tracer: Tracer = _new(Tracer)
        tracer._trace, tracer._node = trace, node
        tracer._is_own = tracer._is_value = True
        return tracer

    def _update(self, call: Call, other: Any) -> Any:
        return self._dispatch(
            call, (self, other), None if self._is_value and not self.shape else self
        )

    def _like(self, source: "Tracer") -> "Tracer":
        self._is_value = getattr(source, "_is_value", False)
        return self

    def _selected(self) -> "Tracer":
        self._is_own = False
        return self

    def _is_dense(self) -> bool:
        """One that is not its own cannot be written, so nobody could tell a copy from it."""
        return True

    def _build(self, key: tuple[Any, ...], values: Sequence[Any]) -> Any:
        self._trace.check_open()
        inputs, function = self._trace.inputs, key[0][0]
        first = len(inputs.numbers) - sum([type(value) is not Tracer for value in values])
        positions = iter(range(first, len(inputs.numbers)))
        operands = [v._node if type(v) is Tracer else Given(next(positions), v) for v in values]
        if not any(isinstance(operand, Node) for operand in operands):
            operands[0] = nodes.strong(inputs.engine.target, function.name, operands[0])
        results = called(inputs.engine.target, key[0], operands)
        return remember(inputs.engine, key, results[0] if len(results) == 1 else tuple(results))

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> Device:
        return device_of(self._trace.inputs.engine)

    def _viewed(self, *call: Any) -> "Tracer":
        view: Tracer = self._dispatch(call, (self,))
        view._is_own = view._is_value = self._is_own = False
        return view

    def __getitem__(self, key: Any) -> "Tracer":
        if isinstance(key, str):
            return self._viewed(_INDEX, key)
        token: list[Any] = []
        is_plain = True
        for item in key if isinstance(key, tuple) else (key,):
            if type(item) is slice:
                token.append(parts := (item.start, item.stop, item.step))
                is_plain &= _BOUNDS.issuperset(map(type, parts))
            else:
                token.append(item)
                is_plain &= type(item) in _ITEMS
        if not is_plain and subscripts.is_advanced(key):
            return subscripts.read(self, key)  # type: ignore[no-any-return]
        if not is_plain:  # What is no index at all is refused here, as it would be by an array.
            Operand(None, 0, dense_layout(self.shape, self.dtype)).index(key)
            token = [tuple(map(_whole, p)) if type(p) is tuple else _whole(p) for p in token]
        was_own, view = self._is_own, self._viewed(_INDEX, tuple(token))
        if not view.shape and ... not in token:  # One element is a value, and no view.
            self._is_own, view._is_value = was_own, True
        return view

    def _reshaped(self, wanted: Shape, copy: bool | None) -> "Tracer":
        if copy:
            return self._dispatch((RESHAPE, wanted, True), (self,))  # type: ignore[no-any-return]
        return self._viewed(RESHAPE, wanted, copy is None)

    def copy(self, order: str = "C") -> "Tracer":
        is_fortran(order, "copy")  # The order of memory is not settled until it is stored.
        copy: Tracer = self._dispatch((COPY,), (self,))
        copy._is_value = False
        return copy

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._trace.check_open()
        raise ArgumentError(
            f"fuse: an array of shape {self.shape} has no values yet inside a fused function, so "
            "it cannot be branched on, read, assigned to or given to NumPy; use emcompute.where(), "
            "or do it outside"
        )

    __bool__ = __int__ = __float__ = __complex__ = __index__ = __array__ = __setitem__ = _refuse
    item = tolist = numpy = write = fill = sort = _refuse

    def __repr__(self) -> str:
        return f"<array inside @fuse: {self.dtype} of shape {self.shape}>"


_BOUNDS = frozenset((int, type(None)))
_ITEMS = _BOUNDS | {type(...)}


def _whole(item: Any) -> Any:
    return item if item is None or item is ... else operator.index(item)


def _assign(function: Function, node: Node, out: Any, trace: Trace) -> Tracer:
    if not (isinstance(out, Tracer) and out._is_own and out._trace is trace):
        raise ArgumentError(
            f"{function.name}: a fused function cannot write to its arrays, or to one that it has "
            "taken a view of; return the result"
        )
    if (node.shape, node.dtype) != (out.shape, out.dtype):
        check_out(function, node, out._node)
        node = out._dispatch((ASTYPE, out.dtype), (Tracer(trace, node),))._node
    out._node = node
    return out
