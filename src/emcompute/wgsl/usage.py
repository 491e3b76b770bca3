"""Finds which module-scope names an entry point reaches, and which of them it may write."""

from collections import Counter
from dataclasses import dataclass, field

from .declarations import Declaration
from .syntax import Node
from .tokens import Token

ASSIGNMENTS = frozenset(("=", "++", "--", "<<=", ">>=", *(f"{op}=" for op in "+-*/%&|^")))
_READS_THROUGH_POINTER = ("arrayLength", "atomicLoad")


@dataclass
class Usage:
    used: set[str] = field(default_factory=set)
    #: Errs towards writing: taking a variable's address counts.
    written: set[str] = field(default_factory=set)
    #: Variables whose address goes somewhere that this reading does not follow.
    escaped: set[str] = field(default_factory=set)
    #: For each variable, the spans of text that are `arrayLength(&variable...)`.
    lengths: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    #: For each name, the positions of its tokens in function bodies.
    mentions: dict[str, list[int]] = field(default_factory=dict)
    loops: bool = False


def analyse(tokens: list[Token], declarations: dict[str, Declaration], entry: str) -> Usage:
    """Follow an entry point through all that it names."""
    usage = Usage(used={entry})
    waiting = [entry]
    while waiting:
        declaration = declarations[waiting.pop()]
        names = _names_in_signature(declaration)
        if declaration.kind == "fn":
            names |= _Body(tokens, declaration, usage).scan()
        fresh = {name for name in names if name in declarations} - usage.used
        usage.used |= fresh
        waiting += fresh
    return usage


def _names_in_signature(declaration: Declaration) -> set[str]:
    nodes: list[Node] = []
    for part in (declaration, *declaration.members):
        nodes += [node for node in (part.type, part.value) if node is not None]
    if size := declaration.attributes.get("workgroup_size"):
        nodes += size.arguments
    names = set()
    while nodes:
        node = nodes.pop()
        nodes += node.children
        if node.kind == "name":
            names.add(node.text)
    return names


class _Body:
    """One pass over a function's tokens that keeps track of the locals hiding a global."""

    def __init__(self, tokens: list[Token], function: Declaration, usage: Usage) -> None:
        self._tokens = tokens
        self._function = function
        self._usage = usage
        self._locals = Counter(parameter.name for parameter in function.members)
        self._scopes: list[list[str]] = [[]]
        #: For each open `for`, how many scopes there are with that of its header.
        self._for_depths: list[int] = []

    def scan(self) -> set[str]:
        names = set()
        declaring = False
        declared = None  # A local hides a global only once its declaration has ended.
        targets: list[str] = []  # What the statement would write, were it an assignment.
        brackets = 0
        for index in self._function.body:
            token, previous = self._tokens[index], self._tokens[index - 1].text
            text = token.text
            if text in ("{", "}", ";"):
                self._end_statement(text, declared)
                declaring, declared, targets = False, None, []
            elif text in ("let", "const", "var"):
                declaring = True
            elif text in ("for", "while", "loop"):
                self._usage.loops = True
                if text == "for":
                    self._scopes.append([])
                    self._for_depths.append(len(self._scopes))
            elif text in ASSIGNMENTS and not declaring:
                self._usage.written.update(targets)
            elif token.kind != "name":
                brackets += (text == "[") - (text == "]")
            elif declaring and declared is None:
                declared = None if previous == "<" else text  # `var<function> name`
            elif previous not in (".", "@") and not self._locals[text]:
                names.add(text)
                self._usage.mentions.setdefault(text, []).append(index)
                self._note_address(index)
                if not brackets:
                    targets.append(text)
        return names

    def _end_statement(self, text: str, declared: str | None) -> None:
        if declared is not None:
            self._scopes[-1].append(declared)
            self._locals[declared] += 1
        if text == "{":
            self._scopes.append([])
        elif text == "}":
            self._locals.subtract(self._scopes.pop())
            if self._for_depths and self._for_depths[-1] == len(self._scopes):
                self._for_depths.pop()
                self._locals.subtract(self._scopes.pop())

    def _note_address(self, index: int) -> None:
        tokens, name = self._tokens, self._tokens[index].text
        index -= 1
        while tokens[index].text == "(":
            index -= 1
        before = tokens[index - 1]
        is_binary = before.kind != "symbol" or before.text in (")", "]")
        if tokens[index].text != "&" or is_binary:
            return
        callee = tokens[index - 2]
        if before.text != "(" or callee.text not in _READS_THROUGH_POINTER:
            self._usage.written.add(name)
            self._usage.escaped.add(name)
        elif callee.text == "arrayLength":
            depth = 1
            while depth:
                index += 1
                depth += (tokens[index].text == "(") - (tokens[index].text == ")")
            self._usage.lengths.setdefault(name, []).append((callee.start, tokens[index].end))
