"""A value that no compiler can prove to be zero, so that nothing combined with it is simplified."""

import bisect

from ..editor import Located
from ..tree import Declaration
from .dependencies import with_callers
from .rewriter import Rewriter


class HiddenZero:
    """The wrapper computes the zero, and it is passed as the first argument to the functions that
    need it. A private variable would be non-uniform, and could keep a barrier from compiling."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._users: dict[Declaration, None] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._users)

    def within(self, function: Declaration) -> str:
        """The name of the zero, a u32, in the body of `function`, which will now be passed it."""
        self._users[function] = None
        return f"{self._rewriter.prefix}zero"

    def pass_down(self) -> None:
        if not self._users:
            return
        takers = with_callers(self._rewriter.interface, self._users)
        for function in takers:
            name = self.within(function)
            self._put_first(function.word.end, f"{name}: u32")
            for call in function.nodes:
                if call.kind == "call" and self._rewriter.module.declaration_of(call) in takers:
                    self._put_first(call.word.end, name)

    def _put_first(self, after_name: int, text: str) -> None:
        """WGSL allows a comma at the end of a list, so the list may be empty."""
        tokens = self._rewriter.module.source.tokens
        bracket = tokens[bisect.bisect_left(tokens, after_name, key=lambda token: token.start)]
        self._rewriter.editor.wrap(Located(bracket.start, bracket.end), after=f"{text}, ")
