"""Translates Python's expressions."""

import ast
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from contextlib import contextmanager
from operator import contains, getitem
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...arrays.functions import composite
from ...compiler.codegen import operations as op
from ...errors import ArgumentError, LimitError, UnsupportedError
from ...resident.surface import ResidentTexture
from ...resident.view import Resident
from .. import decompositions, sources
from ..constants import LARGEST_TABLE, is_watched
from . import arithmetic, library, memory, vectors
from .arithmetic import each, operated, truth
from .library import CallSite, operand
from .memory import ArrayPart
from .printing import Message, Shown
from .proofs import together
from .textures import Texels
from .values import LONGEST_VECTOR, NumberType, Traced, Vec, described, is_traced, leaves
from .variables import Variables
from .writer import Spot, Writer

OPERATORS: dict[type, op.Operation] = {
    ast.Add: op.ADD,
    ast.Sub: op.SUBTRACT,
    ast.Mult: op.MULTIPLY,
    ast.Div: op.DIVIDE,
    ast.FloorDiv: op.FLOOR_DIVIDE,
    ast.Mod: op.REMAINDER,
    ast.Pow: op.POW,
    ast.BitAnd: op.AND,
    ast.BitOr: op.OR,
    ast.BitXor: op.XOR,
    ast.LShift: op.LEFT_SHIFT,
    ast.RShift: op.RIGHT_SHIFT,
    ast.Lt: op.LESS,
    ast.LtE: op.LESS_EQUAL,
    ast.Gt: op.GREATER,
    ast.GtE: op.GREATER_EQUAL,
    ast.Eq: op.EQUAL,
    ast.NotEq: op.NOT_EQUAL,
    ast.USub: op.NEGATIVE,
    ast.Invert: op.INVERT,
}
COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3}
#: What the language lacks, and the way out.
_LACKING = {
    (
        ast.List,
        ast.ListComp,
        ast.GeneratorExp,
    ): "lists; use a tuple, or lang.local(n, dtype) and a loop",
    (
        ast.Dict,
        ast.DictComp,
        ast.Set,
        ast.SetComp,
    ): "dicts and sets; use arrays, or a global constant",
    (ast.Try, ast.TryStar, ast.Raise): "exceptions; use assert, or write a flag to an array",
    (ast.FunctionDef, ast.Lambda, ast.ClassDef): "definitions; put them outside the kernel",
    (ast.Import, ast.ImportFrom): "imports; put them outside the kernel",
    (ast.Global, ast.Nonlocal): "globals that it sets; pass an array, and write to that",
    (ast.Match,): "match statements; use if and elif",
}
#: Mistakes in the user's code that show as Python's own errors, on constants.
_MISTAKES = ArgumentError, UnsupportedError, ArithmeticError, LookupError, TypeError, ValueError


def refusal(node: ast.AST) -> str:
    lacking = next((text for kinds, text in _LACKING.items() if isinstance(node, kinds)), None)
    return f"a kernel has no {lacking or f'{type(node).__name__.lower()}; do that outside it'}"


def check_is_constant(name: str, value: Any) -> None:
    if isinstance(value, Resident | ResidentTexture):
        raise ArgumentError(
            f"'{name}' is no constant, as it is on the device; pass it as an argument"
        )
    if not is_watched(value):
        raise ArgumentError(
            f"'{name}' could change unseen; pass it as an array, or make it a tuple, a list, "
            f"a dict, a set or a NumPy array of up to {LARGEST_TABLE:,} bytes"
        )


class Expressions:
    """One call of a function, which is written out where it is called."""

    def __init__(self, k: Writer, function: FunctionType, path: tuple[Hashable, ...]) -> None:
        self.k, self.function, self.path = k, function, path
        self.definition = sources.definition_of(function)
        self.variables = Variables(k, path)
        self._locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        #: Whether some threads of a workgroup have returned.
        self.has_diverged = False

    def inlined(self, function: FunctionType, args: list[Any], named: Any, key: Hashable) -> Any:
        raise NotImplementedError

    @contextmanager
    def at(self, node: Any) -> Iterator[None]:
        """What is written, or refused, meanwhile belongs to this node."""
        k, outer = self.k, self.k.spot
        k.spot = spot = Spot(self.definition.text, self.definition.offset(node))
        try:
            yield
        except _MISTAKES as error:
            raise spot.text.error(str(error), spot.offset) from None
        except LimitError as error:
            if hasattr(error, "is_placed"):
                raise
            place = spot.text.locate(spot.offset)
            placed = LimitError(f"{place}: {error}\n{place.excerpt()}")
            placed.is_placed = True  # type: ignore[attr-defined]
            raise placed from None
        k.spot, k.progress = outer, k.progress + 1

    def part(self, node: Any) -> Any:
        """A value, or a part of an array that has not been loaded."""
        with self.at(node):
            if (method := getattr(self, f"_{type(node).__name__}", None)) is None:
                raise ArgumentError(refusal(node))
            return method(node)

    def value(self, node: Any) -> Any:
        found = self.part(node)
        with self.at(node):
            is_part = isinstance(found, ArrayPart) and not found.is_whole
            return memory.loaded(self.k, found) if is_part else found

    def operand(self, node: Any) -> Any:
        found = self.value(node)
        with self.at(node):
            return operand(self.k, found)

    def condition(self, node: Any) -> Traced | bool:
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                parts = [functools.partial(self.condition, each) for each in node.values]
                return truth(self.k, self._either(node, isinstance(node.op, ast.Or), parts))
            found = self.value(node)
            is_single = isinstance(found, ArrayPart) and not found.axes
            return truth(self.k, operand(self.k, found) if is_single else found)

    def branch(
        self, test: Traced | bool, then: Callable[[], Any], other: Callable[[], Any] | None
    ) -> None:
        k, variables = self.k, self.variables
        if not isinstance(test, Traced):
            (then if test else other or (lambda: None))()
            return
        before, was_divergent, ends = variables.now, k.is_divergent, []
        for outcome, body in ((True, then), (False, other)):
            variables.now, k.is_divergent = dict(before), was_divergent or test.type.varies
            variables.learn(k.prover.given(test, outcome))
            if body is not None:
                with k.when(test.value) if outcome else k.otherwise():
                    body()
            ends.append(variables.now)
        variables.meet(before, ends)
        k.is_divergent = was_divergent or self.has_diverged

    def _chosen(self, node: Any, test: Traced | bool, then: Any, other: Any) -> Any:
        """Only the arm that is chosen runs, since the other may have an index out of range."""
        if not isinstance(test, Traced):
            return then() if test else other()
        name = f"choice@{node.lineno}:{node.col_offset}:{node.end_col_offset}"
        assign = self.variables.assign
        self.branch(test, lambda: assign(name, then()), lambda: assign(name, other()))
        return self.variables.read(name)

    def _either(self, node: Any, is_or: bool, parts: Sequence[Callable[[], Any]]) -> Any:
        first, *rest = parts
        found = first()
        if not rest:
            return found
        tests = [truth(self.k, found)]

        def later() -> Any:
            tests.append(other := self._either(node, is_or, rest))
            return other

        arms = (lambda: found, later) if is_or else (later, lambda: found)
        result = self._chosen(node, tests[0], *arms)
        if all(isinstance(each, Traced) for each in (result, *tests)):
            facts = functools.reduce(together, [self.k.prover.given(x, not is_or) for x in tests])  # type: ignore[arg-type]
            self.k.prover.implied.setdefault(result.value, (facts, {}) if is_or else ({}, facts))
        return result

    def items(self, nodes: list[Any]) -> list[Any]:
        found = []
        for node in nodes:
            found += (
                self.unpacked(self.value(node.value))
                if isinstance(node, ast.Starred)
                else [self.value(node)]
            )
        return found

    def unpacked(self, x: Any) -> list[Any]:
        if not isinstance(found := operand(self.k, x) if type(x) is not tuple else x, tuple):
            raise ArgumentError(
                f"{described(x)} cannot be unpacked; a tuple or a vector can, and thread_id() is a "
                "tuple if the launch has a shape"
            )
        return [*found]

    def _outer(self, name: str, key: Hashable, get: Callable[[], Any]) -> Any:
        found = self.k.constants.read(key, get)
        if found is sources.UNSET:
            raise ArgumentError(f"'{name}' is not defined")
        check_is_constant(name, found)
        return found

    def combined(self, operator: ast.AST, a: Any, b: Any) -> Any:
        k = self.k
        if isinstance(operator, ast.Add) and _is_tuple(a) and _is_tuple(b):
            return a + b
        if isinstance(operator, ast.Mult) and _is_tuple(a) and type(b) is int:
            return a * b
        if (_is_tuple(a) or _is_tuple(b)) and not (isinstance(a, Vec) or isinstance(b, Vec)):
            raise ArgumentError("tuples have no arithmetic; make vectors with lang.vec(*items)")
        if isinstance(operator, ast.MatMult):
            return vectors.product(k, a, b)
        return vectors.folded(k, OPERATORS[type(operator)], (a, b))

    def _compared(self, operator: ast.AST, a: Any, b: Any) -> Any:
        k, is_negated = self.k, isinstance(operator, ast.IsNot | ast.NotIn | ast.NotEq)
        if isinstance(operator, ast.Is | ast.IsNot):
            if a is not None and b is not None and is_traced(a, b):
                raise ArgumentError("compare numbers with ==")
            if isinstance(a, ArrayPart) and isinstance(b, ArrayPart) and a.storage is b.storage:
                raise ArgumentError("a kernel cannot tell views of one array apart; pass a flag")
            return (a is b) != is_negated
        a, b = operand(k, a), operand(k, b)
        is_equality = isinstance(operator, ast.Eq | ast.NotEq)
        is_membership = isinstance(operator, ast.In | ast.NotIn)
        if not is_traced(a, b) and not any(isinstance(x, Vec | ArrayPart) for x in (a, b)):
            if is_membership:
                return k.constants.outcome(contains, b, a) != is_negated
            return k.constants.outcome(arithmetic.PYTHONS[OPERATORS[type(operator)]], a, b)
        if is_membership:
            if not isinstance(b, tuple | set | frozenset | dict):
                raise ArgumentError(
                    f"'in' takes a tuple, a vector, a list, a set or a dict, not {described(b)}; "
                    "compare with <= and <, or write a loop"
                )
            tests = [truth(k, self._compared(ast.Eq(), a, item)) for item in b]
            found = vectors.folded(k, op.OR, [False, *tests])
        elif is_equality and _is_tuple(a) and _is_tuple(b):
            tests = [truth(k, self._compared(ast.Eq(), x, y)) for x, y in zip(a, b, strict=False)]
            found = vectors.folded(k, op.AND, [len(a) == len(b), *tests])
        else:
            return self.combined(operator, a, b)
        return negated(k, found) if is_negated else found

    def attribute(self, owner: Any, name: str) -> Any:
        k = self.k
        if isinstance(owner, ArrayPart) and name in (owner.dtype.names or ()):
            return memory.subscripted(k, owner, name)
        if isinstance(owner, ArrayPart | Vec | Texels) and name in ("shape", "ndim", "size"):
            shape = library.shape_of(owner)
            if name == "size":
                return vectors.folded(k, op.MULTIPLY, (1, *shape))
            return shape if name == "shape" else len(shape)
        if isinstance(owner, ArrayPart) and name == "dtype":
            return owner.dtype
        if isinstance(owner, Texels) and name == "sample":
            return KernelMethod(owner.sample)
        if isinstance(owner, ArrayPart) or (isinstance(owner, np.ndarray) and name in COMPONENTS):
            owner = operand(k, owner)
        if isinstance(owner, Vec | Traced):
            return self._of_numbers(owner, name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        is_property = isinstance(getattr(type(owner), name, None), property)
        if is_property and any(isinstance(x, Traced | ArrayPart | Texels) for x in leaves(owner)):
            raise ArgumentError(f"a kernel cannot run the property {name}; use a function")
        if isinstance(owner, ArrayPart | Texels | Message):
            raise ArgumentError(f"{described(owner)} has no attribute '{name}' in a kernel")
        package = owner.__name__.partition(".")[0] if isinstance(owner, ModuleType) else None
        if package in ("math", "numpy", "emcompute") and hasattr(owner, name):
            return getattr(owner, name)  # These never change.
        if inspect.ismethod(found := getattr(owner, name, None)) or (
            inspect.isbuiltin(found) and not isinstance(owner, ModuleType)
        ):
            raise ArgumentError(f"a kernel cannot call the method {name}; use a function")
        return self._outer(
            name, (id(owner), name), functools.partial(getattr, owner, name, sources.UNSET)
        )

    def _of_numbers(self, x: Any, name: str) -> Any:
        k = self.k
        if isinstance(x, Vec) and name in COMPONENTS:
            return vectors.item(k, x, COMPONENTS[name], "the vector")
        if name in ("real", "imag"):
            return each(functools.partial(library.part, k, int(name == "imag")), x)
        if name == "T":
            return vectors.transposed(x) if isinstance(x, Vec) else x
        if name == "dtype":
            return k.type_of(next(leaves(x))).dtype
        if name == "copy":
            return KernelMethod(lambda: each(lambda number: number, x))
        if name == "conjugate":
            return KernelMethod(lambda: each(functools.partial(operated, k, op.CONJUGATE), x))
        if extreme := {"min": op.MINIMUM, "max": op.MAXIMUM}.get(name):
            return KernelMethod(lambda: vectors.folded(k, extreme, leaves(x)))
        functions = {
            "sum": np.sum,
            "dot": np.dot,
            "any": any,
            "all": all,
            "astype": composite.astype,
        }
        if name not in functions:
            raise ArgumentError(f"{described(x)} has no attribute '{name}' in a kernel")
        own, site = x if name in ("astype", "dot") else Vec(leaves(x)), CallSite(None, "", True)
        return KernelMethod(
            lambda *args: library.called(k, functions[name], [own, *args], {}, site)
        )

    def subscript(self, whole: Any, key: Any, name: str) -> Any:
        k = self.k
        if isinstance(whole, Texels):
            return whole.load(key)
        if not isinstance(whole, ArrayPart | Vec | Traced) and not is_traced(key):
            get = functools.partial(getitem, whole, key)
            is_watched_whole = isinstance(whole, Sized | type)
            return get() if is_watched_whole else self._outer(name, (id(whole), repr(key), 0), get)
        is_table = False
        if isinstance(whole, list | tuple):
            whole = operand(k, whole)
            is_table = is_traced(key) and not is_traced(whole) and len(whole) > LONGEST_VECTOR
        if isinstance(whole, np.ndarray) or is_table:
            whole = memory.table(k, name, whole)
        if isinstance(whole, ArrayPart):
            return memory.subscripted(k, whole, key)
        return vectors.item(k, whole, key, name)

    def call(self, node: ast.Call, label: str = "", is_used: bool = True) -> Any:
        with self.at(node):
            function, args = self.value(node.func), self.items(node.args)
            if not all(each.arg for each in node.keywords):
                raise ArgumentError("a kernel has no ** in a call; name each argument")
            named: Any = {each.arg: self.value(each.value) for each in node.keywords}
            key = node.lineno, node.col_offset, node.end_col_offset
            if isinstance(function, KernelMethod):
                return function.run(*[operand(self.k, x) for x in args], **named)
            if function is getattr and len(args) == 2 and isinstance(args[1], str):
                return self.attribute(*args)
            if own := decompositions.counterpart(function):
                return self.inlined(own, [library.small_matrix(self.k, args, named)], {}, key)
            is_helper = getattr(function, "__module__", None) == decompositions.__name__
            if is_helper or sources.is_users(function):
                return self.inlined(function, args, named, key)
            return library.called(
                self.k, function, args, named, CallSite((self.path, key), label, is_used)
            )

    # Each kind of node

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        if node.id in self._locals:
            return self.variables.read(node.id)
        return self._outer(
            node.id, (self.function, node.id), sources.getter(self.function, node.id)
        )

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self.items(node.elts))

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.part(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.part(node.value), self.key(node.slice), name_of(node))

    def key(self, node: Any) -> Any:
        found = self.value(node)
        return operand(self.k, found) if isinstance(found, ArrayPart) else found

    def _Slice(self, node: ast.Slice) -> slice:
        parts = [each and self.value(each) for each in (node.lower, node.upper, node.step)]
        if is_traced(*parts):
            raise ArgumentError("a slice in a kernel has constant bounds; add to the index instead")
        return slice(*parts)

    def _BinOp(self, node: ast.BinOp) -> Any:
        return self.combined(node.op, self.operand(node.left), self.operand(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negated(self.k, self.condition(node.operand))
        x = self.operand(node.operand)
        if isinstance(node.op, ast.UAdd):
            return self.combined(ast.Mult(), x, 1)
        return each(functools.partial(operated, self.k, OPERATORS[type(node.op)]), x)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        parts = [functools.partial(self.value, each) for each in node.values]
        return self._either(node, isinstance(node.op, ast.Or), parts)

    def _Compare(self, node: ast.Compare) -> Any:
        values = [self.value(node.left)]

        def link(operator: ast.AST, right: Any) -> Any:
            values.append(self.value(right))
            return self._compared(operator, *values[-2:])

        links = zip(node.ops, node.comparators, strict=True)
        return self._either(node, False, [functools.partial(link, *each) for each in links])

    def _IfExp(self, node: ast.IfExp) -> Any:
        arms = [functools.partial(self.value, each) for each in (node.body, node.orelse)]
        return self._chosen(node, self.condition(node.test), *arms)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.variables.assign(node.target.id, found := self.value(node.value))
        return found

    def _Call(self, node: ast.Call) -> Any:
        return self.call(node)

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        found = Message()
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                form = (part.format_spec and self.value(part.format_spec)) or ""
                if not isinstance(form, str):
                    raise ArgumentError("a format is a constant")
                convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(part.conversion)
                found.append(Shown(self.operand(part.value), convert, form))
            else:
                found.append(Shown(self.value(part)))
        if is_traced(*[each.value for each in found]):
            return found
        return "".join([format(convert(x) if convert else x, form) for x, convert, form in found])


class KernelMethod:
    """A method of a value in the kernel, with that value."""

    description = "a method"

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run


def _is_tuple(x: Any) -> bool:
    """Whether it is a plain or a named tuple, and no vector."""
    return isinstance(x, tuple) and not isinstance(x, Vec)


def negated(k: Writer, test: Traced | bool) -> Traced | bool:
    if not isinstance(test, Traced):
        return not test
    found = Traced(~test.value, NumberType.whole(test.type.dtype, True, test.type.varies))
    k.prover.implied[found.value] = k.prover.given(test, True), k.prover.given(test, False)
    return found


def name_of(node: Any) -> str:
    """The name that a chain of subscripts and attributes starts with."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else "items"
