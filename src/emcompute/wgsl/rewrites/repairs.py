"""Gets valid WGSL past the compiler where that falls short, and hides our additions from it.

The compiler sees the user's own text first, and a repair is made only for the complaint that
calls for it. So most kernels cost nothing here, and their errors are the compiler's.
"""

import re
from collections.abc import Callable

from ...errors import CompileError
from .. import flow
from ..editor import Editor, Extent
from ..interface import Interface, choose_entry
from ..parser import Module
from ..resolver import Resolver
from ..source import Source
from ..text import Piece, Text
from ..usage import is_report
from .locals import rename

_ADDITIONS = re.compile(r"\b(?:printf|assert|immediate)\b")
_LACKS_FEATURE = re.compile(r"Capabilities\W|extension is not supported")
#: A binding for immediates while they are checked, which few sources use.
_STAND_IN_BINDING = 900


class Draft:
    """A source on its way to being accepted."""

    def __init__(self, source: Source, entry_point: str | None) -> None:
        self.source = source
        self._entry_point = entry_point
        self._module: Module | None = None
        self._repairs = dict(_REPAIRS)
        #: Whether what the entry point does not reach is left out, as the device cannot run it.
        self.is_pruned = False

    @property
    def module(self) -> Module:
        if self._module is None:
            self._module = Module(self.source)
        return self._module

    def shown(self) -> Text:
        """The text for the compiler to judge."""
        if not (self.is_pruned or _ADDITIONS.search(self.source.text)):
            return self.source
        module, editor = self.module, Editor(self.source)
        _hide_additions(module, editor)
        if not self.is_pruned:
            return Text(self.source.name, editor.pieces())
        kept = module.reached_from(choose_entry(module, self._entry_point))
        return Text(self.source.name, module.part(editor, kept))

    def repair(self, report: str) -> bool:
        """Mend what the compiler complains of. False if that is not for us to mend."""
        try:
            module = self.module
        except CompileError:
            return False
        if _LACKS_FEATURE.search(report) and not self.is_pruned:
            self.is_pruned = True
            return True
        complaint = next((each for each in self._repairs if re.search(each, report)), None)
        if complaint is None:
            return False
        try:
            pieces = self._repairs.pop(complaint)(module)
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RecursionError):
            return False  # The compiler stops at its first complaint, so the rest may be nonsense.
        return self._rewrite(pieces)

    def avoid_abort(self) -> bool:
        """Mend what naga accepts now and would abort on later. False if there is none."""
        if not _takes_pointers(self.module):
            return False
        from .pointers import passes_a_part

        return passes_a_part(self.module) and self._rewrite(_with_pointers_copied(self.module))

    def simplify(self) -> bool:
        """Where Tint accepts the source, do what naga's complaints would have led to, since the
        later rewrites count on it. False if there is nothing more to do."""
        for complaint, applies in _SIMPLIFICATIONS.items():
            if complaint in self._repairs and applies(self.module):
                return self._rewrite(self._repairs.pop(complaint)(self.module))
        return False

    def avoid_shared_bools(self, interface: Interface) -> bool:
        """Put u32 in place of any bool in workgroup memory. False if there is none."""
        if not interface.shared or "bool" not in self.source.text:
            return False
        from .booleans import has_bool, with_shared_bools_as_words

        has_bools = any(map(has_bool, interface.shared.values()))
        return has_bools and self._rewrite(with_shared_bools_as_words(interface))

    def _rewrite(self, pieces: list[Piece]) -> bool:
        self.source, self._module = self.source.rewritten(pieces), None
        return True


def _hide_additions(module: Module, editor: Editor) -> None:
    """printf, assert and immediates become plain WGSL with the same expressions and types."""
    for number, declaration in enumerate(module.declarations.values()):
        if declaration.address_space == "immediate":
            editor.replace(declaration.qualifiers[0], "storage")
            editor.wrap(declaration, f"@group(0) @binding({_STAND_IN_BINDING + number}) ")
        for statement in declaration.statements:
            call = statement.values[0] if statement.kind == "evaluate" else None
            if call is None or not is_report(module, call) or call.start != statement.start:
                continue
            values = call.children[1:]
            if call.text == "assert" and (len(values) != 1 or values[0].kind == "string"):
                raise module.source.error("assert takes one condition", call.start)
            if call.text == "printf" and not (values and values[0].kind == "string"):
                raise module.source.error('printf takes a format first, as in "x = %f"', call.start)
            if statement.header_of is not None:
                editor.replace(call, "_ = 0")
                continue
            opening = "let condition: bool = " if call.text == "assert" else "_ = "
            position, text = call.start, "{ "
            for value in values[1:] if call.text == "printf" else values:
                editor.replace(Extent(position, value.start), text + opening)
                position, text = value.end, "; "
            editor.replace(Extent(position, statement.end), text + "}")


def _takes_pointers(module: Module) -> bool:
    return any(each.is_pointer for function in module.functions for each in function.members)


def _lacks_a_last_return(module: Module) -> bool:
    ends = [f.body.parts[-1] for f in module.functions if f.type and f.body and f.body.parts]
    return any(statement.kind != "return" for statement in ends)


def _with_pointers_copied(module: Module) -> list[Piece]:
    from .pointers import with_whole_pointers

    return with_whole_pointers(module)


def _with_builtins_folded(module: Module) -> list[Piece]:
    from .folding import fold_builtins

    editor = Editor(module.source)
    fold_builtins(module, Resolver(module), editor, module.declarations.values())
    return editor.pieces()


def _with_last_returns(module: Module) -> list[Piece]:
    """naga wants a return even after a loop that only a return can leave."""
    editor = Editor(module.source)
    for function in module.functions:
        if function.type and function.body and not flow.completes(function.body):
            editor.wrap(function.body, "{ ", f" return {editor.render(function.type)}(); }}")
    return editor.pieces()


def _with_continuing_apart(module: Module) -> list[Piece]:
    """naga takes a `continuing` block to be in the same scope as its loop's body."""
    editor = Editor(module.source)
    for function in module.functions:
        for loop in function.statements:
            if loop.kind == "loop" and loop.update is not None:
                taken = {each.declared.name for each in loop.parts[0].parts if each.declared}
                for each in loop.update.parts:
                    if each.declared is not None and each.declared.name in taken:
                        rename(module, editor, each.declared, [function])
    return editor.pieces()


def _with_matrix_order_in_templates(module: Module) -> list[Piece]:
    """Earlier releases of Dawn took it as a bool, before the stride. ggml's kernels still do."""
    editor, resolver = Editor(module.source), Resolver(module)
    for call in (node for function in module.functions for node in function.nodes):
        count = {"subgroupMatrixLoad": 5, "subgroupMatrixStore": 6}.get(call.text)
        if call.kind == "call" and len(call.children) == count:
            callee, *_, flag, stride = call.children
            order = "col_major" if resolver.value(flag).value else "row_major"
            editor.replace(Extent(flag.start, stride.start), "")
            if callee.children:
                editor.wrap(callee.children[0], after=f", {order}")
            else:
                editor.wrap(callee, after=f"<{order}>")
    return editor.pieces()


def _without_statement_attributes(module: Module) -> list[Piece]:
    editor = Editor(module.source)
    for attribute in module.statement_attributes:
        if "diagnostic" in editor.render(attribute):
            editor.replace(attribute, "")
    return editor.pieces()


_REPAIRS: dict[str, Callable[[Module], list[Piece]]] = {
    "can't be passed into functions": _with_pointers_copied,
    "(?i)not implemented as constant expression": _with_builtins_folded,
    "redefinition of": _with_continuing_apart,
    "`return` expression None": _with_last_returns,
    '@diagnostic|found "@"': _without_statement_attributes,
    "no matching call to 'subgroupMatrix(Load|Store)": _with_matrix_order_in_templates,
}
_SIMPLIFICATIONS = {
    "can't be passed into functions": _takes_pointers,
    "`return` expression None": _lacks_a_last_return,
}
