"""`grad` and its kin. They have JAX's meanings, but run the function as it is written."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..arrays import trees
from ..arrays.array import Array, dispatch, wrap
from ..arrays.functions.creation import asarray, ones, zeros
from ..core.geometry import integers
from ..errors import ArgumentError
from ..ops.elementwise.copies import STOP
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
from .saving import Checkpoint

if TYPE_CHECKING:  # The rules are imported when a gradient is first taken.
    from .cotangents import TapePlace

__all__ = ["checkpoint", "grad", "stop_gradient", "value_and_grad", "vjp"]


class Differentiation:
    """One forward pass and its backward passes.

    The function gets copies of its arguments. It may then write to them, and the same array counts
    as a constant where it is used by another name.
    """

    def __init__(self, name: str, primals: Sequence[Any], numbers: Sequence[int]) -> None:
        from .tape import GradientTape

        self._name, self.count = name, len(primals)
        for number, tree in zip(numbers, primals, strict=True):
            check_containers(f"{name}: argument {number}", tree)
        device = next((each.device for each in arrays_in(primals)), None)
        self.arguments = [
            trees.mapped(functools.partial(self._copied, number, device), tree)
            for number, tree in zip(numbers, primals, strict=True)
        ]
        self._tape = GradientTape()
        self._wanted = [self._tape.watch(each._view) for each in arrays_in(self.arguments)]
        self._devices = [each.device for each in arrays_in(self.arguments)]
        # The gradients' containers, without the memory of the arguments.
        self._containers = shell_of(self.arguments)
        self._results: list[tuple[TapePlace | None, Any, Any, Any]] = []

    def _copied(self, number: int, device: Any, leaf: Any) -> Array | None:
        if leaf is None:
            return None
        is_array = is_data(leaf)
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
        check_containers(f"{self._name}: the result", result)
        device = next(iter(self._devices), None)
        result = trees.mapped(lambda x: asarray(x, None, device) if is_data(x) else x, result)
        for x in arrays_in(result):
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
            (place, cotangent_like(self._name, given, *facts))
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
        return filled_with(self._containers, gradients)  # type: ignore[no-any-return]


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
    check_callable(name, function)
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
    check_callable("vjp", function)
    work = Differentiation("vjp", primals, range(len(primals)))
    result, aux = work.run(function, has_aux)
    pattern = shell_of(result)

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        given = [
            x
            for mark, x in trees.paired(pattern, cotangent, "vjp: the cotangent")
            if mark is MISSING
        ]
        return tuple(work.pull_back(given, False))

    return (result, pull_back, aux) if has_aux else (result, pull_back)


def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of the arrays in a container, that carries no gradient.

    Example:
        emc.grad(lambda x: x * emc.stop_gradient(x))(3.0)  # 3.0
    """
    check_containers("stop_gradient: x", x)
    return with_arrays(x, [dispatch((STOP,), (each,)) for each in arrays_in(x)])


@contextmanager
def _checkpoints() -> Iterator[None]:

    opened = [(tape.keeper, Checkpoint(tape.keeper)) for tape in living_tapes() if tape.is_own()]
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
    check_callable("checkpoint", function)

    @functools.wraps(function, updated=())
    def recomputed(*args: Any, **named: Any) -> Any:
        with _checkpoints():
            return function(*args, **named)

    return recomputed
