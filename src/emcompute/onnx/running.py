"""Runs a graph's nodes in turn. Each is a few calls, which are then fused like any others."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays.array import Array, wrap
from ..arrays.conversion import NUMPY_SCALARS
from ..core.caches import Cache
from ..errors import ArgumentError, EMComputeError
from ..random import Generator
from ..resident import host
from ..runtime.device import Device, engine_of
from .graphs import OnnxGraph, OnnxNode
from .operators import OPERATORS
from .operators.table import InputRole, OnnxOperator
from .values import stays_on_host, widened

_CACHED_UPLOADS = 4096
#: The roles of the inputs that may be on the host or on the device.
_MOVABLE = InputRole.EITHER, InputRole.BROADCAST


class Runner:
    """What the runs of one model share."""

    def __init__(self, device: Device) -> None:
        self.device = device
        #: Counts the waits for a value or a shape. A run that has one cannot be replayed.
        self.waits = 0
        self._uploads: Cache[Any, Array] = Cache(_CACHED_UPLOADS)
        self._generators: dict[OnnxNode | None, Generator] = {}

    def generator(self, node: OnnxNode, seed: float | None) -> Generator:
        """The nodes without a seed share one."""
        key = None if seed is None else node
        if key not in self._generators:
            bits = None if seed is None else int(np.float32(seed).view(np.uint32))
            self._generators[key] = Generator(bits, device=self.device)
        return self._generators[key]

    def on_device(self, value: Any) -> Any:
        """A small value is uploaded once, however often the host works it out."""
        if type(value) is not np.ndarray:
            return value
        key = (value.dtype, value.shape, value.tobytes()) if stays_on_host(value) else None
        if (found := self._uploads.get(key)) is None:
            found = wrap(host.frozen(engine_of(self.device), np.require(value, requirements="C")))
        return found if key is None or key in self._uploads else self._uploads.keep(key, found)

    def on_host(self, value: Any) -> Any:
        self.waits += type(value) is Array
        return np.asarray(value)

    def graph(self, graph: OnnxGraph, outer: Mapping[str, Any], *inputs: Any) -> list[Any]:
        values = {name: outer[name] for name in graph.free} | graph.constants
        values |= dict.fromkeys(graph.inputs) | dict(zip(graph.inputs, inputs, strict=False))
        for node in graph.nodes:
            values.update(zip(node.outputs, self.node(node, values), strict=False))
            for name in ("", *node.ends):
                values.pop(name, None)
        return [values[name] if name else None for name in graph.outputs]

    def node(self, node: OnnxNode, values: Mapping[str, Any]) -> Sequence[Any]:
        inputs = [values[name] if name else None for name in node.inputs]
        operator, found = OPERATORS.get(node.op), None
        try:
            if operator and not (node.expand and operator.objection(node)):
                found = self._operate(operator, node, inputs, values)
            if found is None:
                found = self.graph(self._body(node, inputs), {}, *inputs)
            if len(found) < len(node.outputs):
                raise ArgumentError(f"it has {len(found)} outputs, not {len(node.outputs)}")
        except EMComputeError as error:
            error.args = (f"{_title(node)}: {error}",)
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            shapes = ", ".join(str(getattr(each, "shape", each)) for each in inputs)
            raise ArgumentError(f"{_title(node)} of shapes {shapes}: {error}") from error
        return found

    def _body(self, node: OnnxNode, inputs: Sequence[Any]) -> OnnxGraph:
        key = tuple([(getattr(x, "dtype", None), getattr(x, "shape", None)) for x in inputs])
        return node.bodies.get(key) or node.bodies.keep(key, node.expand(inputs))

    def _operate(
        self, operator: OnnxOperator, node: OnnxNode, inputs: list[Any], values: Mapping[str, Any]
    ) -> list[Any] | None:
        options = {
            name: functools.partial(self.graph, x, values) if type(x) is OnnxGraph else x
            for name, x in node.attributes.items()
        }
        options |= {name: {"node": node, "run": self}[name] for name in operator.extras}
        arguments = self._placed(operator, inputs)
        if operator.widens:
            arguments = [*map(widened, arguments)]
        found = operator.function(*arguments, **options)
        if found is NotImplemented:
            return None
        results = [*found] if isinstance(found, tuple) else [found]
        results = [np.asarray(x) if isinstance(x, np.generic) else x for x in results]
        if operator.keeps_dtype and results[0].dtype != inputs[0].dtype:
            results[0] = results[0].astype(inputs[0].dtype)
        return results

    def _placed(self, operator: OnnxOperator, inputs: list[Any]) -> list[Any]:
        """Each input as its parameter asks."""
        pairs = [*zip(operator.roles(len(inputs)), inputs, strict=True)]
        movable = [x for role, x in pairs if role in _MOVABLE and x is not None]
        large = [x for x in movable if not stays_on_host(x)]
        stays = not large and all(role is not InputRole.TENSOR for role, _ in pairs)
        rank = max([x.ndim for x in large], default=-1)
        found = []
        for role, x in pairs:
            if x is None or role is InputRole.ANY or (stays and role in _MOVABLE):
                found.append(x)
            elif role is InputRole.BROADCAST and _is_number(x) and x.ndim <= rank:
                found.append(x.flat[0])  # It becomes a uniform, and takes no binding.
            elif role in _MOVABLE or role is InputRole.TENSOR:
                found.append(self.on_device(x))
            elif role is InputRole.INTS:
                found.append(self.on_host(x).reshape(-1).tolist())
            else:
                found.append(self.on_host(x) if role is InputRole.HOST else self.on_host(x).item())
        return found


def _is_number(value: Any) -> bool:
    return type(value) is np.ndarray and value.size == 1 and value.dtype.type in NUMPY_SCALARS


def _title(node: OnnxNode) -> str:
    return f"{node.op} {node.name or node.outputs[0]!r}"
