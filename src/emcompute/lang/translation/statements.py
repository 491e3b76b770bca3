"""Translates Python's statements, and calls of the user's own functions."""

import ast
import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.ir import Register, bool_
from ...errors import ArgumentError, CompileError
from .. import sources
from . import counting, library, memory, updates, vectors
from .annotations import annotated
from .arithmetic import operated
from .expressions import (
    COMPONENTS,
    OPERATORS,
    Expressions,
    check_is_constant,
    name_of,
    negated,
    refusal,
)
from .library import operand
from .memory import ArrayPart
from .textures import Texels
from .values import (
    LONGEST_VECTOR,
    RowCopy,
    Traced,
    Vec,
    described,
    is_traced,
    leaves,
    varies,
)
from .variables import Bindings
from .writer import Writer

_RESULT = "result@"


class _Destination(NamedTuple):
    """What reads a subscript or an attribute, what writes it, and what it is of an array."""

    read: Callable[[], Any]
    write: Callable[[Any], None]
    part: ArrayPart | None = None


class _OpenLoop:
    def __init__(self, key: Hashable) -> None:
        #: The flag that says that its threads do not all take the same steps.
        self.key = key
        #: The variables at each `break`, and at each `continue` and the end of the body.
        self.exits: list[Bindings] = []
        self.repeats: list[Bindings] = []


class Statements(Expressions):
    def __init__(
        self,
        k: Writer,
        function: FunctionType,
        path: tuple[Hashable, ...] = (),
        callers: tuple[Any, ...] = (),
    ) -> None:
        super().__init__(k, function, path)
        self._callers = callers
        self._statement: ast.AST = self.definition.tree
        self._loops: list[_OpenLoop] = []
        self._block = k._module.blocks[-1]
        #: The variables at each `return` so far, and whether this thread has passed one.
        self._returns: list[dict[str, Any]] = []
        self._has_returned: Register | None = None
        if path and k.assumes(("returns early", path)):
            self._has_returned = k.variable("has_returned", bool_)

    def run(self, arguments: dict[str, Any]) -> Any:
        """Write the function's body. Gives what it returns."""
        k, tree, variables = self.k, self.definition.tree, self.variables
        was_divergent = k.is_divergent
        self._annotations = sources.annotations_of(self.function)
        with self.at(tree):
            if not isinstance(tree, ast.FunctionDef):
                raise ArgumentError("a kernel has no async functions; use def")
        parameters = [*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs]
        for parameter in parameters:
            with self.at(parameter):
                name, annotation = parameter.arg, self._annotations.get(parameter.arg, Any)
                arguments[name] = annotated(k, f"'{name}'", arguments[name], annotation)
        for name, value in arguments.items():
            self._bind(name, value)
        self.block(tree.body)
        k.is_divergent = was_divergent
        if not self.path or not any(_RESULT in each for each in self._returns):
            return None
        with self.at(tree):
            if variables.now is not None or not all(_RESULT in each for each in self._returns):
                raise ArgumentError(
                    f"{tree.name} returns a value on only some paths; end each with one"
                )
            if not k.assumes(("returns early", self.path)):
                return self._returns[-1][_RESULT]
            variables.meet({}, self._returns)
            return variables.read(_RESULT)

    def inlined(self, function: FunctionType, args: list[Any], named: Any, key: Hashable) -> Any:
        # One function may rightly run inside itself, on another function or in another closure.
        call = function, [x for x in leaves((*args, *named.values())) if inspect.isroutine(x)]
        if call in self._callers:
            raise ArgumentError(
                f"{function.__name__} calls itself, and a GPU has no stack; use a loop, and keep "
                "what is still to do in lang.local(n, dtype)"
            )
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self.k.constants.read((id(function), name), functools.partial(getattr, function, name))
        try:
            given = inspect.signature(function, follow_wrapped=False).bind(*args, **named)
        except TypeError as error:
            raise ArgumentError(f"{function.__name__}: {error}") from None
        passed = {*given.arguments}
        given.apply_defaults()
        for name in given.arguments.keys() - passed:
            check_is_constant(name, given.arguments[name])
        caller = self.k.spot
        try:
            found = Statements(self.k, function, (*self.path, key), (*self._callers, call)).run(
                given.arguments
            )
        except CompileError as error:
            place = caller.text.locate(caller.offset)
            error.args = (f"{error}\n{place}: it is called here\n{place.excerpt()}",)
            raise
        self.k.comment(caller)
        return found

    def block(self, statements: list[Any]) -> None:
        k, variables = self.k, self.variables
        for position, statement in enumerate(statements):
            if variables.now is None:
                return
            count = len(self._returns)
            with self.at(statement):
                if (method := getattr(self, f"_{type(statement).__name__}", None)) is None:
                    raise ArgumentError(refusal(statement))
                if not (
                    isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                ):
                    k.comment(k.spot)
                    self._statement = statement
                    method(statement)
            if len(self._returns) == count or self._has_returned is None:
                continue
            # WGSL has no jump out of a function that is written in line.
            if self._loops and isinstance(statement, ast.For | ast.While):
                with k.when(self._has_returned.value):
                    k.break_()
            elif not self._loops and variables.now is not None:
                before = dict(variables.now)
                with k.when(~self._has_returned.value):
                    self.block(statements[position + 1 :])
                variables.meet(before, [variables.now])
                return

    # Assignments

    def _bind(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray) and max(value.shape, default=0) <= LONGEST_VECTOR:
            value = operand(self.k, value)
        self.variables.assign(name, value)

    def _place(self, target: Any) -> _Destination:
        """Indices are taken once."""
        k, keys, node = self.k, list[Any](), target
        while isinstance(node, ast.Subscript | ast.Attribute):
            keys.insert(0, node)
            node = node.value
        whole, name, path = self.part(node), name_of(node), list[Any]()
        is_variable = isinstance(whole, Vec) and isinstance(node, ast.Name)
        for step in keys:
            is_attribute = isinstance(step, ast.Attribute)
            key = step.attr if is_attribute else self.key(step.slice)
            if isinstance(whole, Texels) and step is target and not is_attribute:
                return _Destination(
                    functools.partial(whole.load, key), functools.partial(whole.store, key)
                )
            is_component = is_attribute and key in COMPONENTS
            if isinstance(whole, Vec):
                path += (
                    [COMPONENTS[key]] if is_component else key if isinstance(key, tuple) else [key]
                )
            elif isinstance(whole, ArrayPart):
                whole = memory.subscripted(
                    k, whole, COMPONENTS[key] if is_component and not whole.dtype.names else key
                )
            elif step is not target and isinstance(whole, tuple):
                whole = (
                    self.attribute(whole, key) if is_attribute else self.subscript(whole, key, name)
                )
            else:
                raise ArgumentError(
                    f"'{name}' is {described(whole)}, which a kernel cannot change; pass an array"
                )
        if isinstance(whole, ArrayPart):
            load = functools.partial(memory.loaded, k, whole)
            return _Destination(load, functools.partial(memory.store, k, whole), whole)
        if not is_variable:
            raise ArgumentError("only a vector that has a name of its own can be changed")
        if isinstance(whole, RowCopy):
            raise ArgumentError(
                f"'{name}' was read from an array, which NumPy would change too, and a kernel "
                "would not; assign to the array with all its indices, or take a .copy()"
            )
        self._check_is_read(target, whole)
        return _Destination(
            lambda: vectors.item(k, whole, tuple(path), name),
            lambda value: self._bind(name, vectors.with_item(k, whole, path, value, name)),
        )

    def _check_is_read(self, target: Any, old: Any) -> None:
        """A vector is a value, so a change that is meant for an array or a caller would be lost."""
        name, tree = name_of(target), self.definition.tree
        is_given = name in [each.arg for each in ast.walk(tree.args) if isinstance(each, ast.arg)]
        if not isinstance(old, Vec if is_given else RowCopy):
            return
        for node in {*ast.walk(tree)} - {*ast.walk(self._statement)}:
            is_read = getattr(node, "id", None) == name and isinstance(node.ctx, ast.Load)  # type: ignore[attr-defined]
            if is_read and (
                self._loops or self.definition.offset(node) > self.definition.offset(target)
            ):
                return
        raise ArgumentError(
            f"'{name}' is a copy, and nothing reads this change to it; assign to the array, or "
            "return the vector"
        )

    def _assign(self, target: Any, value: Any) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                self._bind(target.id, value)
            elif isinstance(target, ast.Tuple | ast.List):
                if len(items := self.unpacked(value)) != len(target.elts):
                    raise ArgumentError(
                        f"{described(value)} cannot be unpacked into {len(target.elts)} names"
                    )
                for part, item in zip(target.elts, items, strict=True):
                    self._assign(part, item)
            elif isinstance(target, ast.Starred):
                raise ArgumentError("a starred name would be a list; take a slice of the tuple")
            else:
                self._place(target).write(operand(self.k, value))

    def _Assign(self, node: ast.Assign) -> None:
        if isinstance(node.value, ast.Call):
            value = self.call(node.value, name_of(node.targets[0]))
        else:
            value = self.value(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            value, annotation = self.value(node.value), self.value(node.annotation)
            self._assign(
                node.target, annotated(self.k, f"'{name_of(node.target)}'", value, annotation)
            )

    def _AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name) and not isinstance(
            old := self.value(node.target), ArrayPart
        ):
            if isinstance(old, np.ndarray | list):
                raise ArgumentError(
                    f"'{node.target.id}' is a constant, which this would change; write a = a + b"
                )
            self._check_is_read(node.target, old)
            self._bind(node.target.id, self.combined(node.op, old, self.operand(node.value)))
        else:
            read, write, part = self._place(node.target)
            if part is None or updates.is_own(self.k, part):
                write(self.combined(node.op, read(), self.operand(node.value)))
            else:
                right = functools.partial(self.operand, node.value)
                updates.update(self.k, part, OPERATORS.get(type(node.op)), right)

    # Other simple statements

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call):
            self.call(node.value, is_used=False)
        else:
            self.value(node.value)

    def _Pass(self, _: ast.Pass) -> None:
        pass

    def _Assert(self, node: ast.Assert) -> None:
        test = self.condition(node.test)
        is_text = isinstance(node.msg, ast.Constant)
        if test is not True:
            detail = str(node.msg.value) if is_text else ast.unparse(node.test)  # type: ignore[union-attr]
            self.k.check(self.k.traced(test).value, varies(test), "assert", detail)

    def _Return(self, node: ast.Return) -> None:
        k, variables = self.k, self.variables
        value = node.value and self.value(node.value)
        if value is not None and not self.path:
            raise ArgumentError("a kernel returns nothing; write the result to an array")
        if self.path and "return" in self._annotations:
            value = annotated(k, "the result", value, self._annotations["return"])
        if value is not None:
            variables.assign(_RESULT, value)
        is_early = k._module.blocks[-1] is not self._block or bool(self._returns)
        if is_early and not self.path:
            k.leave()
        elif is_early and k.notes(("returns early", self.path)):
            self._has_returned.value = True  # type: ignore[union-attr]
            if self._loops:
                k.break_()
        self.has_diverged |= k.is_divergent
        self._returns.append(variables.now)
        self._leave(self._loops)

    def _leave(self, loops: list[_OpenLoop]) -> None:
        for loop in loops if self.k.is_divergent else ():
            self.k.notes(loop.key)
        self.variables.now = None

    def _Break(self, _: ast.Break) -> None:
        self.k.break_()
        self._loops[-1].exits.append(self.variables.now)
        self._leave(self._loops[-1:])

    def _Continue(self, _: ast.Continue) -> None:
        self.k.continue_()
        self._loops[-1].repeats.append(self.variables.now)
        self._leave(self._loops[-1:])

    # Control

    def _If(self, node: ast.If) -> None:
        other = functools.partial(self.block, node.orelse) if node.orelse else None
        self.branch(self.condition(node.test), functools.partial(self.block, node.body), other)

    @contextlib.contextmanager
    def _loop(self, node: ast.For | ast.While, is_varying: bool) -> Iterator[_OpenLoop]:
        """Its body is to be written meanwhile, and each way out added to `exits`."""
        k, variables = self.k, self.variables
        if node.orelse:
            raise ArgumentError("a loop in a kernel has no else; set a flag before break")
        loop = _OpenLoop(("divergent", self.path, node.lineno, node.col_offset))
        stored = [each for each in ast.walk(node) if isinstance(getattr(each, "ctx", 0), ast.Store)]
        changed = {
            name_of(each)
            for each in stored
            if isinstance(each, ast.Name) or variables.is_vector(name_of(each))
        }
        carried = variables.unsettle(changed)
        before, was_divergent = dict(variables.now), k.is_divergent
        self._loops.append(loop)
        k.loops += 1
        k.is_divergent |= is_varying or k.assumes(loop.key)
        yield loop
        self._loops.pop()
        k.loops -= 1
        for end, name in itertools.product(filter(None, loop.repeats), carried):
            variables.hold(name, end)
        variables.meet(before, loop.exits)
        k.is_divergent = was_divergent or self.has_diverged

    def _While(self, node: ast.While) -> None:
        k, variables = self.k, self.variables
        with self._loop(node, False) as loop, k.while_():
            test = self.condition(node.test)
            if test is not True:
                with k.when(k.traced(negated(k, test)).value):
                    k.break_()
                loop.exits.append(dict(variables.now))
            if isinstance(test, Traced):
                variables.learn(k.prover.given(test, True))
            if varies(test):
                k.notes(loop.key)
            k.leave_if_failed()
            self.block(node.body)
            loop.repeats.append(variables.now)

    def _For(self, node: ast.For) -> None:
        k, variables = self.k, self.variables
        with self.at(node.iter):
            (start, stop, step), item = self._sequence(node.iter)
        first, last, stride = map(k.type_of, (start, stop, step))
        always_runs = (
            first.high < last.low if stride.low > 0 else stride.high < 0 and first.low > last.high
        )
        with self._loop(node, varies(start, stop, step)) as loop:
            loop.exits += [] if always_runs else [dict(variables.now)]
            with counting.counted(k, name_of(node.target), start, stop, step) as counter:
                self._assign(node.target, item(counter))
                self.block(node.body)
            loop.repeats.append(variables.now)
            loop.exits += loop.repeats

    def _sequence(self, node: Any) -> tuple[tuple[Any, ...], Callable[[Any], Any]]:
        """The range of a loop's counter, and what gives the item at a value of the counter."""
        k, bound = self.k, functools.partial(counting.bound, self.k)
        function, args = None, []
        if isinstance(node, ast.Call):
            function, args = self.value(node.func), node.args
            if function is enumerate and [each.arg for each in node.keywords] == ["start"]:
                args = [*args, node.keywords[0].value]
            elif node.keywords:
                function = None
        if function is enumerate and len(args) in (1, 2):
            (start, stop, step), item = self._sequence(args[0])
            first = [bound(self.operand(each)) for each in args[1:]]

            def numbered(n: Any) -> tuple[Any, Any]:
                passed = operated(k, op.SUBTRACT, n, start)
                count = operated(k, op.FLOOR_DIVIDE, passed, step)
                return vectors.folded(k, op.ADD, [count, *first]), item(n)

            return (start, stop, step), numbered
        if function is reversed and len(args) == 1:
            (start, stop, step), item = self._sequence(args[0])
            if is_traced(step) or step != 1:
                raise ArgumentError(
                    "only a range with a step of 1 can be reversed; give a negative step"
                )
            return (*[operated(k, op.SUBTRACT, x, 1) for x in (stop, start)], -1), item
        if function is range and 1 <= len(given := [operand(k, x) for x in self.items(args)]) <= 3:
            bounds = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
            return tuple(map(bound, bounds)), lambda n: n
        items = self.value(node)
        if isinstance(items, range):
            return tuple(map(bound, (items.start, items.stop, items.step))), lambda n: n
        if not isinstance(items, ArrayPart | tuple | list | np.ndarray):
            raise ArgumentError(
                f"a loop is over a range, a tuple or an array, not {described(items)}"
            )

        def at(counter: Any) -> Any:
            found = self.subscript(items, counter, name_of(node))
            return memory.loaded(k, found) if isinstance(found, ArrayPart) else found

        return (0, library.length(items), 1), at
