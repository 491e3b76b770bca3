"""Writes out the iterations of loops that index local arrays, where their number is known.

An array stays in registers only if each of its indices is a constant. The driver unrolls a loop
that counts to a constant, but not one whose bound comes from an outer loop or from an argument. So
the integers of a function are followed here through its statements, to learn how often each loop
runs. The text of an iteration is only repeated, and the driver works the indices out.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...analysis import flow
from ...arithmetic import TypedNumber
from ...editor import Located
from ...tree import LOOPS, Declaration, Expr, Statement, nodes_in
from ..dependencies import with_callers
from ..edits import is_plain
from ..rewriter import Rewriter
from .known_values import KnownValues

_MOST_ITERATIONS = 256
#: The most expression nodes that a kernel may gain, and that attempts which fail may cost.
_BUDGET, _MOST_EFFORT = 60_000, 240_000
#: A loop stays a loop if more than _MOST_OPEN indices stay unknown and none has become known.
_MOST_OPEN = 32
#: The driver unrolls loops that count to constants by itself, up to about these sizes. If those
#: are all that a function has, its code is better than what it makes of ours.
_DRIVERS_ITERATIONS, _DRIVERS_NODES = 32, 2000
#: How many calls deep the arguments are followed.
_MOST_CALLS = 16
#: A mark stands for a loop or a callee in a text, by its offset. No source contains a NUL.
_MARK = re.compile("\0(\\d+)\0")


class LoopText(NamedTuple):
    """The parts of a loop, with marks for the loops and the callees in them."""

    setup: str
    condition: str
    body: str
    update: str
    #: How often it runs, if it counts from one constant to another.
    trips: int | None


class _Version(NamedTuple):
    """A function for certain arguments, and the nodes that a call of it adds once it is inlined."""

    name: str
    size: int


class _StaysLoopError(Exception):
    """The loop that is being written out has no known end within the budget, or gains nothing."""


class Expansion:
    """`take` receives each loop, the inner ones first, and `finish` then puts them all back."""

    def __init__(self, rewriter: Rewriter, known: KnownValues) -> None:
        self._rewriter, self._module, self._editor = rewriter, rewriter.module, rewriter.editor
        self._known = known
        with_loops = [f for f in rewriter.functions if any(s.kind in LOOPS for s in f.statements)]
        self._functions = with_callers(rewriter.interface, with_loops)
        self._budget, self._effort = _BUDGET, _MOST_EFFORT
        #: What each mark stands for unless it is written out.
        self._plain: dict[int, str] = {}
        #: For the loops that may be written out: what goes before them, and their parts.
        self._wanted: dict[Statement, tuple[str, LoopText]] = {}
        self._versions: dict[tuple[Declaration, tuple[TypedNumber | None, ...]], _Version] = {}
        self._bodies: dict[Declaration, str] = {}
        #: For each expression: its size, the calls that are followed, and the indices that vary.
        self._contents: dict[Expr, tuple[int, list[Expr], list[Expr]]] = {}
        #: How often such an index has been known so far, and how often unknown.
        self._fixed = self._open = 0
        #: Whether this function has written out, or called, a loop that the driver would leave.
        self._beyond_driver = False
        self._open_loops = self._open_calls = 0
        #: The kinds of the jumps that have been reached in the innermost loop or switch.
        self._jumps: set[str] = set()
        for call in filter(self._is_followed, nodes_in(self._functions)):
            self._mark(call.word, self._editor.render(call.word))

    def take(self, loop: Statement, before: str, parts: LoopText | None) -> None:
        """Replace a loop with a mark. Without `parts`, the loop is never written out."""
        text = self._editor.render(loop)
        self._mark(loop, f"{{ {before}{text} }}" if before else text)
        if parts is not None:
            self._wanted[loop] = before, parts

    def finish(self) -> None:
        self._bodies = {each: self._editor.render(each.body) for each in self._functions}
        for function in self._functions:
            try:
                self._version(function, (None,) * len(function.members))
            except RecursionError:  # Calls and blocks can nest more deeply than Python's calls.
                self._editor.replace(function.body, self._filled(self._bodies[function], {}))

    def _mark(self, span: Statement | Located, plain: str) -> None:
        self._plain[span.start] = plain
        self._editor.replace(span, f"\0{span.start}\0")

    def _filled(self, text: str, texts: dict[int, str]) -> str:
        def meaning(mark: re.Match[str]) -> str:
            offset = int(mark[1])
            return texts[offset] if offset in texts else self._filled(self._plain[offset], texts)

        return _MARK.sub(meaning, text)

    def _is_followed(self, node: Expr) -> bool:
        return node.kind == "call" and self._module.declaration_of(node) in self._functions

    def _version(
        self, function: Declaration, arguments: tuple[TypedNumber | None, ...]
    ) -> _Version:
        """Specialise a function. An argument on which no index depends is None. If all are None,
        the function is rewritten in place and keeps its name."""
        if (function, arguments) in self._versions:
            return self._versions[function, arguments]
        for parameter, argument in zip(function.members, arguments, strict=True):
            self._known.set(parameter, argument)
        budget, texts = self._budget, dict[int, str]()
        outer = self._open_loops, self._jumps, self._beyond_driver
        self._open_loops, self._jumps, self._beyond_driver = 0, set(), False
        self._open_calls += 1
        self._run(function.body, texts)
        self._open_calls -= 1
        size = len(function.nodes) + budget - self._budget
        if not self._beyond_driver:
            self._budget, texts = budget, {}
        self._open_loops, self._jumps, self._beyond_driver = outer
        name, body = self._rewriter.name_of(function), self._filled(self._bodies[function], texts)
        if any(arguments) and texts:
            head = self._editor.render(Located(function.word.end, function.body.start))
            name = f"{len(self._versions)}_for_{function.name}"
            name = self._rewriter.declare(name, f"fn ${name}{head}{body}")
        elif not any(arguments):
            self._editor.replace(function.body, body)
        return self._versions.setdefault((function, arguments), _Version(name, size))

    def _spend(self, size: int) -> None:
        if self._open_loops:
            self._budget -= size
            self._effort -= size
            if min(self._budget, self._effort) < 0:
                raise _StaysLoopError

    def _visit(self, values: Iterable[Expr], texts: dict[int, str]) -> None:
        """Count the nodes of expressions, and choose the version of each function they call."""
        for value in values:
            if value not in self._contents:
                nodes = value.walk()
                size = len(self._module.with_callees(nodes)) if self._open_loops else len(nodes)
                indices = [n for n in nodes if n in self._known.indices and not n.is_constant]
                self._contents[value] = size, [*filter(self._is_followed, nodes)], indices
            size, calls, indices = self._contents[value]
            self._spend(size)
            self._fixed += sum(self._known.of(index) is not None for index in indices)
            self._open += sum(map(self._known.is_open, indices))
            for call in calls if self._open_calls < _MOST_CALLS else ():
                function = self._module.declarations[call.text]
                arguments = tuple(
                    self._known.of(given) if self._known.decides(p) and self._effort > 0 else None
                    for p, given in zip(function.members, call.operands, strict=True)
                )
                if (function, arguments) not in self._versions:
                    self._effort -= len(function.nodes)
                texts[call.at], size = self._version(function, arguments)
                self._beyond_driver |= texts[call.at] != self._plain[call.at]
                self._spend(size)

    def _run(self, statement: Statement, texts: dict[int, str]) -> bool:
        """Follow a statement, and note in `texts` what its marks become. Returns whether the
        statement after it may be reached."""
        kind = statement.kind
        if kind == "block":
            if (loop := statement.loop) and statement is loop.update and "continue" in self._jumps:
                # This is `continuing`, which a `continue` reaches without the rest of the body.
                self._known.forget(self._known.changed_by([loop]))
            return all(self._run(part, texts) for part in statement.parts)
        if kind in LOOPS:
            self._loop(statement, texts)
            return True
        self._visit(statement.values, texts)
        if kind in ("if", "switch"):
            return self._branches(statement, texts)
        self._known.follow(statement)
        if kind in ("break", "continue", "return"):
            self._jumps.add(kind)
            return False
        return True

    def _branches(self, statement: Statement, texts: dict[int, str]) -> bool:
        is_if, possible = statement.kind == "if", []
        may_skip = is_if and len(statement.parts) == len(statement.values)
        for number, branch in enumerate(statement.parts):
            has_condition = is_if and number < len(statement.values)
            holds = self._known.holds(statement.values[number]) if has_condition else None
            if holds is False:  # The branch is never taken, but its text is still repeated.
                self._spend(sum(1 for _ in branch.nodes()) if self._open_loops else 0)
                continue
            possible.append(branch)
            if holds:
                may_skip = False
                break
        if is_if and len(possible) == 1 and not may_skip:
            return self._run(possible[0], texts)
        before, completes = self._known.changed_by(possible), may_skip or not is_if
        for branch in possible:
            completes |= self._run(branch, texts)
            self._known.restore(before)
        self._known.forget(before)
        return completes

    def _loop(self, loop: Statement, texts: dict[int, str]) -> None:
        if loop.setup is not None:
            self._run(loop.setup, texts)
        before = self._known.changed_by([loop])
        budget, open_loops, jumps = self._budget, self._open_loops, self._jumps
        try:
            if loop in self._wanted:
                self._open_loops += 1
                texts[loop.start] = self._written_out(loop, texts)
                self._beyond_driver |= budget - self._budget > _DRIVERS_NODES
                return
        except _StaysLoopError:
            self._budget = budget
        finally:
            self._open_loops, self._jumps = open_loops, jumps
        self._known.forget(before)
        self._jumps = set()
        self._visit(loop.values, texts)
        self._run(loop.parts[0], texts)
        self._jumps = jumps
        self._known.forget(before)

    def _written_out(self, loop: Statement, outer: dict[int, str]) -> str:
        (lets, parts), known, body = self._wanted[loop], self._known, loop.parts[0]
        kinds = {jump.kind for jump in flow.exits(body)}
        step = _with_jumps(parts.body, kinds, f"{self._rewriter.prefix}left")
        iterations: list[str] = []
        may_leave_early, fixed, open_ = False, self._fixed, self._open
        while len(iterations) <= _MOST_ITERATIONS:
            texts: dict[int, str] = {}
            self._visit(loop.values, texts)
            holds = known.holds(loop.values[0]) if loop.values else True
            if holds is False and is_plain(self._module, loop.values[0]):
                break
            if holds is None and not known.limits(loop.values[0]):
                raise _StaysLoopError
            if not holds:
                may_leave_early = True
                iterations.append(self._filled(f"if !({parts.condition}) {{ break; }} ", texts))
                if holds is False:
                    break
            self._jumps = set()
            goes_on = self._run(body, texts) or "continue" in self._jumps
            may_leave_early |= "break" in self._jumps
            if "continue" in self._jumps:
                known.forget(known.changed_by([body]))
            if loop.update is not None and goes_on:
                self._run(loop.update, texts)
            self._spend(1)
            if self._fixed == fixed and self._open > open_ + _MOST_OPEN:
                raise _StaysLoopError
            iterations.append(self._filled(f"{step} {parts.update * goes_on} ", texts))
            if not goes_on:
                break
        else:
            raise _StaysLoopError
        if may_leave_early:
            known.forget(known.changed_by([loop]))
        self._beyond_driver |= parts.trips is None or parts.trips > _DRIVERS_ITERATIONS
        text = "".join(iterations)
        if may_leave_early or "break" in kinds:
            text = f"loop {{ {text} break; }}"
        return f"{{ {lets}{self._filled(parts.setup, outer)} {text} }}"


def _with_jumps(body: str, kinds: Collection[str], flag: str) -> str:
    """A body in which `continue` leads to its end: it becomes a loop of one iteration."""
    if "continue" not in kinds:
        return body
    if "break" not in kinds:
        return f"loop {{ {body} continuing {{ break if true; }} }}"
    once = f"loop {{ {body} continuing {{ {flag} = false; break if true; }} }}"
    return f"{{ var {flag} = true; {once} if {flag} {{ break; }} }}"
