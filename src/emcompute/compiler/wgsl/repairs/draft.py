"""Gets valid WGSL past a compiler that falls short of the standard, and hides our additions.

The compiler sees the user's own text first. A repair is made only if the compiler's error calls for
it, or if the text matches a pattern for something that the compiler accepts and gets wrong. So most
kernels cost nothing here, and their errors are the compiler's.
"""

import re
from collections.abc import Callable, Iterable

from ....errors import CompileError
from ..editor import Editor, Located
from ..interface import Interface, choose_entry
from ..parser import ParsedModule
from ..rewrites.booleans import with_shared_bools_as_words
from ..source import Source
from ..text import Fragment, Text
from ..types import has_bool
from ..usage import is_report
from . import folding, layouts, repairs
from .patch import Patch

_ADDITIONS = re.compile(r"\b(?:printf|assert|immediate)\b")
_LACKS_FEATURE = re.compile(r"Capabilities\W|extension is not supported")
#: A binding for immediates while they are checked, which few sources use.
_STAND_IN_BINDING = 900
_ASSERTED = "{ let condition: bool = ", "} { let shown: u32 = ", "} { let shown: u32 = "


class Draft:
    """A source on its way to being accepted by a compiler.

    `compiler` is "tint", or for naga the language that it writes: "spirv", "glsl" or "other".
    """

    def __init__(self, source: Source, entry_point: str | None, compiler: str = "other") -> None:
        self.source = source
        self._entry_point = entry_point
        self._compiler = compiler
        self._module: ParsedModule | None = None
        self._made: set[Callable[[Patch], None]] = set()
        #: Whether what the entry point does not reach is left out, as the device cannot run it.
        self.is_pruned = False
        #: The uniforms that have become storage variables.
        self.stored: set[str] = set()

    @property
    def module(self) -> ParsedModule:
        if self._module is None:
            self._module = ParsedModule(self.source)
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
        """Mend what the compiler complains of. Returns False if no repair applies."""
        try:
            _ = self.module
        except CompileError:
            return False
        if _LACKS_FEATURE.search(report) and not self.is_pruned:
            self.is_pruned = True
            return True
        try:
            return self._make_first(repairs.called_for(report, self.source.text, self._compiler))
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RecursionError):
            return False  # The compiler stops at its first complaint, so the rest may be nonsense.

    def mend(self) -> bool:
        """Mend what the compiler accepts but gets wrong. Returns whether anything changed."""
        return self._make_first(repairs.unasked(self.source.text, self._compiler))

    def avoid_shared_bools(self, interface: Interface) -> bool:
        """Put u32 in place of bool in workgroup memory. Returns whether anything changed."""
        has_bools = any(map(has_bool, interface.shared.values()))
        return has_bools and self._rewrite(with_shared_bools_as_words(interface))

    def pad_structs(self) -> bool:
        """Replace @size and @align if the compiler ignores them. Returns whether it did."""
        if self._compiler != "glsl" or not re.search(r"\b(?:align|size)\b", self.source.text):
            return False
        self._make(layouts.spread_padded_stores)
        return self._make(layouts.pad_structs)

    def settle_overrides(self, interface: Interface) -> bool:
        """Turn the overrides in use into constants. Returns whether there were any."""
        self._made.clear()
        self.is_pruned = True
        return self._make(lambda patch: folding.settle_overrides(patch, interface))

    def _make_first(self, wanted: Iterable[Callable[[Patch], None]]) -> bool:
        return any(self._make(repair) for repair in wanted if repair not in self._made)

    def _make(self, repair: Callable[[Patch], None]) -> bool:
        repair(patch := Patch(self.module))
        if not patch.editor.edit_count:
            return False
        self._made.add(repair)
        self.stored |= patch.stored
        return self._rewrite([*patch.editor.pieces(), *patch.appended, patch.helper_text(0)])

    def _rewrite(self, pieces: list[Fragment]) -> bool:
        self.source, self._module = self.source.rewritten(pieces), None
        return True


def _hide_additions(module: ParsedModule, editor: Editor) -> None:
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
            kinds = [value.kind for value in values]
            if call.text == "assert" and (len(values) not in (1, 3) or "string" in kinds):
                raise module.source.error(
                    "assert takes one condition, and may take two u32", call.start
                )
            if call.text == "printf" and kinds[:1] != ["string"]:
                raise module.source.error('printf takes a format first, as in "x = %f"', call.start)
            if statement.header_of is not None:
                editor.replace(call, "_ = 0")
                continue
            openings = iter(_ASSERTED if call.text == "assert" else ())
            position, text = call.start, "{ "
            for value in values[1:] if call.text == "printf" else values:
                editor.replace(Located(position, value.start), text + next(openings, "_ = "))
                position, text = value.end, "; "
            editor.replace(
                Located(position, statement.end), text + "}" * (1 + (call.text == "assert"))
            )
