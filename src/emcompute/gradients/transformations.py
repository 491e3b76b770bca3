"""`grad` and its kin. They have JAX's meanings, but run the function as it is written."""

import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import trees
from ..arrays.array import Array, dispatch, wrap
from ..arrays.conversion import is_number
from ..arrays.functions.creation import asarray, ones, zeros
from ..core.geometry import integers
from ..errors import ArgumentError
from ..ops.elementwise.copies import STOP
from ..resident.copying import clone
from ..resident.view import View
from ..runtime.capture import living_tapes
from .saving import Checkpoint, Saved

if TYPE_CHECKING:  # The rules are imported when a gradient is first taken.
    from .cotangents import TapePlace
    from .tape import GradientTape

__all__ = ["checkpoint", "custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"]


def _check_callable(name: str, function: Any) -> None:
    if not callable(function):
        raise ArgumentError(f"{name} takes a function, not {type(function).__name__}")


def _is_data(x: Any) -> bool:
    return isinstance(x, np.ndarray) or is_number(x)


def _check_containers(what: str, tree: Any) -> None:
    """An array in any other place would silently keep or lose its gradient."""
    inner = trees.items(tree)
    if inner is None and not (_is_data(tree) or isinstance(tree, Array | str | None)):
        raise ArgumentError(
            f"{what} holds {type(tree).__name__}; keep arrays in tuples, lists, dicts and "
            "dataclasses"
        )
    fields = getattr(tree, "__dataclass_fields__", ())
    for name, value in getattr(tree, "__dict__", {}).items() if fields else ():
        if name not in fields and _arrays(value):
            raise ArgumentError(
                f"{what} holds arrays in '{name}', which is no field of {type(tree).__name__}; "
                "make it one, or a property"
            )
    for each in inner or ():
        _check_containers(what, each)


def _arrays(tree: Any) -> list[Array]:
    return [leaf for leaf in trees.leaves(tree) if isinstance(leaf, Array)]


#: It stands for an array in a shell, which is a tree that keeps no memory alive.
_MISSING = object()


def _shell(tree: Any) -> Any:
    return trees.mapped(lambda x: _MISSING if isinstance(x, Array) else x, tree)


def _fill(shell: Any, values: Sequence[Any]) -> Any:
    others = iter(values)
    return trees.mapped(lambda x: next(others) if x is _MISSING else x, shell)


def _with_arrays(tree: Any, arrays: Sequence[Any]) -> Any:
    return _fill(_shell(tree), arrays)


class Differentiation:
    """One forward pass and its backward passes.

    The function gets copies of its arguments. It may then write to them, and the same array counts
    as a constant where it is used by another name.
    """

    def __init__(self, name: str, primals: Sequence[Any], numbers: Sequence[int]) -> None:
        from .tape import GradientTape

        self._name, self.count = name, len(primals)
        for number, tree in zip(numbers, primals, strict=True):
            _check_containers(f"{name}: argument {number}", tree)
        device = next((each.device for each in _arrays(primals)), None)
        self.arguments = [
            trees.mapped(functools.partial(self._copied, number, device), tree)
            for number, tree in zip(numbers, primals, strict=True)
        ]
        self._tape = GradientTape()
        self._wanted = [self._tape.watch(each._view) for each in _arrays(self.arguments)]
        self._devices = [each.device for each in _arrays(self.arguments)]
        # The gradients' containers, without the memory of the arguments.
        self._containers = _shell(self.arguments)
        self._results: list[tuple[TapePlace | None, Any, Any, Any]] = []

    def _copied(self, number: int, device: Any, leaf: Any) -> Array | None:
        if leaf is None:
            return None
        is_array = _is_data(leaf)
        array = (
            leaf if isinstance(leaf, Array) else asarray(leaf, None, device) if is_array else None
        )
        if array is None or array.dtype.kind not in "fc":
            kind = type(leaf).__name__ if array is None else array.dtype
            raise ArgumentError(
                f"{self._name}: argument {number} holds {kind}, and only floats have gradients; "
                "cast it, or leave it out of argnums"
            )
        return array.copy() if array is leaf else array

    def run(self, function: Callable[..., Any], has_aux: bool) -> tuple[Any, Any]:
        """Gives the result, and what the function returned beside it."""
        try:
            found = function(*self.take_arguments())
            if has_aux and not (isinstance(found, tuple | list) and len(found) == 2):
                raise ArgumentError(f"{self._name}: with has_aux, return a pair (result, aux)")
            result, aux = found if has_aux else (found, None)
            return self.finish(result), aux
        except BaseException:
            self.discard()
            raise

    @property
    def is_open(self) -> bool:
        return self._tape.is_open

    def take_arguments(self) -> list[Any]:
        """It keeps no hold on them."""
        arguments, self.arguments = self.arguments, []
        return arguments

    def finish(self, result: Any) -> Any:
        """End the forward pass. Numbers and host data in its result become arrays."""
        _check_containers(f"{self._name}: the result", result)
        device = next(iter(self._devices), None)
        result = trees.mapped(lambda x: asarray(x, None, device) if _is_data(x) else x, result)
        for x in _arrays(result):
            self._results.append((self._tape.place_of(x._view), x.shape, x.dtype, x.device))
        self._tape.close()
        return result

    def discard(self) -> None:
        self._tape.discard()

    def of_scalar(self, result: Any) -> list[Any]:
        """The gradients of a result that is one real number. It is the last backward pass."""
        try:
            if not isinstance(result, Array) or result.shape or result.dtype.kind != "f":
                is_array = isinstance(result, Array)
                what = (
                    f"{result.dtype} of shape {result.shape}" if is_array else type(result).__name__
                )
                raise ArgumentError(
                    f"{self._name}: the result is {what}, but a gradient is of one real number; "
                    "sum it, use has_aux=True for other results, or use vjp"
                )
            return self.pull_back([ones((), result.dtype, result.device)], True)
        finally:
            self.discard()

    def pull_back(self, cotangents: Sequence[Any], is_last: bool) -> list[Any]:
        seeds = [
            (place, _cotangent(self._name, given, *facts))
            for given, (place, *facts) in zip(cotangents, self._results, strict=True)
            if place
        ]
        found = self._tape.pull_back(seeds, self._wanted, is_last)
        taken, gradients = {view.allocation for _, view in seeds}, []
        for view, (_, _, layout), device in zip(found, self._wanted, self._devices, strict=True):
            if view is None:
                gradients.append(zeros(layout.shape, layout.dtype, device))
                continue
            is_own = view.allocation not in taken and view.nbytes == view.allocation.size
            gradients.append(
                wrap(view.retyped(View) if is_own and view.contiguous else clone(view))
            )
            taken.add(view.allocation)
        return _fill(self._containers, gradients)  # type: ignore[no-any-return]


def _cotangent(name: str, given: Any, shape: Any, dtype: Any, device: Any) -> View:
    array = zeros(shape, dtype, device) if given is None else asarray(given, dtype, device)
    if array.shape != shape:
        raise ArgumentError(f"{name}: a cotangent has shape {array.shape}, for an array of {shape}")
    return array._view


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives `function`'s result, and its gradient as `grad` does.

    With `has_aux` it gives `((result, aux), gradient)`.

    Example:
        emc.value_and_grad(lambda x: (x * x).sum())(emc.asarray([1.0, 3.0]))[0]  # 10.0
    """
    return _differentiated("value_and_grad", function, argnums, has_aux)


def _differentiated(name: str, function: Any, argnums: Any, has_aux: bool) -> Callable[..., Any]:
    _check_callable(name, function)
    numbers = integers(argnums, f"{name}: argnums")

    @functools.wraps(function, updated=())
    def with_gradient(*args: Any, **named: Any) -> Any:
        places = [n % len(args) for n in numbers if -len(args) <= n < len(args)]
        if len({*places}) < len(numbers):
            raise ArgumentError(
                f"{name}: argnums is {argnums}, but it takes different positions among the "
                f"{len(args)} positional arguments"
            )

        def of_chosen(*chosen: Any) -> Any:
            own = dict(zip(places, chosen, strict=True))
            return function(*[own.get(n, given) for n, given in enumerate(args)], **named)

        work = Differentiation(name, [args[n] for n in places], places)
        result, aux = work.run(of_chosen, has_aux)
        found = work.of_scalar(result)
        gradient = tuple(found) if isinstance(argnums, Sequence) else found[0]
        if name == "grad":
            return (gradient, aux) if has_aux else gradient
        return (result, aux) if has_aux else result, gradient

    return with_gradient


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `function`, whose result is one real number.

    Args:
        argnums: The position of the argument to differentiate by, or a tuple of positions. It holds
            floats, perhaps in tuples, lists, dicts and dataclasses, and so does its gradient.
        has_aux: Whether `function` returns `(result, aux)`. This then gives `(gradient, aux)`.

    Example:
        emc.grad(lambda x: (x * x).sum())(emc.asarray([1.0, 3.0]))  # [2.0, 6.0]
    """
    return _differentiated("grad", function, argnums, has_aux)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from its cotangent to the tuple of the primals'.

    That can be called many times. With `has_aux`, `function` returns `(result, aux)`, and `aux`
    comes third.

    Example:
        result, pull_back = emc.vjp(emc.square, emc.asarray([1.0, 3.0]))
        pull_back(emc.asarray([1.0, 10.0]))[0]  # [2.0, 60.0]
    """
    _check_callable("vjp", function)
    work = Differentiation("vjp", primals, range(len(primals)))
    result, aux = work.run(function, has_aux)
    pattern = _shell(result)

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        given = [
            x
            for mark, x in trees.paired(pattern, cotangent, "vjp: the cotangent")
            if mark is _MISSING
        ]
        return tuple(work.pull_back(given, False))

    return (result, pull_back, aux) if has_aux else (result, pull_back)


def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of the arrays in a container, that carries no gradient.

    Example:
        emc.grad(lambda x: x * emc.stop_gradient(x))(3.0)  # 3.0
    """
    _check_containers("stop_gradient: x", x)
    return _with_arrays(x, [dispatch((STOP,), (each,)) for each in _arrays(x)])


def _open_tapes() -> "list[GradientTape]":
    return [tape for tape in living_tapes() if tape.is_open]


@contextmanager
def _checkpoints() -> Iterator[None]:

    opened = [(tape.keeper, Checkpoint(tape.keeper)) for tape in _open_tapes() if tape.is_own()]
    try:
        for keeper, each in opened:
            keeper.checkpoints = [*keeper.checkpoints, each]
        yield
    finally:
        for keeper, each in opened:
            keeper.checkpoints = [other for other in keeper.checkpoints if other is not each]


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, whose intermediate values are computed again for a gradient, and not kept.

    Example:
        emc.grad(emc.checkpoint(lambda x: emc.exp(x * x)))(0.5)  # 1.284
    """
    _check_callable("checkpoint", function)

    @functools.wraps(function, updated=())
    def recomputed(*args: Any, **named: Any) -> Any:
        with _checkpoints():
            return function(*args, **named)

    return recomputed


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
        _check_callable("custom_vjp", function)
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
        _check_callable("defvjp", forward)
        _check_callable("defvjp", backward)
        self._rules = forward, backward

    def __get__(self, instance: object, _owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **named: Any) -> Any:
        arrays = _arrays((args, named))
        tapes = [x for x in _open_tapes() if any(x.place_of(each._view) for each in arrays)]
        if not tapes:
            return self._function(*args, **named)
        if not self._rules:
            raise ArgumentError(f"{self._name} has no derivative yet; give one with defvjp")
        if named:
            bound = inspect.signature(self._function).bind(*args, **named)
            bound.apply_defaults()
            if bound.kwargs:
                raise ArgumentError(f"{self._name}: a custom_vjp has no keyword-only arguments")
            args = bound.args
        return self._on(tapes[0], args)

    def _on(self, tape: "GradientTape", args: tuple[Any, ...]) -> Any:
        """The tapes of outer gradients see both rules as ordinary code."""
        name, (forward, backward), arrays = self._name, self._rules, _arrays(args)
        places = [tape.place_of(each._view) for each in arrays]
        own = [
            wrap(tape.unwatched(x._view)) if at else x for x, at in zip(arrays, places, strict=True)
        ]
        floats = [x._view for x in own if x.dtype.kind in "fcV"]
        guards = [Saved() for _ in floats]
        for guard, view in zip(guards, floats, strict=True):
            tape.keeper.hold(guard, view)  # A write replaces its view with a copy.
        found = forward(*_with_arrays(args, own))
        if any(guard.view is not view for guard, view in zip(guards, floats, strict=True)):
            raise ArgumentError(
                f"{name} writes to an argument, which its rules cannot describe; write to a copy, "
                "and return that"
            )
        del guards, floats
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise ArgumentError(f"{name}: its forward rule must return (result, residuals)")
        if any(tape.place_of(each._view) for each in _arrays(found)):
            raise ArgumentError(
                f"{name} uses a value that carries a gradient, but is not among its arguments; "
                "pass it as one"
            )
        results = [each.copy() for each in _arrays(found[0])]
        saved = [tape.keeper.keep(each._view) for each in _arrays(found[1])]
        shells = [*map(_shell, (found[0], trees.mapped(_frozen, found[1]), args))]
        facts = [(x.shape, x.dtype, x.device) for x in arrays]
        are_floats = [x.dtype.kind in "fc" for x in results]
        likes = [(x.shape, x.dtype, x.device) for x in results if x.dtype.kind in "fc"]

        def pull(cotangents: list[View | None]) -> list[View | None]:
            given = (  # The rule gets copies, since it may write to them.
                wrap(clone(g)) if g else zeros(*own)
                for g, own in zip(cotangents, likes, strict=True)
            )
            wholes = [next(given) if is_float else None for is_float in are_floats]
            residuals = _fill(shells[1], [wrap(clone(each.value())) for each in saved])
            made = backward(residuals, _fill(shells[0], wholes))
            pairs = trees.paired(shells[2], made, f"{name}: what its backward rule returns")
            values = [x for mark, x in pairs if mark is _MISSING]
            return [
                None if x is None else clone(_cotangent(name, x, *fact))
                for x, fact, place in zip(values, facts, places, strict=True)
                if place
            ]

        outputs = [x._view for x, is_float in zip(results, are_floats, strict=True) if is_float]
        tape.append(outputs, [*filter(None, places)], pull)
        return _with_arrays(found[0], results)
