"""Drops each write whose index is out of range.

WGSL lets such a write land anywhere in its variable, and compilers and drivers differ in where.
So the indices of a write are worked out first, and it is made only if all are in range. The rest
of its statement runs in any case, since it may wait at a barrier or have other effects.
"""

from ..editor import Located
from ..tree import Declaration, Expr, Statement
from ..types import DataType, PointerType, scalar_of
from .bounds import indexed, may_stray
from .edits import around_index, bracketed, is_plain
from .rewriter import Rewriter

_COMPARE_EXCHANGE = "atomicCompareExchangeWeak"
_UPDATES = ("Store", "Add", "Sub", "Max", "Min", "And", "Or", "Xor", "Exchange")
_ATOMIC_WRITES = frozenset((_COMPARE_EXCHANGE, *(f"atomic{name}" for name in _UPDATES)))


class WriteGuards:
    """Finds the writes that may be out of range before any index is clamped, and guards them after
    all edits of expressions. `guarded_bytes` is the largest binding of a device that guards
    buffers, and otherwise 0."""

    def __init__(self, rewriter: Rewriter, guarded_bytes: int) -> None:
        self._rewriter, self._editor = rewriter, rewriter.editor
        self._guarded_bytes = guarded_bytes
        #: The declarations of `let` pointers, by their values.
        self._pointers: dict[Expr, Statement] = {}
        #: The `let`s whose values no compiler can know.
        self._unknown: set[Declaration] = set()
        for statement in rewriter.statements:
            if statement.declared is not None and statement.declared.is_pointer:
                self._pointers[statement.values[0]] = statement
            elif statement.declared and any(map(self._reads_variable, statement.values)):
                self._unknown.add(statement.declared)
        assignments = [each for each in rewriter.statements if each.kind == "assign"]
        atomics = [n for n in rewriter.nodes if rewriter.module.is_builtin_call(n, _ATOMIC_WRITES)]
        self._assignments = [each for each in assignments if self._doubts(each.values[0])]
        places = [each.values[0] for each in assignments] + [call.children[1] for call in atomics]
        for access in dict.fromkeys(each for place in places for each in self._indices(place)):
            far = self._far_index(access)
            if far and not rewriter.ranges[access.children[1]].is_within(0, far):
                around_index(self._editor, access, "min(u32(", f"), {far}u)")
        doubted = {call for call in atomics if self._doubts(call.children[1])}
        # The result type of a compare-exchange has no name, so either all calls get ours or none.
        exchanges = {call for call in atomics if call.text == _COMPARE_EXCHANGE}
        doubted |= exchanges if doubted & exchanges else set()
        self._atomics = [call for call in atomics if call in doubted]
        #: The accesses that must get their index as it is, unclamped.
        self.spared = {access for call in self._atomics for access in call.children[1].path()}
        #: The loops whose clauses have moved.
        self.reshaped: set[Statement] = set()

    def _indices(self, place: Expr) -> list[Expr]:
        return [step for path in place.paths() for step in path if step.kind == "index"]

    def _doubts(self, place: Expr) -> list[Expr]:
        return [access for access in self._indices(place) if self._is_in_doubt(access)]

    def _is_in_doubt(self, access: Expr) -> bool:
        is_ours = indexed(access) is not None and not self._far_index(access)
        return is_ours and may_stray(self._rewriter, access)

    def _far_index(self, access: Expr) -> int | None:
        """An index past the end of any binding, if clamping to it is enough. A device that guards
        buffers drops such a write itself, as long as its offset in bytes does not wrap."""
        kind = indexed(access)
        if not self._guarded_bytes or kind is None or kind.count or _is_long(access):
            return None
        far, whole = self._guarded_bytes // kind.stride + 1, access.root().type
        is_addressable = isinstance(whole, DataType) and far * kind.stride + whole.size < 1 << 32
        return far if is_addressable else None

    def apply(self, reads_first: bool) -> None:
        """With `reads_first`, each place is also read, where debugging then checks its indices."""
        places = [each.values[0] for each in self._assignments]
        places += [call.children[1] for call in self._atomics]
        pointers = {self._pointers[path[-1]] for each in places for path in each.paths()[:-1]}
        for call in self._atomics:  # These come first, before the text around them is copied.
            self._guard_atomic(call)
        for statement in pointers:
            indices = [step for step in statement.values[0].path() if step.kind == "index"]
            self._editor.wrap(_without_semicolon(statement), self._captured(indices))
        for statement in self._assignments:
            self._guard_assignment(statement, reads_first)
        self.reshaped = {s.header_of for s in (*pointers, *self._assignments) if s.header_of}
        for loop in self.reshaped:
            self._move_clauses(loop)

    def _name(self, access: Expr) -> str:
        return f"{self._rewriter.prefix}place{access.at}"

    def _captured(self, accesses: list[Expr]) -> str:
        """Statements that name the indices. Those that naga could evaluate become a `var`, as it
        refuses a `let` that it sees is out of range. The rest become a `let`, because a driver's
        compile time grows with a function's variables times its branches."""
        lines = []
        for access in accesses:
            index = access.children[1]
            word = _as_word(access, self._editor.render(index))
            keyword = "let" if self._reads_variable(index) else "var"
            lines.append(f"{keyword} {self._name(access)} = {word}; ")
            self._editor.replace(index, self._name(access))
        return "".join(lines)

    def _reads_variable(self, value: Expr) -> bool:
        found = filter(None, map(self._rewriter.module.declaration_of, value.walk()))
        return any(each.kind in ("var", "parameter") or each in self._unknown for each in found)

    def _condition(self, place: Expr) -> str:
        tests = [f"{self._name(each)} < {self._length(each)}" for each in self._doubts(place)]
        return " && ".join(tests) or "true"

    def _length(self, access: Expr) -> str:
        """An array's length. A binding's comes from a function, as a local may hide its name."""
        kind = indexed(access)
        if kind is not None and kind.count is not None:
            return f"{kind.count}u"
        array = self._spelled(access.children[0])
        name, body = f"length_{access.root().text}", f"return arrayLength(&{array});"
        return self._rewriter.function(name, "", "u32", body) + "()"

    def _spelled(self, place: Expr) -> str:
        """A place in a variable at module scope, with a name for each index."""
        text = self._rewriter.name_of(self._rewriter.interface.declarations[place.root().text])
        for step in [step for path in place.paths() for step in path[1:]]:
            text += {"member": f".{step.text}", "index": f"[{self._name(step)}]"}.get(step.kind, "")
        return text

    def _guard_assignment(self, statement: Statement, reads_first: bool) -> None:
        editor, target = self._editor, statement.values[0]
        doubts, value = self._doubts(target), f"{self._rewriter.prefix}value"
        own = [step for step in target.path() if step.kind == "index"]
        if not reads_first and all(is_plain(self._rewriter.module, x) for x in statement.values):
            before = self._captured([step for step in own if step in doubts])
            head = f"{{ {before}if {self._condition(target)} {{ "
            editor.wrap(_without_semicolon(statement), head, "; } }")
            return
        # The place is written out twice and after the value, which may change what an index reads.
        varying = [step for step in own if step in doubts or not step.children[1].is_constant]
        before = self._captured(varying)
        place = editor.render(target)
        # A constant may be abstract, and so has to get its type from the place.
        if reads_first or statement.operator != "=" or statement.values[1].is_constant:
            before += f"var {value} = {place}; "
        else:
            before += "var "
        editor.replace(target, value)
        after = f"; if {self._condition(target)} {{ {place} = {value}; }} }}"
        editor.wrap(_without_semicolon(statement), "{ " + before, after)

    def _guard_atomic(self, call: Expr) -> None:
        """An atomic that is out of range gives zero. An exchange succeeds, so that retries end."""
        rewriter, (callee, pointer, *values) = self._rewriter, call.children
        scalar = scalar_of(pointer.type.target if isinstance(pointer.type, PointerType) else None)
        assert scalar is not None
        indices, own = self._indices(pointer), pointer.path()
        operands = [f"$operand{number}" for number in range(len(values))]
        parameters = [f"{self._name(each)}: u32" for each in indices]
        parameters += [f"{operand}: {scalar.name}" for operand in operands]
        update = f"{self._editor.render(callee)}(&{self._spelled(pointer)}, {', '.join(operands)})"
        result, otherwise = scalar.name, f"{scalar.name}()"
        if call.text == _COMPARE_EXCHANGE:
            name = f"Exchange_{scalar.name}"
            members = f"old_value: {scalar.name}, exchanged: bool"
            result = rewriter.declare(name, f"struct ${name} {{ {members} }}")
            otherwise = f"{result}($operand0, true)"
            update = f"let $r = {update}; return {result}($r.old_value, $r.exchanged)"
        elif call.text != "atomicStore":
            update = f"return {update}"
        body = f"if {self._condition(pointer)} {{ {update}; }}"
        tail = f"-> {result} {{ {body} return {otherwise}; }}"
        name = f"atomic{call.at}"
        head = f"fn ${name}({', '.join(parameters)})"
        text = f"{head} {{ {body} }}" if call.text == "atomicStore" else f"{head} {tail}"
        self._editor.replace(callee, rewriter.declare(name, text))
        arguments = [
            _as_word(each, bracketed(self._editor, each)) if each in own else self._name(each)
            for each in indices
        ]
        listed = "".join(f"{argument}, " for argument in arguments)
        self._editor.replace(Located(callee.end, values[0].start), f"({listed}")

    def _move_clauses(self, loop: Statement) -> None:
        """A clause of a `for` cannot be several statements, so the loop becomes a `loop`."""
        editor, body = self._editor, loop.parts[0]
        setup, update = (editor.render(each) if each else "" for each in (loop.setup, loop.update))
        head = f"{{ {setup}; loop {{ "
        if loop.values:
            editor.replace(Located(loop.start, loop.values[0].start), head + "if !(")
            editor.replace(Located(loop.values[0].end, body.start), ") { break; } ")
        else:
            editor.replace(Located(loop.start, body.start), head)
        editor.wrap(loop, after=f" continuing {{ {update}; }} }} }}")


def _without_semicolon(statement: Statement) -> Located:
    return Located(statement.start, statement.end - (statement.header_of is None))


def _is_long(access: Expr) -> bool:
    scalar = scalar_of(access.children[1].type)
    return scalar is not None and scalar.size == 8


def _as_word(access: Expr, index: str) -> str:
    """An index as a u32 that is out of range if the index is."""
    return f"u32(min(u64({index}), 0xfffffffflu))" if _is_long(access) else f"u32({index})"
