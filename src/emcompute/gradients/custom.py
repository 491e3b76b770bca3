"""Functions whose derivatives the user gives."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import trees
from ..arrays.array import wrap
from ..arrays.functions.creation import zeros
from ..errors import ArgumentError
from ..resident.copying import clone
from ..resident.view import View
from ..runtime.capture import living_tapes
from .containers import (
    MISSING,
    arrays_in,
    check_callable,
    check_containers,
    cotangent_like,
    filled_with,
    is_data,
    shell_of,
    with_arrays,
)
from .saving import Saved

if TYPE_CHECKING:  # The rules are imported when a gradient is first taken.
    from .tape import GradientTape


def _frozen(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x


class custom_vjp:
    """A function with a derivative of your own, such as one that runs WGSL kernels.

    Example:
        rounded = emc.custom_vjp(emc.round)
        rounded.defvjp(lambda x: (emc.round(x), None), lambda _, g: (g,))
        emc.grad(rounded)(0.3)  # 1.0
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        check_callable("custom_vjp", function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", "custom_vjp")
        self._rules: tuple[Callable[..., Any], ...] = ()

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Give the derivative.

        Args:
            forward: It takes the function's arguments, and returns `(result, residuals)`.
            backward: It takes the residuals and the result's cotangent. It returns a tuple with a
                cotangent for each argument, where None stands for zeros.
        """
        check_callable("defvjp", forward)
        check_callable("defvjp", backward)
        self._rules = forward, backward

    def __get__(self, instance: object, _owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **named: Any) -> Any:
        arrays = arrays_in((args, named))
        living = living_tapes()
        tapes = [x for x in living if any(x.place_of(each._view) for each in arrays)]
        if not tapes:
            found = self._function(*args, **named)
            if living:  # Its rule must not be skipped for a gradient in `self`.
                objects = [x for x in trees.leaves((args, named)) if not inspect.ismodule(x)]
                inside = [dict(getattr(x, "__dict__", ())) for x in objects]
                self._check_hides_nothing(living, (found, inside))
            return found
        if not self._rules:
            raise ArgumentError(f"{self._name} has no derivative yet; give one with defvjp")
        if named:
            bound = inspect.signature(self._function).bind(*args, **named)
            bound.apply_defaults()
            if bound.kwargs:
                raise ArgumentError(f"{self._name}: a custom_vjp has no keyword-only arguments")
            args = bound.args
        return self._on(tapes[0], args)

    def _check_hides_nothing(self, tapes: list["GradientTape"], values: Any) -> None:
        if any(tape.place_of(each._view) for tape in tapes for each in arrays_in(values)):
            raise ArgumentError(
                f"{self._name} uses a value that carries a gradient, but is not among its "
                "arguments; pass it as one"
            )

    def _on(self, tape: "GradientTape", args: tuple[Any, ...]) -> Any:
        """The tapes of outer gradients see both rules as ordinary code."""
        name, (forward, backward), arrays = self._name, self._rules, arrays_in(args)
        places = [tape.place_of(each._view) for each in arrays]
        own = [
            wrap(tape.unwatched(x._view)) if at else x for x, at in zip(arrays, places, strict=True)
        ]
        floats = [x._view for x in own if x.dtype.kind in "fcV"]
        guards = [Saved() for _ in floats]
        for guard, view in zip(guards, floats, strict=True):
            tape.keeper.hold(guard, view)  # A write replaces its view with a copy.
        found = forward(*with_arrays(args, own))
        if any(guard.view is not view for guard, view in zip(guards, floats, strict=True)):
            raise ArgumentError(
                f"{name} writes to an argument, which its rules cannot describe; write to a copy, "
                "and return that"
            )
        del guards, floats
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise ArgumentError(f"{name}: its forward rule must return (result, residuals)")
        self._check_hides_nothing([tape], found)
        check_containers(f"the result of {name}", found[0])
        if any(is_data(x) and np.asarray(x).dtype.kind in "fc" for x in trees.leaves(found[0])):
            raise ArgumentError(
                f"the result of {name} has floats on the host, which carry no gradient; return "
                "asarray of them"
            )
        results = [each.copy() for each in arrays_in(found[0])]
        saved = [tape.keeper.keep(each._view) for each in arrays_in(found[1])]
        shells = [*map(shell_of, (found[0], trees.mapped(_frozen, found[1]), args))]
        facts = [(x.shape, x.dtype, x.device) for x in arrays]
        are_floats = [x.dtype.kind in "fc" for x in results]
        likes = [(x.shape, x.dtype, x.device) for x in results if x.dtype.kind in "fc"]

        def pull(cotangents: list[View | None]) -> list[View | None]:
            given = (  # The rule gets copies, since it may write to them.
                wrap(clone(g)) if g else zeros(*own)
                for g, own in zip(cotangents, likes, strict=True)
            )
            wholes = [next(given) if is_float else None for is_float in are_floats]
            residuals = filled_with(shells[1], [wrap(clone(each.value())) for each in saved])
            made = backward(residuals, filled_with(shells[0], wholes))
            pairs = trees.paired(shells[2], made, f"{name}: what its backward rule returns")
            values = [x for mark, x in pairs if mark is MISSING]
            return [
                None if x is None else clone(cotangent_like(name, x, *fact))
                for x, fact, place in zip(values, facts, places, strict=True)
                if place
            ]

        outputs = [x._view for x, is_float in zip(results, are_floats, strict=True) if is_float]
        tape.append(outputs, [*filter(None, places)], pull)
        return with_arrays(found[0], results)
