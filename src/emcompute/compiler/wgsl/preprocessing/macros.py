"""Defines and expands macros, by C's rules."""

from collections.abc import Iterator
from typing import NamedTuple

from ..tokens import Token, scan

#: Macros can double a text at each level, so a source may expand to at most MAX_EXPANSION tokens.
MAX_EXPANSION = 1 << 19

_REST = "__VA_ARGS__"


class MacroError(Exception):
    """A mistake in a macro or a directive. The caller adds the position."""


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: list[str]


class _Word(NamedTuple):
    text: str
    #: The macros that this came out of, which are not expanded in it again.
    hidden: frozenset[str] = frozenset()


class _TokenStream:
    """Words to expand, and after them the tokens of a file, of which a call may take some."""

    def __init__(self, words: list[_Word], following: Iterator[Token] | None = None) -> None:
        self.waiting = words[::-1]
        self._following = following or iter(())
        #: The end of the last token taken from the file.
        self.end: int | None = None

    def accept_opening(self) -> bool:
        if self.waiting:
            return self.waiting[-1].text == "(" and bool(self.waiting.pop())
        token = next(self._following, None)
        return token is not None and token.text == "("

    def take(self, macro: str) -> _Word:
        if self.waiting:
            return self.waiting.pop()
        token = next(self._following, None)
        if token is None or token.text in ("", "#"):
            raise MacroError(f"the call of macro '{macro}' has no closing bracket")
        self.end = token.end
        return _Word(token.text)


class Macros:
    def __init__(self) -> None:
        self.defined: dict[str, _Macro] = {}
        #: The macros whose expansion came back to their own name.
        self.endless: set[str] = set()
        self._work = 0

    def define(self, line: str) -> str:
        """Read `NAME text` or `NAME(a, b) text`, and return the name."""
        name, *tokens = scan(line)
        if name.kind != "name":
            raise MacroError("a macro needs a name")
        body = [token.text for token in tokens[:-1]]
        parameters = None
        if line.startswith("(", name.end):
            if ")" not in body:
                raise MacroError(f"the parameters of macro '{name.text}' have no closing bracket")
            listed = " ".join(body[1 : body.index(")")]).replace(". . .", _REST)
            parameters = [part.strip() for part in listed.split(",")] if listed else []
            is_valid = all(map(str.isidentifier, parameters)) and _REST not in parameters[:-1]
            if not is_valid or len(set(parameters)) < len(parameters):
                raise MacroError(f"the parameters of macro '{name.text}' must be different names")
            del body[: body.index(")") + 1]
        if "##" in body[:1] + body[-1:]:
            raise MacroError("## needs something to join on both sides")
        self.defined[name.text] = _Macro(parameters, body)
        return name.text

    def expand(self, words: list[str], following: Iterator[Token] | None = None) -> tuple[str, int]:
        """The expanded text, and the end of the last token that it took of `following`, or 0."""
        source = _TokenStream(list(map(_Word, words)), following)
        try:
            return " ".join(word.text for word in self._expand(source)), source.end or 0
        except RecursionError:
            raise MacroError("macro calls nest too deeply here") from None

    def _expand(self, source: _TokenStream) -> list[_Word]:
        done = []
        while source.waiting:
            name, hidden = word = source.waiting.pop()
            macro = self.defined.get(name)
            if macro is not None and name in hidden:
                self.endless.add(name)
            elif macro is not None and (macro.parameters is None or source.accept_opening()):
                hidden |= {name}
                body = self._substitute(macro.body, self._arguments(name, macro, source))
                self._charge(name, 1 + len(body) + len(hidden) // 16)
                source.waiting += [
                    _Word(text, hidden | own if own else hidden) for text, own in reversed(body)
                ]
                continue
            done.append(word)
        return done

    def _charge(self, name: str, tokens: int) -> None:
        self._work += tokens
        if self._work > MAX_EXPANSION:
            raise MacroError(
                f"macro '{name}' expands without end, or macros to over {MAX_EXPANSION:,} tokens"
            )

    def _arguments(self, name: str, macro: _Macro, source: _TokenStream) -> dict[str, list[_Word]]:
        parameters = macro.parameters
        if parameters is None:
            return {}
        arguments: list[list[_Word]] = [[]]
        is_variadic = _REST in parameters
        depth = 0
        while (word := source.take(name)).text != ")" or depth:
            self._charge(name, 1)
            depth += (word.text == "(") - (word.text == ")")
            is_rest = is_variadic and len(arguments) == len(parameters)
            if word.text == "," and not (depth or is_rest):
                arguments.append([])
            else:
                arguments[-1].append(word)
        if is_variadic and len(arguments) == len(parameters) - 1:
            arguments.append([])
        if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
            raise MacroError(
                f"macro '{name}' takes {len(parameters)} arguments, but got {len(arguments)}"
            )
        return dict(zip(parameters, arguments, strict=False))

    def _substitute(self, body: list[str], arguments: dict[str, list[_Word]]) -> list[_Word]:
        result: list[_Word] = []
        for before, text, after in zip(["", *body], body, [*body[1:], ""], strict=False):
            if text == "##":
                continue
            words = arguments.get(text, [_Word(text)])
            if "##" in (before, after):
                words = words or [_Word("")]
            elif text in arguments:
                words = self._expand(_TokenStream(words))
            if before == "##":
                joined = result.pop().text + words[0].text
                self._charge(joined[:20], len(joined) // 16)
                words = [_Word(joined), *words[1:]]
            result += words
        return result
