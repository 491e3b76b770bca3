"""The operations that C can name."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import fft, linalg, nn, sparse
from ..arrays.array import Array, dispatch
from ..arrays.functions import manipulation
from ..arrays.functions.creation import constant
from ..arrays.namespace import MODULES
from ..arrays.ufuncs.declaring import CALLS
from ..errors import ArgumentError
from ..gradients.transformations import stop_gradient
from ..ops.index.accumulation import UPDATES
from ..random.generator import Generator, with_state
from ..random.seeds import first_state

Operation = Callable[..., Any]

#: These write to their first array, and give nothing.
IN_PLACE = {
    "copyto",
    "fill_diagonal",
    "put",
    "put_along_axis",
    "putmask",
    "setitem",
    "random.shuffle",
    *(f"{name}.at" for name in UPDATES),
}
#: These take a sequence of arrays, which C gives one by one.
ONE_BY_ONE = [
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "lexsort",
    "linalg.multi_dot",
    "stack",
    "vstack",
]
#: These return no arrays, or take arguments that C cannot express.
_PYTHON_ONLY = {
    "apply_along_axis",
    "fromiter",
    "piecewise",
    "ravel_multi_index",
    "select",
    "QuantizedWeight",
    "quantize",
    "asnumpy",
    "broadcast_shapes",
    "block",
    "c_",
    "from_dlpack",
    "fromfunction",
    "may_share_memory",
    "mgrid",
    "ogrid",
    "r_",
    "shares_memory",
    "ndim",
    "shape",
    "size",
}


def _array(name: str, value: Any, role: str = "the first argument") -> Array:
    if not isinstance(value, Array):
        raise ArgumentError(f"{name}: give an array as {role}")
    return value


def _one_by_one(function: Operation) -> Operation:
    """Adapt a function of a sequence of arrays to take the arrays as separate arguments."""
    return lambda *arrays, **options: function(arrays, **options)


def _beside(function: Operation) -> Operation:
    """Adapt a function that takes no array, so that it uses the device of the array `like`."""

    def operation(*args: Any, like: Any = None, **options: Any) -> Any:
        return function(*args, **options, device=_array(function.__name__, like, "`like`").device)

    return operation


def _as_array(function: Operation) -> Operation:
    """Adapt a function that returns a bool to return an array."""

    def operation(a: Any, *args: Any, **options: Any) -> Array:
        device = _array(function.__name__, a).device
        return constant(np.array(function(a, *args, **options)), device)

    return operation


def _pad(x: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """`pad`, where `pad_width` may be a flat list with a pair of widths for each axis."""
    is_flat = np.ndim(pad_width) == 1 and len(pad_width) % 2 == 0
    widths = np.reshape(pad_width, (-1, 2)) if is_flat else pad_width
    return manipulation.pad(x, widths, mode, constant_values=constant_values)


def _dropout(x: Array, p: float = 0.5, training: bool = True, *, state: Any = None) -> Array:
    """`dropout`, with an array from "random.state" for its generator."""
    return nn.dropout(x, p, training, generator=None if state is None else with_state(state))


def _key(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Text stands for a slice such as "1:-1" or "::2", for "..." or for "None"."""

    def item(part: Any) -> Any:
        if not isinstance(part, str):
            return part
        if part in ("...", "None"):
            return ... if part == "..." else None
        try:
            if 1 <= part.count(":") <= 2:
                return slice(*[int(bound) if bound.strip() else None for bound in part.split(":")])
        except ValueError:
            pass
        raise ArgumentError(f"{part!r} is no slice")

    return tuple(map(item, parts))


def _indexed(name: str, function: Operation) -> Operation:
    """Adapt a function of an array, a key and values to take the key's parts separately."""

    def operation(x: Any, first: Any, second: Any, /, *rest: Any) -> None:
        *parts, given = first, second, *rest
        function(_array(name, x), _key(tuple(parts)), given)

    return operation


def _quantize(weight: Array, bits: int = 4, group_size: int = 32) -> tuple[Array, Array]:
    packed = nn.quantize(weight, bits, group_size)
    return packed.codes, packed.ranges


def _packed(layer: Operation) -> Operation:
    """Adapt a layer to take the two arrays from "quantize" in place of its weight."""

    def operation(x: Any, codes: Any, ranges: Any, *args: Any, bits: int = 4, **named: Any) -> Any:
        return layer(x, nn.QuantizedWeight(codes, ranges, bits), *args, **named)

    return operation


def _matrix(value: Any) -> sparse.csr_array:
    if not isinstance(value, sparse.csr_array):
        raise ArgumentError("give a sparse matrix as the first argument")
    return value


def _of_sparse(member: Any) -> Operation:
    """Adapt a method or a property."""
    function = getattr(member, "fget", member)
    return lambda matrix, /, *args, **options: function(_matrix(matrix), *args, **options)


def _solver(solve: Operation) -> Operation:
    """Adapt a solver to give `info` as an array."""

    @functools.wraps(solve)
    def operation(*args: Any, **options: Any) -> tuple[Array, Array]:
        x, info = solve(*args, **options)
        return x, constant(np.array(info), x.device)

    return operation


def _ordered(function: Operation) -> Operation:
    return functools.partial(function, order="C")


def _drawing(method: Operation) -> Operation:
    return lambda state, /, *args, **options: method(with_state(state), *args, **options)


ALL: dict[str, Operation] = {
    name: getattr(module, name)
    for module in (*MODULES, nn)
    for name in module.__all__
    if name not in _PYTHON_ONLY and not module.__name__.endswith("dtypes")
}
ALL |= {
    f"{module.__name__.rpartition('.')[2]}.{name}": getattr(module, name)
    for module in (fft, linalg)
    for name in module.__all__
    if name.islower()
}
for _adapter, _names in (
    (_one_by_one, " ".join(ONE_BY_ONE)),
    (_beside, "arange empty eye full identity indices linspace logspace ones zeros"),
    (_beside, "bartlett blackman hamming hanning kaiser geomspace tri"),
    (_beside, "diag_indices tril_indices triu_indices fft.fftfreq fft.rfftfreq"),
    (_as_array, "allclose array_equal"),
    (_ordered, "empty_like full_like ones_like zeros_like"),
):
    ALL |= {name: _adapter(ALL[name]) for name in _names.split()}
ALL |= {
    "pad": _pad,
    "quantize": _quantize,
    **{f"quantized.{layer.__name__}": _packed(layer) for layer in (nn.linear, nn.embedding)},
    "sparse.matmul": lambda a, b, /: a @ b if isinstance(b, sparse.csr_array) else _matrix(a) @ b,
    **{
        f"sparse.{name}": _of_sparse(vars(sparse.csr_array)[name])
        for name in ("data", "indices", "indptr", "diagonal", "sum", "toarray")
    },
    **{
        f"sparse.{name}": _solver(getattr(sparse.linalg, name))
        for name in ("cg", "bicgstab", "gmres")
    },
    "dropout": _dropout,
    "stop_gradient": lambda x: stop_gradient(_array("stop_gradient", x)),
    "getitem": lambda x, /, *parts: _array("getitem", x)[_key(parts)],
    "setitem": _indexed("setitem", Array.__setitem__),
    **{f"{name}.at": _indexed(f"{name}.at", ALL[name].at) for name in UPDATES},  # type: ignore[attr-defined]
    **{f"{name}.accumulate": ALL[name].accumulate for name in UPDATES},  # type: ignore[attr-defined]
    "random.state": lambda seed=None, *, like=None: constant(
        first_state(seed), _array("random.state", like, "`like`").device
    ),
    **{
        f"random.{name}": _drawing(method)
        for name, method in vars(Generator).items()
        if inspect.isfunction(method) and not name.startswith("_")
    },
}


def in_c_order(result: Any) -> Any:
    """C is given every new array in C order, whatever the order of its operands. The copy joins the
    kernel that is still to make the result."""
    if type(result) is not Array:
        return tuple(map(in_c_order, result)) if isinstance(result, tuple | list) else result
    view = result._view
    step = None if view.layout.contiguous else view.allocation.step
    return result.copy() if step and view.layout is step.rule.layout else result


def apply(name: str, args: list[Any], named: Mapping[str, Any]) -> Any:
    call = CALLS.get((name, len(args)))
    if call is not None and (not named or (len(named) == 1 and "out" in named)):
        return dispatch(call, args, named.get("out"))
    if name not in ALL:
        near = [each for each in ALL if each.rpartition(".")[2] == name]
        raise ArgumentError(
            f"there is no operation {name!r}" + "".join(f"; try {x}" for x in near[:1])
        )
    function = ALL[name]
    try:
        return function(*args, **named)
    except TypeError as error:
        reason = str(error)
        try:  # `bind` reports a wrong count or keyword without the function's Python name.
            inspect.signature(function).bind(*args, **named)
        except TypeError as mismatch:
            reason = str(mismatch)
        raise ArgumentError(f"{name}: {reason}") from None
