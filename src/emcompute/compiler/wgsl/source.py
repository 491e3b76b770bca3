"""A kernel's text after its template and its preprocessor lines, and its tokens."""

import contextlib
import copy
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from ...errors import ArgumentError, CompileError, LimitError
from .editor import Editor, Located
from .preprocessing.files import check_characters, check_length, normalised, read_file
from .preprocessing.languages import refuse_compiled, refuse_other_language
from .preprocessing.template import Template
from .text import Fragment, Text
from .tokens import Token, scan

# The compilers recurse over a source, and overflowing their stack would end the process.
MAX_NESTING = 120
MAX_CHAIN = 2048

DIRECTIVES = ("enable", "requires", "diagnostic")

_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
#: Browsers ask for these names. naga rejects them, though what they stand for works.
_IMPLIED = ("subgroups", "unrestricted_pointer_parameters", "immediate_address_space")
_FIRST_ENTRY = re.compile(r"@compute[^{;]{0,200}?\bfn\s+(\w+)")
_PREPROCESSOR_LINE = re.compile(r"^[ \t]*#", re.MULTILINE)


class Source(Text):
    """WGSL that is safe to hand to the compiler. `path` is the file that the text is from."""

    def __init__(
        self,
        text: str,
        name: str | None,
        template: Mapping[str, object] | None = None,
        defines: Mapping[str, object] | None = None,
        include_dirs: Sequence[str] = (),
        path: str | None = None,
    ) -> None:
        guess = _FIRST_ENTRY.match(text, max(text.find("@compute"), 0))  # For the earliest errors.
        root = normalised(text, name or (guess[1] if guess else "kernel"))
        values = Template(root.name, template or {})
        #: The macros whose expansion came back to their own name, and stopped there.
        self.endless_macros: set[str] = set()
        #: The files that it was read from.
        self.paths = [path] if path else []
        try:
            expanded = values.fill(root)
            if defines or has_preprocessor_lines(expanded.text):
                from .preprocessing.preprocessor import Preprocessor

                preprocessor = Preprocessor(root.name, values, defines or {}, include_dirs)
                expanded = preprocessor.run(expanded, path)
                self.endless_macros = preprocessor.endless
                self.paths += preprocessor.included
            self.name = root.name
            self._read([expanded.copy(0, len(expanded.text))])
            #: The names of the compute entry points, found before the source is known to be valid.
            self.entry_points = _entry_points(self.tokens)
            self.name = root.name = name or next(filter(None, self.entry_points), "kernel")
            check_characters(self)
            values.check_filled(self)
            has_includes = len(self.paths) > (1 if path else 0)
            if pieces := self._with_directives_mended(values.has_halves, has_includes):
                self._read(pieces)
        except (ArgumentError, CompileError):
            if guess is None:
                refuse_other_language(root)
            raise
        if not self.entry_points:
            refuse_other_language(root)

    def _read(self, pieces: Sequence[Fragment]) -> None:
        self.tokens: list[Token] = []
        check_length(sum(len(piece.text) for piece in pieces), self.name)
        super().__init__(self.name, pieces)
        # For each open bracket: the operators of the current expression and the `else`s of the
        # current statement, both of which the compiler turns into nesting.
        chains = [0]
        previous = ""
        for token in scan(self.text):
            self.tokens.append(token)
            kind, text, start = token
            if previous == "}" and text != "else":
                chains[-1] = 0
            previous = text
            if kind != "symbol" and text != "else":
                continue
            if text in _OPENING:
                chains[-1] += text != "{"
                chains.append(0)
            elif text in _CLOSING:
                chains = chains[:-1] or [0]
            else:
                chains[-1] = 0 if text in ",;" else chains[-1] + 1
            if len(chains) > MAX_NESTING + 1:
                what = f"brackets nest more than {MAX_NESTING} deep"
            elif chains[-1] > MAX_CHAIN:
                what = f"one statement chains more than {MAX_CHAIN:,} operations"
            else:
                continue
            raise LimitError(f"{self.where(start)}: {what}; split it up")

    def rewritten(self, pieces: Sequence[Fragment]) -> Self:
        """A source made of pieces of this one. Its errors still point into the user's text."""
        source = copy.copy(self)
        source._read(pieces)
        return source

    def _with_directives_mended(self, needs_f16: bool, anywhere: bool) -> list[Fragment] | None:
        """Move directives to the top, which an included file cannot do itself, and drop the names
        that naga rejects. Returns None if nothing has to change."""
        before = copy.copy(self)
        editor = Editor(before)
        head = [Fragment("enable f16; ", before, 0)] if needs_f16 else []
        for tokens in _directives(self.tokens, anywhere):
            keyword, extent = tokens[0].text, Located(tokens[0].start, tokens[-1].end)
            names = [token.text for token in tokens[1:-1] if token.text != ","]
            if any(name in _IMPLIED for name in names):
                kept = [f"{keyword} {name};" for name in names if name not in _IMPLIED]
                editor.replace(extent, "".join(kept))
            if anywhere:
                head += editor.pieces(extent)
                editor.replace(extent, "")
        return head + editor.pieces() if head or editor.edit_count else None


def open_source(
    source: "str | os.PathLike[str]",
    name: str | None,
    unnamed: str | None,
    template: Mapping[str, object] | None,
    defines: Mapping[str, object] | None,
    include_dirs: Sequence[str],
) -> Source:
    """Read a caller's text or file. The default name is the file's, or for text `unnamed`."""
    if isinstance(source, str):
        if source.lower().endswith(".wgsl") and "{" not in source:
            raise ArgumentError(
                f"source looks like a file name; pass Path({source!r}) (in C: emc_kernel_load or "
                "emc_module_load; in C++: Kernel::load or Module::load)"
            )
        return Source(source, name or unnamed, template, defines, include_dirs)
    if not isinstance(source, os.PathLike):
        with contextlib.suppress(TypeError, ValueError):
            refuse_compiled(memoryview(source).cast("B")[:4].tobytes(), name or "kernel")
        raise ArgumentError(f"source is {type(source).__name__}; give WGSL text or a Path")
    path = os.fsdecode(source)
    name = name or os.path.basename(path)
    return Source(read_file(path), name, template, defines, include_dirs, path)


def _directives(tokens: list[Token], anywhere: bool) -> Iterator[list[Token]]:
    first = 0
    while tokens[first].text and (anywhere or tokens[first].text in DIRECTIVES):
        last = first
        if tokens[first].text in DIRECTIVES and tokens[first - 1].text in ("", ";", "}"):
            while tokens[last].text != ";":
                if not tokens[last].text:
                    return
                last += 1
            yield tokens[first : last + 1]
        first = last + 1


def has_preprocessor_lines(text: str) -> bool:
    return "#" in text and _PREPROCESSOR_LINE.search(text) is not None


def _entry_points(tokens: list[Token]) -> list[str]:
    names = []
    is_compute = False
    for first, second in itertools.pairwise([token.text for token in tokens]):
        if first == "@":
            is_compute |= second == "compute"
        elif first == "fn" and is_compute:
            names.append(second)
            is_compute = False
    return names
