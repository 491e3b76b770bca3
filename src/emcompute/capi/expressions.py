"""Runs the statements and the expression that C gives as text, as one fused function."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import Any, TypeAlias

from ..arrays.array import Array, dispatch
from ..arrays.fusion import fuse
from ..errors import ArgumentError, LimitError
from ..graph.functions import Function
from ..sparse import csr_array
from ..webgpu.threads import on_deep_stack
from .operations import ALL, ONE_BY_ONE, apply, in_c_order

MAX_EXPRESSION = 16384
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.RShift: operator.rshift,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}
#: No dtype holds a number of more bits, and Python could take for ever to work one out.
_MOST_BITS = 1024
_KINDS: dict[type, Any] = {ast.Tuple: tuple, ast.List: list}
_OPERANDS = (Array, float, int, complex)
#: These mean something to an operation, so a caller may expect an expression to heed them too.
_KEYWORDS = frozenset(("axis", "keepdims", "dtype", "where", "initial", "ddof", "correction"))
_ATTRIBUTES = ("T", "mT", "real", "imag", "shape", "size", "ndim")
_METHODS = {name for name in dir(Array) if name in ALL and name not in _ATTRIBUTES} | {"flatten"}
_STORE = (Function("expression", lambda x: x, is_elementwise=True),)


#: Works out a part of an expression, or runs a statement, given the values of the variables.
_Evaluation: TypeAlias = Callable[[list[Any]], Any]


def evaluate(text: str, variables: Mapping[str, Any]) -> Any:
    """The arrays that an expression gives. Python's compiler never sees it."""
    try:
        return _function(text, tuple(variables))(*variables.values())
    except (RecursionError, MemoryError):
        raise _too_deep() from None


def evaluate_into(text: str, variables: Mapping[str, Any]) -> Any:
    """Store an expression's one result in the variable `out`, as an operation's `out` takes it."""
    result = evaluate(text, variables)
    if not isinstance(result, Array):
        raise ArgumentError("expression: `out` takes one array, so the expression must give one")
    return dispatch(_STORE, [result], variables["out"])


@functools.lru_cache(maxsize=256)
def reads(text: str, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(_tree(text)))


def has_result(text: str) -> bool:
    return isinstance(_tree(text).body[-1], ast.Expr)


@functools.lru_cache(maxsize=256)
def _function(text: str, names: tuple[str, ...]) -> Callable[..., Any]:
    for name in _KEYWORDS.intersection(names):
        if not reads(text, name):
            raise ArgumentError(
                f"expression: the argument {name!r} would be ignored; write it in the expression, "
                f"as in f(x, {name}=...)"
            )
    variables = list(names)
    statements = [_statement(each, variables, len(names)) for each in _tree(text).body]

    def run(*arguments: Any) -> Any:
        values = [*arguments, *[None] * (len(variables) - len(names))]
        return in_c_order([statement(values) for statement in statements][-1])

    return fuse(run)


@functools.lru_cache(maxsize=256)
def _tree(text: str) -> ast.Module:
    if len(text) > MAX_EXPRESSION:
        raise LimitError(f"an expression has at most {MAX_EXPRESSION:,} characters")
    try:  # The parser recurses in C, and the caller's stack may be small.
        tree = on_deep_stack(lambda: ast.parse(text.strip()))
    except SyntaxError as error:
        raise ArgumentError(
            f"expression, column {error.offset}: bad syntax: {error.msg}; the syntax is Python's, "
            "as in (a > 0) & ~(b < 1)"
        ) from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    if not tree.body:
        raise ArgumentError("expression: bad syntax: it is empty")
    return tree


def _where(node: ast.expr | ast.stmt) -> str:
    return f"expression, column {node.col_offset + 1}"


def _statement(node: ast.stmt, names: list[str], arguments: int) -> _Evaluation:
    """A new variable is added to `names`, which start with the arguments."""
    where = _where(node)
    match node:
        case ast.Expr(value):
            return _part(value, names)
        case ast.Assign([ast.Name(name)], value):
            if name in names[:arguments]:
                raise ArgumentError(f"{where}: this would not change {name}; write {name}[...] =")
            source = _part(value, names)
            names += [name] * (name not in names)
            return lambda values: values.__setitem__(names.index(name), source(values))
        case ast.Assign([ast.Subscript(whole, key)], value):
            source, array, index = (_part(each, names) for each in (value, whole, key))
            return lambda x: operator.setitem(_array(where, array(x)), index(x), source(x))
        case ast.AugAssign(ast.Name(name) as whole, sign, value) if type(sign) in _OPERATORS:
            if name in names[arguments:]:  # As in Python, a scalar is replaced and not changed.
                at, change, source = names.index(name), _in_place(sign), _part(value, names)
                return lambda x: x.__setitem__(at, change(_array(where, x[at]), source(x)))
            return _update(where, sign, _part(whole, names), lambda _: ..., _part(value, names))
        case ast.AugAssign(ast.Subscript(whole, key), sign, value) if type(sign) in _OPERATORS:
            return _update(where, sign, *[_part(each, names) for each in (whole, key, value)])
    raise ArgumentError(f"{where}: {ast.unparse(node)[:40]!r} cannot be in an expression")


def _in_place(sign: ast.AST) -> Any:
    return getattr(operator, f"i{_OPERATORS[type(sign)].__name__.rstrip('_')}")


def _update(where: str, sign: ast.AST, *parts: _Evaluation) -> _Evaluation:
    function = _in_place(sign)

    def update(values: list[Any]) -> None:
        array, key, value = (part(values) for part in parts)
        own = _array(where, array)[key]
        array[key] = function(own, value)

    return update


def _array(where: str, value: Any) -> Any:
    if not isinstance(value, Array):
        raise ArgumentError(f"{where}: this takes an array, and not {type(value).__name__}")
    return value


def _attribute(where: str, value: Any, name: str) -> Any:
    is_own = isinstance(value, csr_array) and hasattr(csr_array, name)
    return getattr(value if is_own else _array(where, value), name)


def _part(node: ast.expr, names: list[str]) -> _Evaluation:
    where = _where(node)
    match node:
        case ast.Constant(int() | float() | complex() | str() | None as constant):
            _bounded(where, constant)
            return lambda _: constant
        case ast.Name(name):
            if name not in names:
                raise ArgumentError(f"{where}: there is no argument {name!r}")
            return operator.itemgetter(names.index(name))
        case ast.Constant(EllipsisType()):
            return lambda _: ...
        case ast.Tuple(items) | ast.List(items):
            parts, kind = [_part(item, names) for item in items], _KINDS[type(node)]
            return lambda values: kind([part(values) for part in parts])
        case ast.Slice(start, stop, step):
            parts = [
                _part(each or ast.Constant(None, col_offset=0), names)
                for each in (start, stop, step)
            ]
            return lambda values: slice(*[part(values) for part in parts])
        case ast.Subscript(whole, key):
            parts = [_part(whole, names), _part(key, names)]
            return lambda values: _item(where, *[part(values) for part in parts])
        case ast.Attribute(whole, name) if name in _ATTRIBUTES:
            inner = _part(whole, names)
            return lambda values: _attribute(where, inner(values), name)
        case ast.Call(function, args, keywords) if all(word.arg for word in keywords):
            return _call(where, function, args, keywords, names)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _binary(where, sign, _part(left, names), _part(right, names))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return _binary(where, comparison, _part(left, names), _part(right, names))
        case ast.UnaryOp(prefix, operand) if type(prefix) in _OPERATORS:
            inner = _part(operand, names)
            return lambda values: _operate(where, prefix, [inner(values)])
    raise ArgumentError(f"{where}: {ast.unparse(node)[:40]!r} cannot be in an expression")


def _item(where: str, whole: Any, key: Any) -> Any:
    """Of an array, or of a tuple such as its shape."""
    if isinstance(whole, tuple) and type(key) is int and -len(whole) <= key < len(whole):
        return whole[key]
    return _array(where, whole)[key]


def _call(
    where: str, function: ast.expr, args: list[ast.expr], words: list[ast.keyword], names: list[str]
) -> _Evaluation:
    name, method = ast.unparse(function).removeprefix("nn."), ""
    if name not in ALL and isinstance(function, ast.Attribute) and function.attr in _METHODS:
        args, method = [function.value, *args], function.attr
    elif name not in ALL:
        raise ArgumentError(f"{where}: {name[:40]!r} is no operation")
    named = {str(word.arg): _part(word.value, names) for word in words}
    if len(named) < len(words):
        raise ArgumentError(f"{where}: {method or name} is given a keyword twice")
    parts = [_part(arg, names) for arg in args]

    def call(values: list[Any]) -> Any:
        given, options = [part(values) for part in parts], {k: named[k](values) for k in named}
        if not method:  # C's table takes a sequence of arrays one by one.
            is_sequence = name in ONE_BY_ONE and _starts_with_sequence(given)
            axis = {"axis": given.pop()} if is_sequence and len(given) == 2 else {}
            return apply(name, list(given[0]) if is_sequence else given, options | axis)
        try:
            return getattr(_array(where, given[0]), method)(*given[1:], **options)
        except TypeError as error:
            raise ArgumentError(f"{where}: {error}") from None

    return call


def _starts_with_sequence(given: list[Any]) -> bool:
    """Whether these are Python's arguments: a sequence, which may be an array, and any axis."""
    match given:
        case [tuple() | list()] | [tuple() | list(), _]:
            return True
        case [Array() as array] | [Array() as array, int()]:
            return bool(array.ndim)
    return False


def _binary(where: str, sign: ast.AST, left: _Evaluation, right: _Evaluation) -> _Evaluation:
    function = _OPERATORS[type(sign)]

    def part(values: list[Any]) -> Any:
        a, b = left(values), right(values)
        if type(a) is Array and type(b) in _OPERANDS:
            return function(a, b)
        return _operate(where, sign, [a, b])

    return part


def _operate(where: str, sign: ast.AST, operands: list[Any]) -> Any:
    if any(
        operand is None or isinstance(operand, str | tuple | list | slice | EllipsisType)
        for operand in operands
    ):
        raise ArgumentError(f"{where}: an operator takes arrays and numbers")
    if isinstance(sign, ast.Invert) and type(operands[0]) is bool:
        return not operands[0]  # As for an array. To Python, ~True is -2, which is true too.
    if isinstance(sign, ast.Pow | ast.LShift) and all(isinstance(n, int) for n in operands):
        base, count = operands
        growth = count if isinstance(sign, ast.LShift) else count * (abs(base).bit_length() - 1)
        if base and growth > _MOST_BITS:
            raise _too_large(where)
    try:
        result = _OPERATORS[type(sign)](*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ArgumentError(f"{where}: {error}") from None
    return _bounded(where, result)


def _bounded(where: str, value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        raise _too_large(where)
    return value


def _too_large(where: str) -> ArgumentError:
    return ArgumentError(f"{where}: this number is too large for any dtype")


def _too_deep() -> LimitError:
    return LimitError("the expression nests too deeply; split it up")
