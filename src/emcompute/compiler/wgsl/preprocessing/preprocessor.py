"""Carries out #include, #define and the conditionals."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....errors import ArgumentError, LimitError
from ..text import Fragment, Text
from ..tokens import NAME, NUMBER, comment_end, outside_comments, scan, search
from .conditions import holds
from .files import MAX_CHARACTERS, check_length, normalised, read_file
from .macros import MacroError, Macros
from .template import Template

MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 4096

_DIRECTIVE = r"(?:^|(?<=\*/))[ \t]*(?P<hash>#)"
_NEXT_DIRECTIVE = outside_comments(_DIRECTIVE)
_NEXT_DIRECTIVE_OR_NAME = outside_comments(rf"{_DIRECTIVE}|{NUMBER}|(?P<name>{NAME})")
_LINE_PART = re.compile(
    r'(?P<text>(?:"[^"\n]*"|[^\n/\\]|/(?![/*])|\\(?![ \t]*\n))++)|//.*|/\*|\\.*\n'
)
_FILE_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif")


@dataclass
class _Conditional:
    offset: int
    is_active: bool = False
    #: Whether no later branch can be taken.
    is_settled: bool = False
    has_else: bool = False


class Preprocessor:
    """A removed line is left empty, so that a pickled kernel keeps its line numbers."""

    def __init__(
        self,
        name: str,
        template: Template,
        defines: Mapping[str, object],
        include_dirs: Sequence[str],
    ) -> None:
        self._name = name
        self._template = template
        self._include_dirs = include_dirs
        self._macros = Macros()
        self.endless = self._macros.endless
        #: The caller's macros win over a #define, which therefore acts as a default.
        self._given = {self._define_given(key, value) for key, value in defines.items()}
        self._pieces: list[Fragment] = []
        #: The real paths of the files that are being read, with their names.
        self._open: list[tuple[str, str]] = []
        self._once: set[str] = set()
        #: The path of each file that an #include has read.
        self.included: list[str] = []
        self._read = self._written = 0

    def _define_given(self, key: object, value: object) -> str:
        if not (isinstance(key, str) and re.fullmatch(r"[^\W\d]\w*(\([^()]*\))?", key)):
            raise ArgumentError(f"{self._name}: defines has {key!r}, which cannot name a macro")
        text = "1" if value is None else self._template.text_of(f"define '{key}'", value)
        try:
            return self._macros.define(f"{key} {text}")
        except MacroError as error:
            raise ArgumentError(f"{self._name}: define '{key}': {error}") from None

    def run(self, root: Text, path: str | None) -> Text:
        self._file(root, path)
        return Text(root.name, self._pieces)

    def _add(self, piece: Fragment) -> None:
        self._pieces.append(piece)
        self._written += len(piece.text)
        check_length(self._written, self._name)

    def _file(self, file: Text, path: str | None) -> None:
        self._open.append((os.path.realpath(path) if path else "", file.name))
        text, conditionals = file.text, list[_Conditional]()
        copied = position = 0
        while True:
            is_active = not conditionals or conditionals[-1].is_active
            expands = is_active and self._macros.defined
            match = search(_NEXT_DIRECTIVE_OR_NAME if expands else _NEXT_DIRECTIVE, text, position)
            if match and not match["hash"] and match["name"] not in self._macros.defined:
                position = match.end()
                continue
            start = match.start(match.lastgroup or 0) if match else len(text)
            if is_active:
                self._add(file.copy(copied, start))
                copied = start
            if match is None:
                break
            try:
                if match["hash"]:
                    line, position = _logical_line(text, match.end())
                    self._directive(line, file, start, path, conditionals)
                else:
                    expanded, end = self._macros.expand([match[0]], scan(text, match.end()))
                    self._add(Fragment(f" {expanded} ", file, start))
                    position = end or match.end()
            except MacroError as error:
                raise file.error(str(error), start) from None
            self._add(Fragment("\n" * text.count("\n", copied, position), file, start))
            copied = position
        if conditionals:
            raise file.error("this conditional has no #endif", conditionals[-1].offset)
        self._open.pop()

    def _directive(
        self, line: str, file: Text, offset: int, path: str | None, conditionals: list[_Conditional]
    ) -> None:
        _, word, rest = re.split(r"(\w*)", line.strip(), maxsplit=1)
        rest = rest.strip()
        if word in _CONDITIONALS:
            self._conditional(word, rest, offset, conditionals)
        elif conditionals and not conditionals[-1].is_active:
            return
        elif word == "include":
            self._include(rest, path)
            self._add(Fragment("\n", file, offset))  # The file may end in a comment.
        elif word == "define":
            if re.split(r"\W", rest, maxsplit=1)[0] not in self._given:
                self._macros.define(rest)
        elif word == "undef":
            self._macros.defined.pop(_one_name(word, rest), None)
            self._given.discard(rest)
        elif word == "error":
            raise MacroError(f"#error {rest}")
        elif (word, rest) == ("pragma", "once"):
            self._once.add(self._open[-1][0])
        elif word or rest:
            raise MacroError(
                f"#{word} is not known; there are #include, #define, #undef, #if, #ifdef, #ifndef, "
                "#elif, #else, #endif, #error and #pragma once"
            )

    def _conditional(self, word: str, rest: str, offset: int, stack: list[_Conditional]) -> None:
        if word.startswith("if"):
            stack.append(_Conditional(offset, is_settled=bool(stack) and not stack[-1].is_active))
        elif not stack:
            raise MacroError(f"#{word} has no #if before it in this file")
        if word in ("else", "endif") and rest:  # `#else ifdef X` must not pass for `#else`.
            raise MacroError(f"#{word} takes nothing after it; for a further condition use #elif")
        if word == "endif":
            stack.pop()
            return
        current = stack[-1]
        if current.has_else:
            raise MacroError(f"#{word} comes after the #else")
        current.has_else = word == "else"
        current.is_active = not current.is_settled and (word == "else" or self._holds(word, rest))
        current.is_settled |= current.is_active

    def _holds(self, word: str, rest: str) -> bool:
        if word.endswith("def"):
            return (_one_name(word, rest) in self._macros.defined) != word.endswith("ndef")
        self._template.check_filled(Text(self._name, rest))
        return holds(rest, self._macros)

    def _include(self, argument: str, includer: str | None) -> None:
        self._template.check_filled(Text(self._name, argument))
        if argument in self._macros.defined:
            argument = self._macros.expand([argument])[0]
        if not (match := _FILE_NAME.fullmatch(argument)):
            raise MacroError(
                '#include needs a file\'s name in quotes, as in #include "common.wgsl"'
            )
        path = self._find(match[1] or match[2], includer)
        real = os.path.realpath(path)
        if real in self._once:
            return
        # A file with an include guard may be met once more, and then includes nothing.
        opened = [index for index, (other, _) in enumerate(self._open) if other == real]
        if len(opened) > 1:
            cycle = " -> ".join(name for _, name in self._open[opened[0] : opened[1] + 1])
            raise MacroError(f"the includes form a cycle: {cycle}; guard them with #pragma once")
        if len(self._open) > MAX_INCLUDE_DEPTH:
            raise MacroError(f"includes nest more than {MAX_INCLUDE_DEPTH} deep")
        try:
            file = normalised(read_file(path), path)
        except ArgumentError as error:
            raise MacroError(str(error)) from None
        self.included.append(path)
        self._read += len(file.text)
        if len(self.included) > MAX_INCLUDES or self._read > 8 * MAX_CHARACTERS:
            raise LimitError(
                f"{self._name}: the source has over {MAX_INCLUDES:,} includes, or they have over "
                f"{8 * MAX_CHARACTERS:,} characters; guard them with #pragma once"
            )
        self._file(self._template.fill(file), path)

    def _find(self, name: str, includer: str | None) -> str:
        folders = [*([os.path.dirname(includer)] if includer else []), *self._include_dirs]
        name = name.replace("\\", "/")
        for folder in [""] if os.path.isabs(name) else folders:
            if os.path.isfile(path := os.path.join(folder, name)):
                return path
        searched = ", ".join(folder or "." for folder in folders)
        where = f" in {searched}" if searched and not os.path.isabs(name) else ""
        raise MacroError(
            f"there is no file '{name}'{where}; name its folder in include_dirs "
            "(on the command line: -I)"
        )


def _logical_line(text: str, position: int) -> tuple[str, int]:
    """The rest of a line, with its continuation lines and without comments, and its end."""
    parts = []
    while match := _LINE_PART.match(text, position):
        parts.append(match["text"] or " ")
        position = comment_end(text, match.end()) if match[0] == "/*" else match.end()
    return "".join(parts), position


def _one_name(word: str, rest: str) -> str:
    if not rest.isidentifier():
        raise MacroError(f"#{word} takes one name")
    return rest
