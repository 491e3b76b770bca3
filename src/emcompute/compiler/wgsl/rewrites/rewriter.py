"""What the rewrites of one entry point share."""

import functools
import re

from ..analysis.ranges import Ranges
from ..interface import Interface
from ..text import Fragment
from ..tree import Declaration, Expr, nodes_in, statements_in
from ..types import DataType, scalar_of
from .edits import ModuleEdits, rename

_BUFFER_SPACES = ("storage", "uniform", "immediate")
#: The predeclared names that rewritten code uses, and that a source might shadow.
_RELIED_ON = re.compile(
    r"bool|[fiu]32|vec[234]|array(Length)?|atomic(Add|Load|Max|Or|Store)?|bitcast|[iu]64"
    r"|abs|clamp|max|min|select|workgroup(Barrier|UniformLoad)"
    r"|count(One|Leading|Trailing)(Bits|Zeros)|reverseBits|floor|f64"
    r"|unpack2x16float|dot4[IU]8Packed|pack4x[IU]8(Clamp)?"
)


class Rewriter(ModuleEdits):
    def __init__(self, interface: Interface) -> None:
        super().__init__(interface.module)
        self.interface = interface
        #: The functions that the entry point reaches, and all of their typed nodes and statements.
        self.functions = interface.typed_functions
        self.nodes, self.statements = nodes_in(self.functions), statements_in(self.functions)
        self._renamed: dict[Declaration, str] = {}

    @functools.cached_property
    def ranges(self) -> Ranges:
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

    def helper(self, stem: str, kind: DataType, parameters: str, result: object, body: str) -> str:
        """Declare a function, once for each scalar or vector `kind`. Returns its full name."""
        name = f"{stem}{getattr(kind, 'count', '')}_{scalar_of(kind)}"
        return self.function(name, parameters, result, body)

    def pieces(self) -> list[Fragment]:
        """What the entry point reaches, with its edits, and then the generated declarations."""
        pieces = self.module.part(self.editor, self.interface.usage.reached)
        return [*pieces, self.helper_text(self.interface.entry.at)]

    def is_in_buffer(self, access: Expr) -> bool:
        variable = self.module.declaration_of(root := access.root())
        return root.kind == "name" and bool(variable and variable.address_space in _BUFFER_SPACES)
