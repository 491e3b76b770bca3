"""RNN, GRU and LSTM."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from ... import nn
from ...errors import UnsupportedError
from ..values import emc
from .shapes import reversed_sequences
from .table import Tensor, operator

_Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
_ACTIVATIONS = {"sigmoid": nn.sigmoid, "tanh": nn.tanh, "relu": nn.relu}


def _recur(
    cell: Callable[..., list[Any]],
    arrays: tuple[Any, ...],
    states: list[Any],
    names: list[str],
    count: int,
    direction: str,
    layout: int,
    clip: float | None,
) -> Any:
    """`cell` takes the direction's number, its `count` activations, the input's part of the gates,
    the recurrent weights and bias, and the states. It gives the new states."""
    if unknown := {name.lower() for name in names} - _ACTIVATIONS.keys():
        raise UnsupportedError(f"the activation {min(unknown)} is not supported")
    x, weights, recurrent, biases, lengths = arrays
    if layout:
        x, *states = (each if each is None else each.swapaxes(0, 1) for each in (x, *states))

    def activation(name: str, gate: Any) -> Any:
        return _ACTIVATIONS[name.lower()](gate if clip is None else emc.clip(gate, -clip, clip))

    def backwards(steps: Any) -> Any:
        return steps[::-1] if lengths is None else reversed_sequences(steps, lengths)

    results = []
    for side, (w, r) in enumerate(zip(weights, recurrent, strict=True)):
        own = [functools.partial(activation, n) for n in (names * 2)[side * count :][:count]]
        first, second = (None, None) if biases is None else emc.split(biases[side], 2)
        zeros = emc.zeros((x.shape[1], r.shape[1]), x.dtype, x.device)
        state = [zeros if each is None else each[side] for each in states]
        is_back, outputs = side or direction == "reverse", []
        for step, gates in enumerate(nn.linear(backwards(x) if is_back else x, w, first)):
            new = cell(side, own, gates, r, second, *state)
            outputs.append(new[0])
            if lengths is not None:
                is_live = (lengths > step)[:, None]
                outputs[-1] = emc.where(is_live, new[0], 0.0)
                new = [emc.where(is_live, *pair) for pair in zip(new, state, strict=True)]
            state = new
        results.append([backwards(emc.stack(outputs)) if is_back else emc.stack(outputs), *state])
    y, *last = (emc.stack(each) for each in zip(*results, strict=True))
    if layout:
        return y.transpose(2, 1, 0, 3), *[each.swapaxes(0, 1) for each in last]
    return y.swapaxes(0, 1), *last


@operator("RNN")
def _rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    activations: Any = ("Tanh",),
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> Any:
    def cell(_: int, own: Any, gates: Any, weight: Any, bias: Any, h: Any) -> list[Any]:
        return [own[0](gates + nn.linear(h, weight, bias))]

    return _recur(cell, (x, w, r, b, lengths), [h], [*activations], 1, direction, layout, clip)


@operator("GRU")
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    activations: Any = ("Sigmoid", "Tanh"),
    clip: float | None = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Any:
    def cell(_: int, own: Any, gates: Any, weight: Any, bias: Any, h: Any) -> list[Any]:
        (f, g), last = own, 2 * h.shape[1]
        inner = nn.linear(h, weight, bias)
        update, reset = emc.split(f(gates[:, :last] + inner[:, :last]), 2, 1)
        if linear_before_reset:
            carried = reset * inner[:, last:]
        else:
            carried = nn.linear(reset * h, weight[last:], None if bias is None else bias[last:])
        return [(1 - update) * g(gates[:, last:] + carried) + update * h]

    return _recur(cell, (x, w, r, b, lengths), [h], [*activations], 2, direction, layout, clip)


@operator("LSTM")
def _lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    c: Tensor = None,
    peepholes: Tensor = None,
    activations: Any = ("Sigmoid", "Tanh", "Tanh"),
    clip: Literal[None] = None,
    direction: _Direction = "forward",
    hidden_size: int = 0,
    input_forget: Literal[0] = 0,
    layout: int = 0,
) -> Any:
    def cell(side: int, own: Any, gates: Any, weight: Any, bias: Any, h: Any, c: Any) -> list[Any]:
        f, g, last = own
        into, out, forget, new = emc.split(gates + nn.linear(h, weight, bias), 4, 1)
        if peepholes is not None:
            to_input, to_output, to_forget = emc.split(peepholes[side], 3)
            into, forget = into + to_input * c, forget + to_forget * c
        c = f(forget) * c + f(into) * g(new)
        return [f(out if peepholes is None else out + to_output * c) * last(c), c]

    return _recur(cell, (x, w, r, b, lengths), [h, c], [*activations], 3, direction, layout, clip)
