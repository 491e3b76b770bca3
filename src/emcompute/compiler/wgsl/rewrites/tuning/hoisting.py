"""Moves the loads that each iteration of a loop repeats before the loop."""

from collections.abc import Collection, Hashable, Iterator

from ...analysis import flow
from ...inference import is_pure
from ...tree import LOOPS, Expr, Statement
from ...types import ScalarType, VectorType
from ..bounds import may_stray
from ..edits import bracketed
from ..rewriter import Rewriter

_MOST_HOISTED = 8


class Hoisting:
    """Names each invariant load before any other edit is made, so that text which is later put
    around the load stays in the loop. `read_only` names the buffers that cannot change."""

    def __init__(self, rewriter: Rewriter, read_only: Collection[str]) -> None:
        self._rewriter, self._module = rewriter, rewriter.module
        self._read_only = read_only
        loops = [each for each in rewriter.statements if each.kind in LOOPS]
        #: The locals that may change through a pointer, and those that each loop assigns.
        self.addressed = {local for each in rewriter.functions for local in flow.addressed(each)}
        self.assigned = {loop: flow.assignments(loop) for loop in loops}
        self._loads = {loop: self._replace_loads(loop) for loop in loops}

    def lets(self, loop: Statement) -> str:
        """What has to go before a loop, with all edits that have been made inside its loads."""
        editor, lines = self._rewriter.editor, []
        for load in self._loads[loop]:
            whole = editor.render(load.children[0])
            if load.kind == "unary":
                text = f"*{whole}"
            else:
                step = f"[{bracketed(editor, load)}]" if load.kind == "index" else f".{load.text}"
                text = whole + step
            lines.append(f"let {self._name(load)} = {text}; ")
        return "".join(lines)

    def is_invariant(self, value: Expr, loop: Statement) -> bool:
        """Whether an expression has the same value before the loop, and may be worked out there."""
        nodes = [value]
        for node in nodes:
            if self._module.is_builtin_call(node, ("arrayLength",)):
                if node.children[1].path()[0].local is None:
                    continue
                return False
            if node.kind == "call" and not is_pure(self._module, node):
                return False
            nodes += node.children
            declared = self._module.declaration_of(node)
            if node.local is not None:
                is_changing = declared in self.assigned[loop] or declared in self.addressed
                if is_changing or node.local.is_pointer or loop.contains(node.local.start):
                    return False
            elif declared and declared.kind == "var" and node.text not in self._read_only:
                return False
        return True

    def _name(self, load: Expr) -> str:
        return f"{self._rewriter.prefix}load{load.at}"

    def _replace_loads(self, loop: Statement) -> list[Expr]:
        own = [each for each in loop.walk() if each is loop or each.loop is loop]
        values = [v for each in own if each is loop or each.kind not in LOOPS for v in each.values]
        set_up = flow.assignments(loop.setup) if loop.setup is not None else {}
        hoisted: dict[Hashable, Expr] = {}
        for load in [load for value in values for load in self._loads_in(value)]:
            key = self._key(load)
            has_room = key in hoisted or len(hoisted) < _MOST_HOISTED
            # The first clause runs after the `let`s.
            is_settled = has_room and not any(node.local in set_up for node in load.walk())
            if is_settled and self.is_invariant(load, loop) and self._is_safe_before(load, loop):
                self._rewriter.editor.replace(load, self._name(hoisted.setdefault(key, load)))
        return [*hoisted.values()]

    def _key(self, load: Expr) -> Hashable:
        """Loads with the same key share a name. A remainder is corrected only where an operand may
        be negative, so the same text can need the correction in one branch and not in another."""
        remainders = [node for node in load.walk() if node.kind == "binary" and node.text == "%"]
        signs = [self._rewriter.ranges[x].low < 0 for node in remainders for x in node.children]
        return self._module.source.text[load.start : load.end], *signs

    def _is_safe_before(self, load: Expr, loop: Statement) -> bool:
        """An index outside buffers is not clamped if a condition in the loop keeps it in range."""
        rewriter = self._rewriter
        accesses = [n for n in load.walk() if n.kind == "index" and not rewriter.is_in_buffer(n)]
        unclamped = [each.children[1] for each in accesses if not may_stray(rewriter, each)]
        return not any(rewriter.ranges.is_narrowed_in(loop, index) for index in unclamped)

    def _loads_in(self, value: Expr) -> Iterator[Expr]:
        """The reads of a number or a vector from a storage buffer, the inner ones first."""
        nodes = value.walk()
        inside = {node.children[0] for node in nodes if node.is_access}
        for node in nodes:
            is_outermost = node.is_access and node not in inside
            if is_outermost and isinstance(node.type, ScalarType | VectorType):
                variable = self._module.declaration_of(node.path()[0])
                if variable is not None and variable.address_space == "storage":
                    yield node
