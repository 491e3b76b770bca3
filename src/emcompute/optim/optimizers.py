"""Each optimiser's options, and its formula for one element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..arrays.calls import real
from ..arrays.ufuncs.declaring import CALLS
from ..compiler.codegen import operations as op
from ..errors import ArgumentError
from ..graph.nodes import Node, apply, where
from .stepping import Optimizer


def _option(owner: object, name: str, value: Any, below: float = math.inf) -> float:
    what = f"{type(owner).__name__}: {name}"
    if not 0 <= (found := real(value, what)) < below:
        raise ArgumentError(f"{what} is {value}; give a number from 0 up to {below}")
    return found


@dataclass(frozen=True)
class _Descent:
    momentum: float
    dampening: float
    weight_decay: float
    nesterov: bool
    maximize: bool

    def __call__(self, count: Node, rate: Node, x: Node, g: Node, *state: Node) -> Sequence[Node]:
        g = g * -1 if self.maximize else g
        g = g + x * self.weight_decay if self.weight_decay else g
        if not state:
            return [x - rate * g]
        speed = where(count > 1, state[0] * self.momentum + g * (1 - self.dampening), g)
        return x - rate * (g + speed * self.momentum if self.nesterov else speed), speed


class SGD(Optimizer):
    """Gradient descent, perhaps with momentum.

    Example:
        x = emc.asarray([1.0, 2.0])
        emc.optim.SGD(x, lr=0.5).step(emc.ones(2))
        x  # [0.5, 1.5]
    """

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        momentum = _option(self, "momentum", momentum)
        dampening = _option(self, "dampening", dampening)
        decay = _option(self, "weight_decay", weight_decay)
        rule = _Descent(momentum, dampening, decay, bool(nesterov), bool(maximize))
        if nesterov and (dampening or not momentum):
            raise ArgumentError("SGD: nesterov needs a momentum, and no dampening")
        super().__init__(params, lr, rule, int(momentum > 0))


@dataclass(frozen=True)
class _Moments:
    first: float
    second: float
    eps: float
    weight_decay: float
    maximize: bool
    is_decoupled: bool

    def __call__(
        self, count: Node, rate: Node, x: Node, g: Node, mean: Node, squares: Node, *most: Node
    ) -> Sequence[Node]:
        g = g * -1 if self.maximize else g
        if self.weight_decay and self.is_decoupled:
            x = x * (1 - rate * self.weight_decay)
        elif self.weight_decay:
            g = g + x * self.weight_decay
        mean = mean + (g - mean) * (1 - self.first)
        squares = squares * self.second + g * g * (1 - self.second)
        state = [mean, squares, *[apply(op.MAXIMUM, each, squares) for each in most]]
        size = apply(op.SQRT, state[-1]) / apply(op.SQRT, _share(self.second, count)) + self.eps
        return x - rate / _share(self.first, count) * (mean / size), *state


def _share(beta: float, count: Node) -> Node:
    """`1 - beta**count`, which would lose most of a float32's digits if it were computed so."""
    found: Node = CALLS["expm1", 1][0].build(count * (math.log(beta) if beta else -math.inf))
    return found * -1


class Adam(Optimizer):
    """Adam, whose `weight_decay` is added to the gradient.

    Example:
        x = emc.asarray([1.0, 2.0])
        emc.optim.Adam(x, lr=0.5).step(emc.asarray([9.0, -3.0]))
        x  # [0.5, 2.5]
    """

    _is_decoupled = False

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(f"{type(self).__name__}: betas is {betas!r}; give two numbers")
        first, second = (_option(self, "a beta", each, 1) for each in betas)
        eps, decay = _option(self, "eps", eps), _option(self, "weight_decay", weight_decay)
        rule = _Moments(first, second, eps, decay, bool(maximize), self._is_decoupled)
        super().__init__(params, lr, rule, 3 if amsgrad else 2)


class AdamW(Adam):
    """Adam, whose `weight_decay` shrinks the parameters directly.

    Example:
        x = emc.asarray([1.0, 2.0])
        emc.optim.AdamW(x, lr=0.5, weight_decay=1).step(emc.zeros(2))
        x  # [0.5, 1.0]
    """

    _is_decoupled = True

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
