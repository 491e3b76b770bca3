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
from .checks import check_mode
from .compiled import Compiled

Constants = Mapping[str | int, object]


class EntryPoints:
    """The source behind both `Module` and `emc_module`. It does not need NumPy.

    Each kernel is compiled from just the declarations that it needs, so it costs what a file of its
    own would. It has its own syntax tree too, since types depend on its overrides.
    """

    def __init__(
        self, engine: Engine, source: Source, constants: Constants | None, checks: str
    ) -> None:
        engine.check()
        check_mode(checks)
        self.engine, self.source, self.checks = engine, source, checks
        self.constants = dict(constants or {})
        first = next(iter(source.entry_points), None)
        draft = Draft(source, first)
        if first is None or not self._is_accepted(draft):
            # Compiling a kernel repairs what it can, and raises for a mistake in the whole source.
            # An error that concerns only one entry point waits until that one is asked for.
            with contextlib.suppress(ArgumentError, LimitError, UnsupportedError):
                Compiled(engine, source, first, self.constants, checks)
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
