"""A source that is read and checked once, and gives a kernel for each of its entry points."""

import contextlib
from collections.abc import Mapping

from ..compiler.wgsl.editor import Editor
from ..compiler.wgsl.interface import choose_entry
from ..compiler.wgsl.repairs.draft import Draft
from ..compiler.wgsl.source import Source
from ..errors import ArgumentError, CompileError, LimitError, UnsupportedError
from ..runtime.engine import Engine
from ..webgpu.context import NativeError
from ..webgpu.pipelines import compile_module
from .compiled import CHECKS, Compiled

Constants = Mapping[str | int, object]


class EntryPoints:
    """What `Module` and the C interface share. It does not need NumPy.

    Each kernel is compiled from just the declarations that it needs, so it costs what a file of its
    own would. It has its own syntax tree too, since types depend on its overrides.
    """

    def __init__(
        self, engine: Engine, source: Source, constants: Constants | None, checks: str
    ) -> None:
        engine.check()
        if not isinstance(checks, str) or checks not in CHECKS:
            raise ArgumentError(f"checks is {checks!r}; use one of {', '.join(CHECKS)}")
        self.engine, self.source, self.checks = engine, source, checks
        self.constants = dict(constants or {})
        draft = Draft(source, next(iter(source.entry_points), None))
        if not (source.entry_points and self._is_accepted(draft)):
            self._find_mistake()
        self._module = module = draft.module
        # A kernel lists every binding and takes every override, used or not.
        waiting = [d for d in module.declarations.values() if d.is_binding or d.kind == "override"]
        self._common = set(waiting)
        for declaration in waiting:
            fresh = {*filter(None, map(module.declaration_of, declaration.nodes))} - self._common
            self._common |= fresh
            waiting += fresh

    def _is_accepted(self, draft: Draft) -> bool:
        try:
            compile_module(self.engine.context, draft.shown().text, False)
        except (NativeError, CompileError):
            return False
        return True

    def _find_mistake(self) -> None:
        """Raise what any kernel of the whole source would, once all that can be is repaired. What
        concerns only one entry point is left until that is asked for."""
        first = next(iter(self.source.entry_points), None)
        with contextlib.suppress(ArgumentError, LimitError, UnsupportedError):
            Compiled(self.engine, self.source, first, self.constants, self.checks)

    def compile(
        self, entry_point: str | None, constants: Constants | None, name: str | None
    ) -> tuple[Source, Compiled]:
        """An entry point's own source, and its kernel."""
        module = self._module
        entry = choose_entry(module, entry_point)
        kept = sorted(self._common.union(module.reached_from(entry)), key=lambda each: each.start)
        source = self.source.rewritten(module.part(Editor(self.source), kept))
        source.name = name or entry.name
        merged = {**self.constants, **(constants or {})}
        return source, Compiled(self.engine, source, entry.name, merged, self.checks)
