"""Works out an expression that C gives as text, as one fused function."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..arrays.array import Array, dispatch
from ..arrays.fusion import fuse
from ..errors import ArgumentError, LimitError
from ..graph.functions import Function
from ..webgpu.threads import on_deep_stack
from .operations import FUSIBLE, apply

MAX_EXPRESSION = 16384
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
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
_OPERANDS = (Array, float, int, complex)
#: These mean something to an operation, so a caller may expect an expression to heed them too.
_KEYWORDS = frozenset(("axis", "keepdims", "dtype", "where", "initial", "ddof", "correction"))
_STORE = (Function("expression", lambda x: x, is_elementwise=True),)


#: Works out a part of an expression from the values of the arguments.
_Evaluation: TypeAlias = Callable[[Sequence[Any]], Any]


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


@functools.lru_cache(maxsize=256)
def _function(text: str, names: tuple[str, ...]) -> Callable[..., Any]:
    for name in _KEYWORDS.intersection(names):
        if not reads(text, name):
            raise ArgumentError(
                f"expression: the argument {name!r} would be ignored; write it in the expression, "
                f"as in f(x, {name}=...)"
            )
    whole = _part(_tree(text), names)
    return fuse(lambda *values: whole(values))


def _tree(text: str) -> ast.expr:
    if len(text) > MAX_EXPRESSION:
        raise LimitError(f"an expression has at most {MAX_EXPRESSION:,} characters")
    try:  # The parser recurses in C, and the caller's stack may be small.
        return on_deep_stack(lambda: ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ArgumentError(
            f"expression, column {error.offset}: bad syntax: {error.msg}; the syntax is Python's, "
            "as in (a > 0) & ~(b < 1)"
        ) from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None


def _part(node: ast.expr, names: tuple[str, ...]) -> _Evaluation:
    where = f"expression, column {node.col_offset + 1}"
    match node:
        case ast.Constant(int() | float() | complex() | str() | None as constant):
            _bounded(where, constant)
            return lambda _: constant
        case ast.Name(name):
            if name not in names:
                raise ArgumentError(f"{where}: there is no argument {name!r}")
            return operator.itemgetter(names.index(name))
        case ast.Tuple(items):
            parts = [_part(item, names) for item in items]
            return lambda values: tuple([part(values) for part in parts])
        case ast.Call(ast.Name(name), args, keywords) if all(word.arg for word in keywords):
            if name not in FUSIBLE:
                raise ArgumentError(f"{where}: {name!r} is no element-wise operation or reduction")
            named = {str(word.arg): _part(word.value, names) for word in keywords}
            if len(named) < len(keywords):
                raise ArgumentError(f"{where}: {name} is given a keyword twice")
            parts = [_part(arg, names) for arg in args]
            return lambda values: apply(
                name,
                [part(values) for part in parts],
                named and {key: part(values) for key, part in named.items()},
            )
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _binary(where, sign, _part(left, names), _part(right, names))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return _binary(where, comparison, _part(left, names), _part(right, names))
        case ast.UnaryOp(prefix, operand) if type(prefix) in _OPERATORS:
            inner = _part(operand, names)
            return lambda values: _operate(where, prefix, [inner(values)])
    raise ArgumentError(f"{where}: {ast.unparse(node)[:40]!r} cannot be in an expression")


def _binary(where: str, sign: ast.AST, left: _Evaluation, right: _Evaluation) -> _Evaluation:
    function = _OPERATORS[type(sign)]

    def part(values: Sequence[Any]) -> Any:
        a, b = left(values), right(values)
        if type(a) is Array and type(b) in _OPERANDS:
            return function(a, b)
        return _operate(where, sign, [a, b])

    return part


def _operate(where: str, sign: ast.AST, operands: list[Any]) -> Any:
    if any(operand is None or isinstance(operand, str | tuple) for operand in operands):
        raise ArgumentError(f"{where}: an operator takes arrays and numbers")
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
