"""What the optimisers share: their state on the device, and a step in as few launches as a kernel's
bindings allow."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..arrays import trees
from ..arrays.array import Array, dispatch, wrap
from ..arrays.calls import real
from ..arrays.functions.creation import asarray, zeros
from ..core.layout import part_dtype
from ..core.promotion import INT, accumulator
from ..errors import ArgumentError
from ..ops.elementwise.updates import UPDATE_EACH, UpdateRule, state_starts
from ..plans.splitter import intervals

#: More arrays in one launch would only make its kernel slower to compile.
_MOST_ARRAYS = 12


class _Stretch(NamedTuple):
    #: Which parameter it is a part of, and its range among that one's real numbers.
    parameter: int
    start: int
    stop: int


class _Scalars(NamedTuple):
    """They are on the device, so that each replay of a recorded step sees their values."""

    steps: Array
    rate: Array


def _part(x: Array, start: int, stop: int) -> Array:
    """Some of the real numbers of a contiguous array, as a vector."""
    view = x._view
    dtype = part_dtype(view.dtype)
    return wrap(view.derive((stop - start,), (dtype.itemsize,), start * dtype.itemsize, dtype))


def _room(x: Array, states: int) -> int:
    """How many parameters one launch can update on an array's device."""
    return max(min(_MOST_ARRAYS, (x._view.engine.target.most_buffers - states - 2) // 2), 1)


class Optimizer:
    def __init__(self, params: Any, lr: Any, rule: UpdateRule, states: int) -> None:
        self._name = name = type(self).__name__
        self._call = UPDATE_EACH, name, rule, states
        #: The tree that `step` updates.
        self.params = params

        #: An array that is there twice, as tied weights are, gets the sum of its gradients.
        places: dict[Any, int] = {}
        self._arrays: list[Array] = []
        self._places: list[int | None] = []
        self._leaves = trees.leaves(params)
        for leaf in self._leaves:
            if leaf is not None:
                self._check(leaf)
                if (key := leaf._view.identity) not in places:
                    places[key] = len(self._arrays)
                    self._arrays.append(leaf)
            self._places.append(leaf if leaf is None else places[key])
        if not self._arrays:
            raise ArgumentError(f"{name}: there are no parameters")

        self._scalars: dict[Any, _Scalars] = {}
        self._batches: list[tuple[list[_Stretch], list[Array], _Scalars]] = []
        for pieces in self._grouped(states):
            first = self._arrays[pieces[0].parameter]
            dtype, device = accumulator(part_dtype(first.dtype)), first.device
            if (device, dtype) not in self._scalars:
                self._scalars[device, dtype] = _Scalars(
                    zeros((), INT, device), zeros((), dtype, device)
                )
            length = state_starts([stop - start for _, start, stop in pieces])[-1]
            state = [zeros(length, dtype, device) for _ in range(states)]
            self._batches.append((pieces, state, self._scalars[device, dtype]))
        #: On each device, the most precise rate, which each step copies to the others.
        self._rates = {
            device: self._scalars[device, dtype].rate
            for device, dtype in sorted(self._scalars, key=lambda key: key[1].itemsize)
        }
        self.lr = lr

    def _check(self, leaf: Any) -> None:
        if not isinstance(leaf, Array) or leaf.dtype.kind not in "fc":
            kind = leaf.dtype if isinstance(leaf, Array) else type(leaf).__name__
            raise ArgumentError(
                f"{self._name}: a parameter is {kind}; give Arrays of floats, to update in place"
            )
        leaf._view.check_writable(f"{self._name}: a parameter")

    def _grouped(self, states: int) -> list[list[_Stretch]]:
        """The stretches of each launch. They have one dtype and separate buffers, and their state
        fits a binding."""
        batches: list[list[_Stretch]] = []
        filling: dict[Any, list[_Stretch]] = {}
        for number, x in enumerate(self._arrays):
            target, dtype = x._view.engine.target, part_dtype(x.dtype)
            most = min(target.reach, target.largest_buffer) // accumulator(dtype).itemsize & -256
            room = _room(x, states)
            for start, stop in intervals(x.nbytes // dtype.itemsize, most):
                batch = filling.get(key := (x.device, dtype), [])
                length = state_starts(
                    [*[piece.stop - piece.start for piece in batch], stop - start]
                )[-1]
                memory = [self._arrays[piece.parameter]._view.allocation for piece in batch]
                if not 0 < len(batch) < room or length > most or x._view.allocation in memory:
                    filling[key] = batch = []
                    batches.append(batch)
                batch.append(_Stretch(number, start, stop))
        return batches

    @property
    def lr(self) -> Any:
        """The learning rate. Setting it, to a number or an Array, affects recorded steps too. An
        Array is copied, and this then gives the copy, which may be written."""
        return self._lr

    @lr.setter
    def lr(self, value: Any) -> None:
        if not isinstance(value, Array):
            value = real(value, f"{self._name}: lr")
            if not 0 <= value < math.inf:
                raise ArgumentError(f"{self._name}: lr is {value}; give a number from 0 up")
        for rate in self._rates.values():
            rate[...] = value
        self._lr = self._rates[value.device] if isinstance(value, Array) else value

    @property
    def state(self) -> list[Array]:
        """The arrays that it has beside the parameters. To resume training, write saved copies of
        them into those of a new optimiser, made alike on the same kind of device."""
        counts = [scalars.steps for scalars in self._scalars.values()]
        return counts + [each for _, state, _ in self._batches for each in state]

    def step(self, grads: Any) -> None:
        """Update the parameters by their gradients, a tree like theirs such as `grad` gives."""
        gradients = self._gradients(grads)
        for (device, _), scalars in self._scalars.items():
            scalars.steps.__iadd__(1)
            scalars.rate[...] = self._rates[device]
        for pieces, state, scalars in self._launches():
            operands, copies = [*state, *scalars], []
            for number, start, stop in pieces:
                x = dense = self._arrays[number]
                # It is copied only now, as an earlier batch may have updated another view of it.
                if not x._is_dense():
                    copies.append((x, dense := x.copy()))
                operands += _part(dense, start, stop), _part(gradients[number], start, stop)
            dispatch(self._call, operands)
            for x, dense in copies:
                x[...] = dense

    def _launches(self) -> Iterator[tuple[list[_Stretch], list[Array], _Scalars]]:
        """The batches, split if a kernel now has fewer bindings, as it has during an export."""
        for pieces, state, scalars in self._batches:
            room = _room(scalars.steps, len(state))
            if len(pieces) <= room:
                yield pieces, state, scalars
                continue
            starts = state_starts([stop - start for _, start, stop in pieces])
            for low, high in intervals(len(pieces), room):
                yield pieces[low:high], [x[starts[low] : starts[high]] for x in state], scalars

    def _gradients(self, grads: Any) -> list[Array]:
        """All are checked before anything is written."""
        pairs = trees.paired(self.params, grads, f"{self._name}: the gradient")
        if [id(x) for x, _ in pairs] != [*map(id, self._leaves)]:
            raise ArgumentError(
                f"{self._name}: the parameters' container holds other arrays now; write new values "
                "with p[...] = values, or make a new optimiser"
            )
        found: dict[int, Array] = {}
        written = {x._view.allocation for x in self._arrays}
        for (x, given), number in zip(pairs, self._places, strict=True):
            if number is None:
                continue
            shape = given.shape if type(given) is Array else np.shape(given)
            if given is None or shape != x.shape:
                what = "None" if given is None else f"of shape {shape}"
                raise ArgumentError(
                    f"{self._name}: a gradient is {what}, for a parameter of {x.shape}"
                )
            g = (
                given
                if type(given) is Array and given.dtype == x.dtype
                else asarray(given, x.dtype, x.device)
            )
            if x.dtype.kind == "c":  # The way down, as `grad` has JAX's convention.
                g = g.conj()
            g = found[number] + g if number in found else g
            found[number] = g if g._is_dense() and g._view.allocation not in written else g.copy()
        return [found[number] for number in range(len(found))]

    def __reduce__(self) -> NoReturn:
        raise TypeError("an optimiser is not pickled; save its params and its state")
