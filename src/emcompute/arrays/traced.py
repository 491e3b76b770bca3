"""What a fused function gets in place of its arrays."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..errors import ArgumentError
from ..ops.graph import Node
from ..runtime.geometry import Shape
from ..runtime.view import DType, View
from .operators import Operators


class Traced(Operators):
    """An expression that has not run yet. A reduction is run by its `finish`."""

    __slots__ = ("_finish", "_node")

    def __init__(self, node: Node, finish: Callable[[], View] | None = None) -> None:
        self._node = node
        self._finish = finish

    def node(self, operation: str) -> Node:
        if self._finish is not None:
            raise ArgumentError(
                f"{operation}: a reduction must be the last step of a fused function; "
                "return it, and go on outside"
            )
        return self._node

    @property
    def shape(self) -> Shape:
        return self.node("shape").shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    @property
    def dtype(self) -> DType:
        return self.node("dtype").dtype

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            f"fuse: an array of shape {self._node.shape} has no values yet inside a fused "
            "function, so it cannot be branched on, read, indexed or rearranged; use where(), "
            "or do it outside"
        )

    __bool__ = __int__ = __float__ = __index__ = __array__ = __getitem__ = __setitem__ = _refuse
    __iter__ = item = numpy = reshape = _refuse
    T = mT = property(_refuse)

    def __repr__(self) -> str:
        return f"<array inside @fuse: {self._node.dtype} of shape {self._node.shape}>"
