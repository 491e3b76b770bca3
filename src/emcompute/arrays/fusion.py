"""Runs a Python function of array operations as few kernels, and often as one."""

import functools
import gc
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..graph.nodes import Node
from ..runtime.capture import current
from ..runtime.device import engine_of
from ..runtime.engine import Engine
from . import trees
from .array import Array, wrap
from .conversion import uploaded
from .tracing import Inputs, Trace, Tracer

P = ParamSpec("P")
R = TypeVar("R")

_PLAIN = frozenset((int, float, complex, bool, str, type(None)))


def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function's array operations as few kernels, and often as one.

    Element-wise steps, slices, transposes and reshapes join each other, a matmul before them, and
    reductions around them. What cannot join a kernel starts another.

    Args:
        function: It takes arrays and anything else, and returns an array, or a tuple, list, dict or
            dataclass of them. It is run on tracers at every call, so numbers, globals and Python
            branches are never stale. It cannot read an array, write one, or keep one.

    Example:
        centre = emc.fuse(lambda x: x - x.mean(-1, keepdims=True))
        centre(emc.asarray([[1.0, 3.0]]))  # [[-1.0, 1.0]]
    """
    if not callable(function):
        raise ArgumentError(f"fuse takes a function, not {type(function).__name__}")
    return _Fused(function)


class _Returned:
    """What stands for a tracer that the function has returned, once the tracers are gone."""

    __slots__ = ("inputs", "node")

    def __init__(self, inputs: Inputs, node: Node) -> None:
        self.inputs, self.node = inputs, node


class _TracedCall:
    """One run of a function on tracers."""

    __slots__ = ("copies", "owners", "results", "traces")

    def __init__(self) -> None:
        self.traces: dict[Engine, Trace] = {}
        #: The containers that were copied to put tracers in, each with what it held.
        self.copies: list[tuple[Any, list[Any]]] = []
        #: The attributes of other arguments, such as `self`, and what they were.
        self.owners: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self.results: dict[int, _Returned] = {}

    def traced(self, value: Any, home: Callable[[], Engine]) -> Any:
        if isinstance(value, np.ndarray):
            view = uploaded(home(), value)
        elif isinstance(value, Array):
            view = value._view
        else:
            if type(attributes := getattr(value, "__dict__", None)) is dict and not callable(value):
                self.owners.append((attributes, attributes.copy()))
            return value
        engine = view.allocation.engine
        return (self.traces.get(engine) or self._begin(engine)).add(view)

    def _begin(self, engine: Engine) -> Trace:
        trace = self.traces[engine] = Trace(Inputs(engine))
        return trace

    def run(
        self, function: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        """What the function returns, with a _Result for each of this call's tracers."""
        traced = []
        for value in args:
            if type(value) is Array:
                engine = value._view.allocation.engine
                traced.append((self.traces.get(engine) or self._begin(engine)).add(value._view))
            else:
                traced.append(value if type(value) in _PLAIN else self._tree(value, args, named))
        if named:
            named = {key: self._tree(value, args, named) for key, value in named.items()}
        result = function(*traced, **named)
        for container, items in self.copies:
            if not trees.holds(container, items):
                raise _state_error(f"changed a {type(container).__name__} that it was given")
        return (
            self._result(result) if type(result) is Tracer else trees.mapped(self._result, result)
        )

    def _tree(self, value: Any, *arguments: Any) -> Any:
        def home() -> Engine:
            arrays = [each for each in trees.leaves(arguments) if isinstance(each, Array)]
            return arrays[0]._view.engine if arrays else engine_of(None)

        return trees.mapped(lambda leaf: self.traced(leaf, home), value, self.copies)

    def _result(self, value: Any) -> Any:
        if type(value) is not Tracer or value._trace not in self.traces.values():
            return value
        return self.results.setdefault(id(value), _Returned(value._trace.inputs, value._node))

    def end(self) -> list["weakref.ref[Trace]"]:
        """Let go of the tracers. The references die unless the function has kept one."""
        references = []
        for trace in self.traces.values():
            trace.nodes = {}
            references.append(weakref.ref(trace))
        self.traces, self.copies = {}, []
        return references

    def put_back(self) -> None:
        """Undo the storing of tracers in the arguments' attributes."""
        for attributes, before in self.owners:
            for name in [n for n, value in attributes.items() if isinstance(value, Tracer)]:
                if name in before:
                    attributes[name] = before[name]
                else:
                    del attributes[name]


def _state_error(deed: str) -> ArgumentError:
    return ArgumentError(
        f"fuse: the function has {deed}. Its arrays have no values until it returns, so return the "
        "new state, and store it outside"
    )


def _is_kept(trace: "weakref.ref[Trace]") -> bool:
    """Whether a tracer is held by more than a cycle of garbage, as a recursive closure leaves."""
    for generation in range(3):
        if trace() is not None:
            gc.collect(generation)
    return trace() is not None


class _Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, *args: Any, **named: Any) -> Any:
        outer = current.fusing
        if outer is not None and any(type(v) is Tracer for v in trees.leaves((args, named))):
            return self.__wrapped__(*args, **named)  # Part of a larger fused function.
        call = _TracedCall()
        try:
            current.fusing = _RUNNING
            result = call.run(self.__wrapped__, args, named)
        except BaseException:
            call.put_back()
            raise
        finally:
            current.fusing = outer
            traces = call.end()
        for trace in traces:
            if trace() is not None and _is_kept(trace):
                call.put_back()
                raise _state_error("stored an array outside itself")
        if type(result) is _Returned:
            return wrap(result.inputs.run((result.node,))[0])
        return _finished(result, list(call.results.values()))

    def __get__(self, instance: object, _owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        holder: Any = sys.modules.get(self.__module__)
        found = functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), holder)
        if found is self:
            if self.__module__ != "__main__":
                return name
            # A decorator took the function's name. Pickle finds it by this one, while cloudpickle
            # sends a script's functions whole, since a worker cannot import them.
            self.__wrapped__.__qualname__ = f"{name}.__wrapped__"
        return fused_v1, (self.__wrapped__,)


def fused_v1(function: Callable[..., Any]) -> Callable[..., Any]:
    return fuse(function)


fused_v1.__module__ = "emcompute._pickles"  # A format of pickles, which needs no device.
_RUNNING = _TracedCall.run.__code__


def _finished(tree: Any, results: list[_Returned]) -> Any:
    arrays: dict[int, Array] = {}
    for inputs in dict.fromkeys([result.inputs for result in results]):
        own = [result for result in results if result.inputs is inputs]
        views = inputs.run([result.node for result in own])
        arrays |= {id(result): wrap(view) for result, view in zip(own, views, strict=True)}
    return trees.mapped(lambda leaf: arrays.get(id(leaf), leaf), tree)
