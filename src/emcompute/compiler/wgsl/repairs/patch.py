"""A change to a whole source, which is parsed and judged anew afterwards."""

import functools
from typing import TYPE_CHECKING

from ..editor import Editor
from ..parser import ParsedModule
from ..resolver import Resolver
from ..text import Fragment
from ..tree import Declaration

if TYPE_CHECKING:
    from ..inference import Inference


class Patch:
    def __init__(self, module: ParsedModule) -> None:
        self.module = module
        self.editor = Editor(module.source)
        self.resolver = Resolver(module)
        #: The uniforms that it has made storage variables.
        self.stored: set[str] = set()
        self._helpers: dict[str, str] = {}
        self._added: list[Fragment] = []

    @functools.cached_property
    def inference(self) -> "Inference":
        from ..inference import Inference

        return Inference(self.module, self.resolver)

    def typed(self, declaration: Declaration) -> Declaration:
        self.inference.infer(declaration)
        return declaration

    def declare(self, name: str, text: str) -> str:
        """Add a declaration, in whose text `$` stands for the prefix. Returns its full name."""
        self._helpers.setdefault(name, text.replace("$", self.module.prefix))
        return self.module.prefix + name

    def add(self, pieces: list[Fragment]) -> None:
        self._added += pieces

    def pieces(self) -> list[Fragment] | None:
        """The new text, unless nothing has changed."""
        if not self.editor.edit_count:
            return None
        helpers = Fragment("\n".join(["", *self._helpers.values()]), self.module.source, 0)
        return [*self.editor.pieces(), *self._added, helpers]
