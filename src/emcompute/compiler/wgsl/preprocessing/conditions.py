"""Works out the condition of an #if as C does: on signed and unsigned integers of 64 bits, where an
unknown name is 0. WGSL's suffixes and floats are taken too, since macros serve the source as well.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import arithmetic
from ..syntax import PRECEDENCE
from ..tokens import tokenize
from .macros import MacroError, Macros

_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|\d+)(u?l{0,2}|l{1,2}u|l?i)", re.IGNORECASE)
_SIGN_BIT = 1 << 63
_OPERATORS: dict[str, Callable[..., Any]] = {
    **arithmetic.FUNCTIONS,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "%": lambda a, b: a - b * int(arithmetic.divide(a, b)),
}
_PREFIXES: dict[str, Any] = {"+": operator.pos, "-": operator.neg, "~": operator.invert}


class _Integer(NamedTuple):
    number: Any
    is_unsigned: bool = False
    #: The reason why it has no value. This is an error unless `&&`, `||` or `?:` skips it.
    problem: str = ""


def holds(line: str, macros: Macros) -> bool:
    """Whether the condition in `line` is true. Raises MacroError if it is not valid."""
    parser = _ConditionParser(macros.expand(_with_defined_replaced(line, macros))[0])
    try:
        value = parser.conditional()
    except RecursionError:
        raise MacroError("the condition nests too deeply") from None
    parser.expect("")
    if value.problem:
        raise MacroError(f"the condition has no value: {value.problem}")
    return bool(value.number)


def _with_defined_replaced(line: str, macros: Macros) -> list[str]:
    waiting = [token.text for token in reversed(tokenize(line)) if token.kind != "end"]
    words = []
    while waiting:
        word = waiting.pop()
        if word == "defined":
            if waiting[-1:] == ["("] and waiting[-3:-2] == [")"]:
                waiting[-3:] = [waiting[-2]]
            name = waiting.pop() if waiting else ""
            if not name.isidentifier():
                raise MacroError("'defined' needs a name")
            word = "1" if name in macros.defined else "0"
        words.append(word)
    return words


class _ConditionParser:
    def __init__(self, text: str) -> None:
        self._waiting = tokenize(text)[::-1]

    def expect(self, text: str) -> None:
        if (found := self._waiting.pop().text) != text:
            raise _unexpected(found)

    def conditional(self) -> _Integer:
        condition = self._binary(0)
        if self._waiting[-1].text != "?":
            return condition
        self.expect("?")
        yes = self.conditional()
        self.expect(":")
        no = self.conditional()
        chosen = _converted(yes, no)[not condition.number]
        return chosen._replace(problem=condition.problem or chosen.problem)

    def _binary(self, loosest: int) -> _Integer:
        left = self._operand()
        while (level := PRECEDENCE.get(self._waiting[-1].text, -1)) >= loosest:
            left = _applied(self._waiting.pop().text, left, self._binary(level + 1))
        return left

    def _operand(self) -> _Integer:
        kind, text, _ = self._waiting.pop()
        if kind == "number":
            return _literal(text)
        if kind == "name":
            return _Integer(int(text == "true"))
        if text == "(":
            value = self.conditional()
            self.expect(")")
            return value
        if text != "!" and text not in _PREFIXES:
            raise _unexpected(text)
        value = self._operand()
        if text == "!":
            return _Integer(int(not value.number), problem=value.problem)
        return _computed(_PREFIXES[text], value)


def _unexpected(found: str) -> MacroError:
    if not found:
        return MacroError("the condition needs a whole expression")
    return MacroError(
        f"the condition cannot go on with '{found}'; it takes numbers, macros, defined() and "
        "operators"
    )


def _literal(text: str) -> _Integer:
    try:
        if not (match := _INTEGER.fullmatch(text)):
            return _Integer(float(arithmetic.literal(text).value))
        digits, suffix = match.groups()
        number = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    except (ArithmeticError, LookupError, ValueError, TypeError):
        raise MacroError(f"the condition has no value: {text[:40]} is no number") from None
    if number >> 64:
        raise MacroError(f"the condition has no value: {text[:40]} has over 64 bits")
    return _Integer(number, "u" in suffix.lower() or number >= _SIGN_BIT)


def _converted(a: _Integer, b: _Integer) -> tuple[_Integer, _Integer]:
    """C's usual arithmetic conversions: a float wins, and then an unsigned integer."""
    if isinstance(a.number, float) or isinstance(b.number, float):
        a, b = (_Integer(float(each.number), problem=each.problem) for each in (a, b))
    elif a.is_unsigned or b.is_unsigned:
        a, b = _unsigned(a.number, a.problem), _unsigned(b.number, b.problem)
    return a, b


def _unsigned(number: int, problem: str) -> _Integer:
    return _Integer(number % (2 * _SIGN_BIT), True, problem)


def _applied(symbol: str, a: _Integer, b: _Integer) -> _Integer:
    if symbol in ("&&", "||"):
        decisive = a if a.problem or bool(a.number) == (symbol == "||") else b
        return _Integer(int(bool(decisive.number)), problem=decisive.problem)
    if comparison := arithmetic.COMPARISONS.get(symbol):
        a, b = _converted(a, b)
        return _Integer(int(comparison(a.number, b.number)), problem=a.problem or b.problem)
    if symbol not in ("<<", ">>"):
        a, b = _converted(a, b)
    elif not 0 <= b.number < 64:
        return a._replace(problem=a.problem or b.problem or f"it shifts by {b.number}")
    return _computed(_OPERATORS[symbol], a, b)


def _computed(function: Callable[..., Any], first: _Integer, *others: _Integer) -> _Integer:
    """The result has the type of the first operand."""
    problem = next((each.problem for each in (first, *others) if each.problem), "")
    try:
        number = function(first.number, *[each.number for each in others])
    except ZeroDivisionError:
        return first._replace(problem=problem or "it divides by zero")
    except (ArithmeticError, TypeError, ValueError):
        return first._replace(problem=problem or "an operator that needs integers has a float")
    if first.is_unsigned:
        return _unsigned(number, problem)
    if isinstance(number, int) and not -_SIGN_BIT <= number < _SIGN_BIT:
        return first._replace(problem=problem or "a signed integer overflows 64 bits")
    return _Integer(number, problem=problem)
