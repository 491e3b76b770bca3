"""Lets functions take any pointer, as browsers do.

naga refuses one into storage or workgroup memory, and aborts on one to a part of a variable. So a
function is copied for each kind of place that it is called on. The copy takes the indices that lead
there, and makes the pointer from them itself.
"""

from typing import NamedTuple

from ....errors import LimitError
from ..editor import Editor
from ..inference import Inference
from ..parser import ParsedModule
from ..rewrites.edits import capture_indices, put_before, rename
from ..text import Fragment
from ..tree import Declaration, Expr, Statement, nodes_in, nodes_of
from .patch import Patch

MAX_COPIES = 4096


class _PointerKind(NamedTuple):
    """What a copy knows of a pointer."""

    #: A variable at module scope, or else the type of a function's variable.
    root: str
    is_local: bool
    #: The accesses that lead from the root, with `{}` for each index.
    steps: str = ""
    #: The number of an earlier pointer parameter that has the same local root, and passes it.
    shares: int | None = None


class _Pointee(NamedTuple):
    kind: _PointerKind
    #: What a call passes: a pointer to the root if that is local, and then the indices.
    values: tuple[str, ...] = ()
    #: The variable or the parameter that a local root comes from.
    origin: Declaration | None = None


def _passes_a_part(module: ParsedModule) -> bool:
    """Whether some call has a pointer to an element or a member."""
    takers = {f.name for f in module.functions if any(each.is_pointer for each in f.members)}
    calls = [n for f in module.functions if takers for n in f.nodes if n.text in takers]
    pointers = [each for call in calls for each in call.children if each.is_pointer]
    paths = [path for pointer in pointers for path in pointer.paths()]
    return any(access.kind != "unary" for _, *accesses in paths for access in accesses)


def avoid_pointers_to_parts(patch: Patch) -> None:
    if _passes_a_part(patch.module):
        pass_whole_variables(patch)


def _passes_an_alias(module: ParsedModule, call: Expr) -> bool:
    """Whether a call lets a function reach one variable by two names."""
    roots = [module.declaration_of(each.root()) for each in call.operands if each.is_pointer]
    callee = module.declaration_of(call)
    if callee is None or not roots:
        return False
    named = map(module.declaration_of, module.with_callees(callee.nodes))
    return len(set(roots)) < len(roots) or not set(roots).isdisjoint(named)


def avoid_aliases(patch: Patch) -> None:
    """GLSL and HLSL copy what a pointer parameter points to in and out, so `swap(&a[i], &a[j])`
    would lose a write. WGSL forbids such a call, but naga accepts it."""
    calls = [node for node in nodes_in(patch.module.functions) if node.kind == "call"]
    if any(_passes_an_alias(patch.module, call) for call in calls):
        pass_whole_variables(patch, shares_roots=True)


def pass_whole_variables(patch: Patch, shares_roots: bool = False) -> None:
    module = patch.module
    if not any(map(_pointers, module.functions)):
        return
    copies = _Specializations(module, patch.inference, shares_roots)
    for function in module.functions:
        patch.editor.replace(function, "")
    for function, name, kinds in copies.wanted:
        text = _Specialization(copies, function).pieces(name, kinds)
        patch.appended += [Fragment("\n", module.source, function.start), *text]


class _Specializations:
    def __init__(self, module: ParsedModule, inference: Inference, shares_roots: bool) -> None:
        self.module = module
        self.inference = inference
        #: Whether a variable that several arguments of a call point into is passed only once.
        self.shares_roots = shares_roots
        self._names: dict[tuple[Declaration, tuple[_PointerKind, ...]], str] = {}
        #: The copies to make. Making one may add more to the list.
        self.wanted: list[tuple[Declaration, str, tuple[_PointerKind, ...]]] = [
            (each, each.name, ()) for each in module.functions if not _pointers(each)
        ]

    def name(self, call: Expr, function: Declaration, kinds: tuple[_PointerKind, ...]) -> str:
        if (function, kinds) not in self._names:
            if len(self._names) == MAX_COPIES:
                raise LimitError(
                    f"{self.module.source.where(call.start)}: functions are called on over "
                    f"{MAX_COPIES:,} combinations of pointers"
                )
            name = f"{self.module.prefix}{len(self._names)}_{function.name}"
            self._names[function, kinds] = name
            self.wanted.append((function, name, kinds))
        return self._names[function, kinds]


class _Specialization:
    def __init__(self, copies: _Specializations, function: Declaration) -> None:
        self._copies, self._module, self._function = copies, copies.module, function
        self._editor = Editor(copies.module.source)
        #: Where each pointer parameter and `let` pointer points.
        self._targets: dict[Declaration, _Pointee] = {}

    def pieces(self, name: str, kinds: tuple[_PointerKind, ...]) -> list[Fragment]:
        module, function, editor = self._module, self._function, self._editor
        editor.replace(function.word, name)
        # A parameter with the name of a variable would hide it from the pointer into it.
        names = {
            parameter: rename(module, editor, parameter, [function])
            for parameter in function.members
            if kinds and parameter.name in module.declarations
        }
        prologue = "".join(
            self._receive(parameter, names.get(parameter, parameter.name), kind)
            for parameter, kind in zip(_pointers(function), kinds, strict=True)
        )
        for statement in function.statements:
            for node in nodes_of(statement.values):
                self._redirect(node)
            if statement.declared is not None and statement.declared.is_pointer:
                self._targets[statement.declared] = self._capture(statement)
        if prologue:
            editor.wrap(function.body, "{ " + prologue, " }")
        return editor.pieces(function)

    def _receive(self, parameter: Declaration, name: str, kind: _PointerKind) -> str:
        """Replace a pointer parameter with its root and indices. Returns a `let` of the pointer."""
        stem = f"{self._module.prefix}at{parameter.at}"
        indices = [f"{stem}_{number}" for number in range(kind.steps.count("{}"))]
        root, origin, declared = f"{stem}__{name}", parameter, {}
        if kind.shares is not None:
            origin = _pointers(self._function)[kind.shares]
            root = self._targets[origin].values[0]
        elif kind.is_local:
            declared[root] = f"ptr<function, {kind.root}>"
        declared |= dict.fromkeys(indices, "i32")
        values = (root, *indices) if kind.is_local else tuple(indices)
        self._targets[parameter] = _Pointee(kind._replace(shares=None), values, origin)
        listed = ", ".join(f"{each}: {of}" for each, of in declared.items())
        self._editor.replace(parameter, listed or f"{stem}: i32")
        whole = f"(*{root})" if kind.is_local else kind.root
        return f"let {name} = &{whole}{kind.steps.format(*indices)}; "

    def _capture(self, statement: Statement) -> _Pointee:
        """Save a `let` pointer's indices and root, which may be changed or hidden before a call."""
        pointer = statement.values[0]
        indices = capture_indices(self._module, self._editor, statement)
        kind, values, origin = self._target(pointer, indices)
        if kind.is_local and pointer.path()[0].local not in self._targets:
            name = f"{self._module.prefix}root{statement.start}"
            put_before(self._editor, statement, f"let {name} = {values[0]}; ")
            values = (name, *values[1:])
        return _Pointee(kind, values, origin)

    def _target(self, pointer: Expr, indices: dict[Expr, str]) -> _Pointee:
        base, *accesses = pointer.path()
        origin = base.local
        if base.local is None:
            kind, values = _PointerKind(base.text, is_local=False), tuple[str, ...]()
        elif base.local in self._targets:
            kind, values, origin = self._targets[base.local]
        else:
            self._copies.inference.infer(self._function)
            whole = self._copies.inference.type_of(base.local)
            kind, values = _PointerKind(str(whole), is_local=True), (f"&{base.text}",)
        steps = {"member": ".{0.text}", "index": "[{{}}]", "unary": ""}
        way = "".join(steps[access.kind].format(access) for access in accesses)
        own = [f"i32({indices[access]})" for access in accesses if access.kind == "index"]
        return _Pointee(kind._replace(steps=kind.steps + way), (*values, *own), origin)

    def _redirect(self, call: Expr) -> None:
        function = self._module.declaration_of(call) if call.kind == "call" else None
        if function is None or not _pointers(function):
            return
        kinds: list[_PointerKind] = []
        origins: list[Declaration | None] = []
        for parameter, argument in zip(function.members, call.children[1:], strict=True):
            if parameter.is_pointer:
                accesses = [each for each in argument.path() if each.kind == "index"]
                indices = {each: self._editor.render(each.children[1]) for each in accesses}
                kind, values, origin = self._target(argument, indices)
                if self._copies.shares_roots and kind.is_local and origin in origins:
                    kind, values = kind._replace(shares=origins.index(origin)), values[1:]
                origins.append(origin)
                self._editor.replace(argument, ", ".join(values) or "0")
                kinds.append(kind)
        self._editor.replace(call.word, self._copies.name(call, function, tuple(kinds)))


def _pointers(function: Declaration) -> list[Declaration]:
    return [each for each in function.members if each.is_pointer]
