"""The functions that a kernel can call without their source: Python's, NumPy's and our own."""

import builtins
import cmath
import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ...arrays.conversion import storable
from ...arrays.functions import composite, elementwise
from ...arrays.interop.numpy_protocols import counterpart
from ...compiler.codegen import operations as op
from ...compiler.codegen.maths import philox
from ...compiler.ir import Value, u32
from ...core.geometry import checked_shape
from ...core.layout import part_dtype
from ...core.promotion import INT, LONG, UINT
from ...errors import ArgumentError
from ...graph.primitives import Apply
from ...ops.random import distributions
from .. import functions as lang
from . import arithmetic, cooperation, memory, printing, vectors
from .arithmetic import cast, each, operated
from .memory import ArrayPart
from .storage import LOCAL, SHARED
from .values import Applied, NumberType, Traced, Vec, described, is_traced, leaves, varies
from .writer import Writer


class CallSite(NamedTuple):
    #: What tells it from the others, and the name that its result is assigned to.
    key: Hashable
    label: str
    is_used: bool


def operand(k: Writer, x: Any) -> Any:
    """A number, a tuple or a vector of what a small array or a constant list holds."""
    if isinstance(x, ArrayPart):
        return memory.loaded(k, x)
    if isinstance(x, np.ndarray) and x.ndim < 3 and x.size <= 256:
        return Vec([operand(k, item) for item in x]) if x.ndim else x[()]
    return tuple([operand(k, item) for item in x]) if type(x) in (list, tuple) else x


def small_matrix(k: Writer, args: list[Any], named: dict[str, Any]) -> Any:
    """The one argument of a decomposition."""
    m: Any = vectors.vector(k, operand(k, args[0]), 2) if len(args) == 1 and not named else ()
    if len(m) not in (2, 3) or len(m[0]) != len(m) or k.type_of(m[0][0]).dtype.kind == "c":
        raise ArgumentError("in a kernel, this takes only a real 2 x 2 or a 3 x 3 matrix")
    return m


def library_function(k: Writer, function: Any, *args: Any, **named: Any) -> Any:
    """One of the library's element-wise functions, which is run to see the call that it makes."""

    def on_numbers(*values: Any) -> Any:
        options = dict(zip(named, values[len(args) :], strict=True))
        if not is_traced(*values):
            found = function(*values[: len(args)], **options)
            are_weak = not any(isinstance(x, np.generic) for x in values)
            return np.asarray(found).item() if are_weak else np.asarray(found)[()]
        try:
            if isinstance(found := function(*values[: len(args)], **options), Traced):
                return found
        except Applied as made:
            call, operands, out = made.args
            if out is None:
                return arithmetic.applied(k, call, operands)
        raise ArgumentError(
            f"{function.__name__} is not for kernels, which have element-wise functions"
        )

    return each(on_numbers, *args, *named.values())


def to_float(k: Writer, x: Any = 0.0) -> Any:
    return cast(k, x, k.floats, True) if isinstance(x, Traced) else float(x)


def to_int(k: Writer, x: Any = 0) -> Any:
    if not isinstance(x, Traced):
        return int(x)
    is_long = x.type.is_integer and not x.type.fits(INT)
    return arithmetic.fitted(k, x, LONG if is_long else INT, True)


def _to_complex(k: Writer, real: Any = 0.0, imag: Any = 0.0) -> Any:
    x, y = (cast(k, each, k.floats) for each in (real, imag))
    kind = k.type_of(0j)._replace(varies=varies(x, y))
    value = k.complex(x.value, y.value)
    return Traced(arithmetic.noted(k, value, Apply(op.COMPLEX), kind.dtype, x, y), kind)


def _to_dtype(dtype: np.dtype[Any], k: Writer, x: Any = 0) -> Any:
    def one(value: Any) -> Any:
        is_known = not isinstance(value, Traced) and k.type_of(value)
        return np.asarray(value).astype(dtype)[()] if is_known else cast(k, value, dtype)

    return each(one, x)


def part(k: Writer, index: int, z: Any) -> Any:
    kind = k.type_of(z)
    if not isinstance(z, Traced):
        return z.imag if index else z.real
    if kind.dtype.kind != "c":
        return 0 if index else z
    step, dtype = Apply(op.IMAG if index else op.REAL), part_dtype(kind.dtype)
    value = arithmetic.noted(k, k.parts(z.value)[index], step, dtype, z)
    return Traced(value, kind._replace(dtype=dtype))


def _of_floats(function: Any) -> Callable[..., Any]:
    """As in `math`, whose functions take and give Python's floats."""
    return lambda k, *values: library_function(k, function, *[to_float(k, x) for x in values])


def _to_whole(function: Any) -> Callable[..., Any]:
    return lambda k, x: to_int(k, library_function(k, function, x))


def _round(k: Writer, x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(k, library_function(k, composite.round, x))
    return library_function(k, composite.round, x, ndigits)


def _log(k: Writer, x: Any, base: Any = None) -> Any:
    logarithm = _of_floats(elementwise.log)
    found = logarithm(k, x)
    return found if base is None else operated(k, op.DIVIDE, found, logarithm(k, base))


def _hypot(k: Writer, *values: Any) -> Any:
    of_two = functools.partial(_of_floats(elementwise.hypot), k)
    return of_two(*values) if len(values) == 2 else functools.reduce(of_two, values, 0.0)


def _extreme(is_least: bool, k: Writer, *values: Any) -> Any:
    """As in Python, a later value wins only if it compares so, which NaN never does."""

    def better(a: Any, b: Any) -> Any:
        kinds = [k.type_of(x) for x in (a, b)]
        if not is_traced(a, b):
            return (min if is_least else max)(a, b)
        if all(kind.is_integer for kind in kinds):
            return operated(k, op.MINIMUM if is_least else op.MAXIMUM, a, b)
        return arithmetic.chosen(k, operated(k, op.LESS if is_least else op.GREATER, b, a), b, a)

    return functools.reduce(better, _items(values[0]) if len(values) == 1 else values)


def _items(x: Any) -> Any:
    if not isinstance(x, tuple) or not x:
        raise ArgumentError(f"this takes a tuple or a vector, not {described(x)}; write a loop")
    return x


def _truths(operation: op.Operation, k: Writer, x: Any) -> Any:
    return vectors.folded(k, operation, [arithmetic.truth(k, item) for item in leaves(_items(x))])


def _divmod(k: Writer, a: Any, b: Any) -> Any:
    return tuple([vectors.folded(k, each, (a, b)) for each in (op.FLOOR_DIVIDE, op.REMAINDER)])


def _drawn(
    distribution: Any, numbers: tuple[float, float], k: Writer, seed: Any, counter: Any
) -> Any:
    """The first value of the Philox block that a generator with this seed has at this counter."""

    def words(x: Any, count: int) -> list[Value]:
        if not k.type_of(x).is_integer:
            raise ArgumentError(f"a seed and a counter are integers, but this is {described(x)}")
        wide = np.dtype(f"u{4 * count}")
        if count > 1:
            held = cast(k, x, wide)
        else:
            held = arithmetic.converted(k, x, UINT if k.type_of(x).low >= 0 else INT)
        return k.codec(wide).encode(held.value)

    if isinstance(counter, tuple) and not 0 < len(counter) <= 4:
        raise ArgumentError("a counter is an integer, or a tuple of up to four")
    places = [words(x, 1)[0] for x in counter] if isinstance(counter, tuple) else words(counter, 2)
    given = k.vector(*places, *[k.const(0, u32)] * (4 - len(places))), k.vector(*words(seed, 2))
    block = k._call("philox_u32", functools.partial(_philox, k), *given)
    inputs = {arithmetic.stand_in(k, UINT): word for word in block}
    value = arithmetic.evaluated(k, distribution([*inputs], k.floats)[0], inputs, numbers)
    return Traced(value, NumberType(k.floats, True, varies(seed, counter)))


def _philox(k: Writer, counter: Value, key: Value) -> Value:
    return k.vector(*philox.block(k, [*counter], [*key]))


#: Each takes the writer, and then the call's arguments as operands.
_ON_OPERANDS: dict[Any, Callable[..., Any]] = {
    abs: lambda k, x: each(functools.partial(operated, k, op.ABS), x),
    pow: lambda k, base, exp: vectors.folded(k, op.POW, (base, exp)),
    min: functools.partial(_extreme, True),
    max: functools.partial(_extreme, False),
    any: functools.partial(_truths, op.OR),
    all: functools.partial(_truths, op.AND),
    sum: lambda k, x, start=0: vectors.folded(k, op.ADD, [start, *_items(x)]),
    bool: arithmetic.truth,
    int: to_int,
    float: to_float,
    complex: _to_complex,
    round: _round,
    divmod: _divmod,
    composite.divmod: _divmod,
    print: printing.printed,
    math.log: _log,
    math.hypot: _hypot,
    **{
        getattr(math, name): _to_whole(getattr(elementwise, name))
        for name in ("floor", "ceil", "trunc")
    },
    composite.real: lambda k, z: part(k, 0, z),
    composite.imag: lambda k, z: part(k, 1, z),
    composite.astype: lambda k, x, dtype: _to_dtype(storable(dtype), k, x),
    lang.vec: lambda k, *components: vectors.vector(k, components, 1),
    lang.mat: lambda k, *rows: vectors.vector(k, rows, 2),
    lang.dot: vectors.product,
    lang.cross: vectors.cross,
    lang.norm: vectors.norm,
    np.sum: lambda k, a: vectors.total(k, _items(a)),
    np.dot: vectors.product,
    np.cross: vectors.cross,
    np.linalg.norm: vectors.norm,
    lang.barrier: cooperation.barrier,
    lang.random: functools.partial(_drawn, distributions.uniform, (0.0, 0.5)),
    lang.normal: functools.partial(_drawn, distributions.normal, (0.0, 1.0)),
}
for _name in {*dir(math)} & {*elementwise.__all__}:
    if _name != "remainder":  # Python's is IEEE's, and NumPy's is `%`.
        _ON_OPERANDS.setdefault(getattr(math, _name), _of_floats(getattr(elementwise, _name)))
for _name in ("sum", "max", "min"):
    _ON_OPERANDS[getattr(lang, f"workgroup_{_name}")] = lambda k, value, name=_name: each(
        functools.partial(cooperation.reduced, k, name), value
    )
for _name in ("thread_id", "local_id", "workgroup_id"):
    _ON_OPERANDS[getattr(lang, _name)] = lambda k, name=_name: k.ids[name]

_ATOMICS = {getattr(lang, name): name[7:] for name in lang.__all__ if name.startswith("atomic_")}
#: Their results depend on their arguments alone, so with constants they are run at once.
_PURE = (math, cmath, operator, builtins)
_IMPURE = {
    print,
    open,
    input,
    exec,
    eval,
    id,
    next,
    iter,
    globals,
    locals,
    vars,
    getattr,
    hasattr,
    setattr,
    list,
    dict,
    set,
}


def called(k: Writer, function: Any, args: list[Any], named: dict[str, Any], site: CallSite) -> Any:
    if not callable(function) or isinstance(function, Traced):
        raise ArgumentError(f"{described(function)} is no function")
    if str(getattr(function, "__module__", "")).startswith("emcompute"):
        function = inspect.unwrap(function)
    if function in (lang.shared, lang.local):
        return _new_array(
            k, site, SHARED if function is lang.shared else LOCAL, *_bound(function, args, named)
        )
    if function in _ATOMICS:
        array, *others = _bound(function, args, named)
        index, *values = [operand(k, each) for each in others]
        return cooperation.atomic(k, _ATOMICS[function], array, index, values, site.is_used)
    if isinstance(function, type) and hasattr(function, "_fields"):
        return function(*args, **named)
    if function is len and len(args) == 1 and not named:
        return length(args[0])
    is_constant = not any(
        isinstance(x, Traced) or hasattr(x, "description") for x in leaves((*args, *named.values()))
    ) and not any(isinstance(x, Vec) for x in args)
    if is_constant and _is_pure(function):
        with np.errstate(all="ignore"):
            return function(*args, **named)
    args, named = [operand(k, x) for x in args], {name: operand(k, x) for name, x in named.items()}
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return _to_dtype(storable(function), k, *args, **named)
    name = getattr(function, "__name__", described(function))
    module = getattr(function, "__module__", "")
    if function not in _ON_OPERANDS and (isinstance(function, np.ufunc) or module == "numpy"):
        function = inspect.unwrap(counterpart("numpy", name) or function)
    if function in _ON_OPERANDS:
        try:
            inspect.signature(_ON_OPERANDS[function]).bind(k, *args, **named)
        except TypeError as error:
            raise ArgumentError(f"{name}: {error}") from None
        return _ON_OPERANDS[function](k, *args, **named)
    if _is_elementwise(function):
        return library_function(k, function, *args, **named)
    raise ArgumentError(
        f"a kernel cannot call {name}; it has most of math, element-wise functions, "
        "emcompute.lang, and your own functions that are written with def"
    )


def _is_pure(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    is_known = function in (np.finfo, np.iinfo, np.dtype) or any(
        vars(m).get(name) is function for m in _PURE
    )
    return is_known and function not in _IMPURE


def _is_elementwise(function: Any) -> bool:
    module = getattr(getattr(function, "__code__", None), "co_filename", "")
    return module.endswith(("declaring.py", "composite.py", "activations.py"))


def _bound(function: Any, args: list[Any], named: dict[str, Any]) -> tuple[Any, ...]:
    try:
        found = inspect.signature(function).bind(*args, **named)
    except TypeError as error:
        raise ArgumentError(f"{function.__name__}: {error}") from None
    found.apply_defaults()
    return found.args


def _new_array(k: Writer, site: CallSite, space: str, shape: Any, dtype: Any) -> ArrayPart:
    if is_traced(shape):
        raise ArgumentError(
            f"the shape of a {space} array is a constant, and arguments and their lengths are not; "
            "use a global or a closure"
        )
    if 0 in (shape := checked_shape(shape)):
        raise ArgumentError(f"a {space} array has at least one element")
    if space == SHARED and k.loops:
        raise ArgumentError("a shared array is zeroed only once; make it before the loop")
    return memory.declared(k, site.key, site.label or space, space, shape, storable(dtype))


def shape_of(x: Any) -> tuple[Any, ...]:
    if isinstance(x, ArrayPart):
        return tuple([axis.length for axis in x.axes])
    if isinstance(x, Vec):
        return len(x), *shape_of(x[0])
    return getattr(x, "shape", ())


def length(x: Any) -> Any:
    if isinstance(x, tuple | list | range | str | dict | set | frozenset):
        return len(x)
    if not (shape := shape_of(x)):
        raise ArgumentError(f"{described(x)} has no length")
    return shape[0]
