"""A change to a whole source, which is parsed and judged anew afterwards."""

from ..inference import Inference
from ..parser import ParsedModule
from ..resolver import Resolver
from ..rewrites.edits import ModuleEdits
from ..text import Fragment
from ..tree import Declaration


class Patch(ModuleEdits):
    def __init__(self, module: ParsedModule) -> None:
        super().__init__(module)
        self.resolver = Resolver(module)
        self.inference = Inference(module, self.resolver)
        #: The uniforms that it has turned into storage variables.
        self.stored: set[str] = set()
        #: Text that goes after the source, and whose errors point into the source.
        self.appended: list[Fragment] = []

    def typed(self, declaration: Declaration) -> Declaration:
        self.inference.infer(declaration)
        return declaration
