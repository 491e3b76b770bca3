"""What the rewrites of one entry point share."""

import functools
import re
from typing import TYPE_CHECKING

from ..editor import Editor
from ..interface import Interface
from ..tree import Declaration, Expr
from .locals import rename

if TYPE_CHECKING:
    from ..analysis.ranges import Ranges

_BUFFER_SPACES = ("storage", "uniform", "immediate")
#: What rewritten code calls, and a source might declare for itself.
_RELIED_ON = re.compile(
    r"[fiu]32|vec[234]|array(Length)?|atomic(Add|Load|Max|Or|Store)?|bitcast|[iu]64"
    r"|abs|clamp|max|min|select|workgroup(Barrier|UniformLoad)"
    r"|count(One|Leading|Trailing)(Bits|Zeros)|reverseBits|floor|f64|unpack2x16float|dot4[IU]8Packed|pack4x[IU]8(Clamp)?"
)


class Rewriter:
    """The edits so far, and the declarations that they need."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.module = interface.module
        self.editor = Editor(interface.source)
        #: By name.
        self.helpers: dict[str, str] = {}
        self._renamed: dict[Declaration, str] = {}

    @property
    def prefix(self) -> str:
        return self.module.prefix

    @functools.cached_property
    def ranges(self) -> "Ranges":
        from ..analysis.ranges import Ranges

        return Ranges(self.interface)

    def unhide_builtins(self) -> None:
        """Rename the declarations, such as `let min = ...`, that hide what the rewrites call."""
        reached = self.interface.usage.reached
        for each in reached:
            own = [s.declared for s in each.statements if s.declared is not None]
            for declared in (each, *own, *(each.members if each.kind == "fn" else ())):
                if _RELIED_ON.fullmatch(declared.name):
                    users = reached if declared is each else [each]
                    self._renamed[declared] = rename(self.module, self.editor, declared, users)

    def name_of(self, declaration: Declaration) -> str:
        return self._renamed.get(declaration, declaration.name)

    def declare(self, name: str, text: str) -> str:
        """Add a declaration, in whose text `$` stands for the prefix. Returns its full name."""
        self.helpers.setdefault(name, text.replace("$", self.prefix))
        return self.prefix + name

    def is_in_buffer(self, access: Expr) -> bool:
        variable = self.module.declaration_of(root := access.root())
        return root.kind == "name" and bool(variable and variable.address_space in _BUFFER_SPACES)
