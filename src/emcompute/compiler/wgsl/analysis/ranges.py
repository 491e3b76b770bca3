"""Works out between which values each integer expression lies, wherever that can be proved.

A range holds for every thread and every input. It is what lets a bounds check be left out, so
whatever is in doubt gets the whole range of its type.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import TypeAlias

from ..arithmetic import TypedNumber
from ..interface import Interface
from ..resolver import flattened
from ..tree import LOOPS, Declaration, Expr, Statement
from ..types import ScalarType, VectorType, concrete
from . import flow, intervals
from .intervals import Interval

#: A local, and one of its components or "" for all of it.
_Component: TypeAlias = tuple[Declaration, str]
#: What is known at a point of a function, where None marks a fact that no longer holds. A branch
#: records only its changes, so it costs no more than its own text however many variables there are.
_Facts: TypeAlias = ChainMap[_Component, Interval | None]
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Ranges:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._found: dict[Expr, Interval] = {}
        #: The ranges that hold wherever the name is in scope.
        self._fixed: dict[_Component, Interval] = {}
        self._on_entry: dict[Statement, dict[Declaration, Interval | None]] = {}
        #: For each local, the offsets of the comparisons that have narrowed its range.
        self._narrowings: dict[Declaration | None, list[int]] = {}
        for function in interface.typed_functions:
            self._addressed = flow.addressed(function)
            self._statement(function.body, ChainMap())

    def __getitem__(self, node: Expr) -> Interval:
        """For a vector, the range of all its components."""
        return self._found.get(node) or intervals.of_type(node.type)

    def on_entry(self, loop: Statement, variable: Declaration) -> Interval | None:
        """The range of a variable that a loop assigns to, before the first iteration."""
        return self._on_entry[loop].get(variable)

    def is_narrowed_in(self, loop: Statement, value: Expr) -> bool:
        """Whether its range may rest on a condition in a loop, and so not hold before the loop."""
        offsets = [at for node in value.walk() for at in self._narrowings.get(node.local, ())]
        return any(map(loop.contains, offsets))

    def _statement(self, statement: Statement, facts: _Facts) -> None:
        """Turn the facts before a statement into those after it."""
        kind = statement.kind
        if kind == "block":
            for part in statement.parts:
                is_continuing = statement.loop is not None and part is statement.loop.update
                if not is_continuing:
                    self._statement(part, facts)
        elif kind in LOOPS:
            self._loop(statement, facts)
        elif kind == "if":
            self._branches(statement, facts)
        else:
            for value in statement.values:
                self._evaluate(value, facts)
            for part in statement.parts:
                self._statement(part, facts.new_child())
            if statement.declared is not None:
                self._declare(statement.declared, facts)
            elif kind == "assign":
                self._assign(statement, facts)
            elif kind == "switch":
                _forget(facts, statement)

    def _branches(self, statement: Statement, facts: _Facts) -> None:
        remaining = facts.new_child()
        ends: list[Mapping[_Component, Interval | None]] = []
        for number, branch in enumerate(statement.parts):
            inside, conditions = remaining.new_child(), statement.values[number : number + 1]
            for condition in conditions:
                self._evaluate(condition, remaining)
                self._assume(condition, True, inside)
            self._statement(branch, inside)
            if flow.completes(branch):
                ends.append({**remaining.maps[0], **inside.maps[0]})
            for condition in conditions:  # Only now, since `inside` sees through to `remaining`.
                self._assume(condition, False, remaining)
        if len(statement.parts) == len(statement.values):
            ends.append(remaining.maps[0])
        for key in {key for end in ends for key in end}:
            before = facts.get(key)
            known = [found for end in ends if (found := end.get(key, before)) is not None]
            facts[key] = intervals.hull(known) if len(known) == len(ends) else None

    def _loop(self, loop: Statement, facts: _Facts) -> None:
        if loop.setup is not None:
            self._statement(loop.setup, facts)
        assigned = flow.assignments(loop)
        self._on_entry[loop] = before = {each: facts.get((each, "")) for each in assigned}
        _forget(facts, loop)
        trial = self._iteration(loop, facts)
        moving: list[tuple[Statement, Interval]] = []
        for variable, changes in assigned.items():
            first = before[variable]
            if first is not None and (kept := self._invariant(loop, changes, first, trial)):
                facts[variable, ""] = kept
                moving.append((changes[0], first))
        inside = self._iteration(loop, facts)
        for change, first in moving:
            self._skip_to_last_step(change, first, inside)
        self._statement(loop.parts[0], inside)
        if loop.update is not None:
            later = facts.new_child()
            _forget(later, loop)
            self._statement(loop.update, later)

    def _iteration(self, loop: Statement, facts: _Facts) -> _Facts:
        inside = facts.new_child()
        for condition in loop.values:
            self._evaluate(condition, inside)
            self._assume(condition, True, inside)
        return inside

    def _invariant(
        self, loop: Statement, changes: list[Statement], first: Interval, inside: _Facts
    ) -> Interval | None:
        """A variable that only moves one way, without wrapping, keeps one end of its range."""
        change = changes[0]
        target, operator, operand = update_of(change)
        if len(changes) > 1 or change.loop is not loop or (key := self._key(target)) is None:
            return None
        if operator in (">>", "/") and operand is not None and first.low >= 0:
            is_shrinking = operator == ">>" or self._evaluate(operand, ChainMap()).low > 0
            return Interval(0, first.high) if is_shrinking else None
        whole = intervals.of_type(target.type)
        step = Interval(1, 1) if operand is None else self._evaluate(operand, ChainMap())
        if operator not in ("+", "-") or step.low < 0:
            return None
        current = inside.get(key) or whole
        if operator == "+":
            may_wrap = current.high + step.high > whole.high
            return None if may_wrap else Interval(first.low, whole.high)
        may_wrap = current.low - step.high < whole.low
        return None if may_wrap else Interval(whole.low, first.high)

    def _skip_to_last_step(self, change: Statement, first: Interval, inside: _Facts) -> None:
        """Tighten a counter's range: counting from 0 by 8 while below 32, it stops at 24."""
        target, operator, operand = update_of(change)
        key, step = self._key(target), Interval(1, 1) if operand is None else self[operand]
        if key and operator == "+" and first.low == first.high and 0 < step.low == step.high:
            low, high = inside.get(key) or intervals.of_type(target.type)
            inside[key] = Interval(low, max(low, high - (high - first.low) % step.low))

    def _declare(self, declared: Declaration, facts: _Facts) -> None:
        value = declared.value
        if declared.kind == "var":
            if value is not None and declared not in self._addressed and _is_scalar(value):
                facts[declared, ""] = self[value]
        elif value is not None and not declared.is_pointer:
            self._fixed[declared, ""] = low, high = self[value]
            kind = self._interface.inference.type_of(declared)
            if low == high and declared.kind == "let" and isinstance(kind, ScalarType):
                self._interface.resolver.values[declared] = TypedNumber(low, kind.name)

    def _assign(self, statement: Statement, facts: _Facts) -> None:
        target = statement.values[0]
        _forget(facts, statement)
        if target.kind == "name" and _is_scalar(target) and (key := self._key(target)):
            if statement.operator == "=":
                facts[key] = self[statement.values[1]]
            else:
                _, operator, operand = update_of(statement)
                step = Interval(1, 1) if operand is None else self[operand]
                result = intervals.apply(operator, [self[target], step])
                facts[key] = intervals.fitted(result, target.type)

    def _key(self, node: Expr) -> _Component | None:
        """A node's key in the facts. Only scalars that no pointer can change have one."""
        base, component = (node.children[0], node.text) if node.kind == "member" else (node, "")
        local = base.local if base.kind == "name" else None
        if local is None or local.is_pointer or local in self._addressed or not _is_scalar(node):
            return None
        return None if component and local.kind == "var" else (local, component)

    def _assume(self, condition: Expr, holds: bool, facts: _Facts) -> None:
        waiting = [(condition, holds)]
        for node, is_true in waiting:
            if node.kind == "unary" and node.text == "!":
                waiting.append((node.children[0], not is_true))
            elif node.kind == "binary" and node.text in (("&&", "&") if is_true else ("||", "|")):
                waiting += [(child, is_true) for child in node.children]
            elif node.kind == "binary" and node.text in _NEGATED:
                left, right = node.children
                relation = node.text if is_true else _NEGATED[node.text]
                sides = (left, right, relation), (right, left, MIRRORED[relation])
                for side, other, seen in sides:
                    if (key := self._key(side)) and intervals.is_integer(side.type):
                        own = facts.get(key) or self[side]
                        facts[key] = intervals.narrowed(own, seen, self[other])
                        if facts[key] != own:
                            self._narrowings.setdefault(key[0], []).append(node.at)

    def _evaluate(self, value: Expr, facts: _Facts) -> Interval:
        for node in value.walk():
            if intervals.is_integer(node.type):
                known = facts.get(key) if (key := self._key(node)) else None
                found = known or self._constant(node) or self._derived(node)
                is_abstract = node.is_constant and concrete(node.type) is not node.type
                fitted = intervals.fitted(found, node.type)
                self._found[node] = found if found and is_abstract else fitted
        return self[value]

    def _constant(self, node: Expr) -> Interval | None:
        declaration = self._interface.module.declaration_of(node)
        is_override = declaration is not None and declaration.kind == "override"
        # Sums and products are exact from their operands' ranges, however long their chain.
        is_wanted = is_override or (node.is_constant and node.text not in ("+", "-", "*"))
        if not is_wanted or (value := self._interface.resolver.known(node)) is None:
            return None
        numbers = [each.value for each in flattened(value)]
        return Interval(min(numbers), max(numbers))

    def _derived(self, node: Expr) -> Interval | None:
        if (axis := thread_axis(self._interface, node)) is not None:
            return Interval(0, self._interface.threads_along(axis) - 1)
        if node.kind == "name":
            return None if node.local is None else self._fixed.get((node.local, ""))
        operands = node.operands[:2] if node.text == "select" else node.operands
        if node.kind in ("member", "index"):
            return self[operands[0]] if isinstance(operands[0].type, VectorType) else None
        if node.is_access or (node.kind == "call" and node.text in self._interface.declarations):
            return None
        if not (operands and all(intervals.is_integer(each.type) for each in operands)):
            return None
        return intervals.apply(node.text, [self[each] for each in operands])


def update_of(change: Statement) -> tuple[Expr, str, Expr | None]:
    """An assignment as its target, a binary operator and its right side, which is None for 1.
    `i = i + 2` counts as `i += 2`, and any other plain assignment has an empty operator."""
    target, *values = change.values
    if not values:
        return target, change.operator[0], None
    if change.operator == "=" and values[0].kind == "binary" and target.kind == "name":
        left, right = values[0].children
        if left.kind == "name" and left.local is not None and left.local is target.local:
            return target, values[0].text, right
    return target, change.operator[:-1], values[0]


def thread_axis(interface: Interface, node: Expr) -> str | None:
    """Which of a thread's numbers in its workgroup an expression is: "x", "y", "z" or "index"."""
    builtin = _builtin(interface, node)
    if builtin == "local_invocation_index":
        return "index"
    if node.kind == "member" and node.text in ("x", "y", "z"):
        return node.text if _builtin(interface, node.children[0]) == "local_invocation_id" else None
    return None


def _builtin(interface: Interface, node: Expr) -> str | None:
    base = node.children[0] if node.kind == "member" else node
    declaration = base.local
    if declaration is None or declaration not in interface.entry.members:
        return None
    if base is not node:
        struct = interface.declarations.get(str(base.type))
        members = struct.members if struct is not None else ()
        declaration = next((each for each in members if each.name == node.text), None)
    attribute = declaration.attributes.get("builtin") if declaration is not None else None
    return attribute.arguments[0].text if attribute is not None else None


def _is_scalar(node: Expr) -> bool:
    return isinstance(node.type, ScalarType) and intervals.is_integer(node.type)


def _forget(facts: _Facts, statement: Statement) -> None:
    for variable in flow.assignments(statement):
        facts[variable, ""] = None
