"""The text that goes to the compiler, and the way back from it to what the user wrote."""

import codecs
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..errors import ArgumentError, CompileError, LimitError
from .template import PLACEHOLDER, render
from .tokens import Token, tokenize

# The compilers recurse over a source, and overflowing their stack would end the process.
MAX_CHARACTERS = 2 << 20
MAX_NESTING = 120
MAX_CHAIN = 2048

_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_EXCERPT_WIDTH = 160


class Edit(NamedTuple):
    """Replaces the text from `start` to `end`."""

    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """`text` after edits that do not overlap."""
    parts: list[str] = []
    position = 0
    for edit in sorted(edits):
        parts += text[position : edit.start], edit.text
        position = edit.end
    return "".join(parts) + text[position:]


def decode(raw: bytes, name: str) -> str:
    """The text of a WGSL file: UTF-8, or UTF-16 as Windows saves it."""
    encoding = "utf-8"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = raw[: error.start].decode(encoding, "replace")
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        message = f"{name}:{line}:{column}: the source is not valid {encoding}; save it as UTF-8"
        raise CompileError(message, line, column) from None


def read_file(path: "os.PathLike[str]") -> str:
    """The text of a WGSL file."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            raw = file.read(4 * MAX_CHARACTERS + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ArgumentError(f"cannot read {name}: {reason}") from error
    if len(raw) > 4 * MAX_CHARACTERS:
        raise LimitError(f"{name} is larger than a source's {MAX_CHARACTERS:,} characters")
    return decode(raw, name)


class Source:
    """WGSL with its template filled in, safe to hand to the compiler."""

    def __init__(
        self, text: str, name: str | None, template: Mapping[str, object] | None = None
    ) -> None:
        self.name = name or "kernel"
        self._check_length(text)
        # The compiler rejects a byte-order mark, and numbers its lines by "\n" alone.
        self._original = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self._edits: list[Edit] = []
        tokens = tokenize(self._original)
        self.name = name or (*filter(None, entry_points(tokens)), "kernel")[0]
        if bad := re.search("[\0\ud800-\udfff]", self._original):  # NUL would end the source.
            raise self.error(
                f"the character {bad.group()!r} cannot be in WGSL; save it as UTF-8", bad.start()
            )
        #: The text of each placeholder that the source has.
        self.filled: dict[str, str] = {}
        self._edits = sorted([*self._fillings(tokens, template or {}), *_subgroup_lines(tokens)])
        self.text = apply_edits(self._original, self._edits)
        self._check_length(self.text)
        self.tokens = tokenize(self.text) if self._edits else tokens
        self._check_depth()

    def _check_length(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise LimitError(
                f"{self.name}: the source has {len(text):,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}; pass large tables as buffers"
            )

    def _fillings(self, tokens: list[Token], template: Mapping[str, object]) -> list[Edit]:
        edits = []
        for token in tokens:
            if token.text == "{" and (match := PLACEHOLDER.match(self._original, token.start)):
                self.filled[match[1]] = render(self.name, match[1], template)
                edits.append(Edit(match.start(), match.end(), self.filled[match[1]]))
        if any(re.search(r"\bf16\b", edit.text) for edit in edits):
            edits.append(Edit(0, 0, "enable f16; "))
        return edits

    def _check_depth(self) -> None:
        # For each open bracket: the operators of the current expression and the `else`s of the
        # current statement, both of which the compiler turns into nesting.
        chains = [0]
        previous = ""
        for token in self.tokens:
            text = token.text
            if previous == "}" and text != "else":
                chains[-1] = 0
            if text in _OPENING:
                chains[-1] += text != "{"
                chains.append(0)
            elif text in _CLOSING:
                chains = chains[:-1] or [0]
            elif text in (",", ";"):
                chains[-1] = 0
            elif token.kind == "symbol" or text == "else":
                chains[-1] += 1
            if len(chains) > MAX_NESTING + 1:
                what = f"brackets nest more than {MAX_NESTING} deep"
            elif chains[-1] > MAX_CHAIN:
                what = f"one statement chains more than {MAX_CHAIN:,} operations"
            else:
                previous = text
                continue
            raise LimitError(f"{self.where(token.start)}: {what}; split it up")

    def _locate(self, offset: int) -> tuple[int, int, str]:
        """The user's line, column and line of text for an offset into `text`."""
        shift = 0
        for edit in self._edits:
            if offset < edit.start + shift:
                break
            if offset < edit.start + shift + len(edit.text):
                offset = edit.start + shift
                break
            shift += len(edit.text) - (edit.end - edit.start)
        offset -= shift
        start = self._original.rfind("\n", 0, offset) + 1
        line = self._original[start:].partition("\n")[0]
        return self._original.count("\n", 0, offset) + 1, offset - start + 1, line

    def where(self, offset: int) -> str:
        """`name:line:column` for an offset into `text`."""
        line, column, _ = self._locate(offset)
        return f"{self.name}:{line}:{column}"

    def error(self, message: str, offset: int) -> CompileError:
        """An error that shows the user's own line."""
        line, column, text = self._locate(offset)
        skip = max(0, column - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
        text = re.sub("[\0\ud800-\udfff]", "?", text[skip : skip + _EXCERPT_WIDTH])
        caret = re.sub(r"[^\t]", " ", text[: column - 1 - skip]) + "^"
        return CompileError(f"{self.where(offset)}: {message}\n  {text}\n  {caret}", line, column)


def _subgroup_lines(tokens: list[Token]) -> list[Edit]:
    """Drop `enable subgroups`: browsers require it, and this compiler rejects it."""
    edits = []
    first = 0
    while tokens[first].text in ("enable", "requires", "diagnostic"):
        last = first
        while tokens[last].text not in (";", ""):
            last += 1
        if not tokens[last].text:
            break
        names = [token.text for token in tokens[first + 1 : last] if token.text != ","]
        if tokens[first].text == "enable" and "subgroups" in names:
            rest = "".join(f"enable {name};" for name in names if name != "subgroups")
            edits.append(Edit(tokens[first].start, tokens[last].end, rest))
        first = last + 1
    return edits


def entry_points(tokens: list[Token]) -> list[str]:
    """The names of the compute entry points, found before the source is known to be valid."""
    names = []
    is_compute = False
    for first, second in itertools.pairwise(token.text for token in tokens):
        if is_compute and first == "fn":
            names.append(second)
        is_compute = (first, second) == ("@", "compute") or (is_compute and first != "fn")
    return names
