"""Refuses updates of an atomic that are not atomic.

WGSL forbids `a += 1` and `a = a + 1` on one. The compiler takes them as a load and then a store,
between which other threads' updates are lost.
"""

from .interface import Interface
from .tokens import Token
from .types import Scalar, Struct, Type, has_atomics
from .usage import ASSIGNMENTS


def check_atomic_updates(interface: Interface) -> None:
    source, tokens = interface.source, interface.source.tokens
    for name, kind in ({v.name: v.type for v in interface.variables} | interface.shared).items():
        mentions = set(interface.usage.mentions.get(name, ()))
        for index in sorted(mentions) if mentions and has_atomics(kind) else ():
            if not _starts_statement(tokens, index):
                continue
            part, end = _part_named(tokens, index + 1, kind)
            sign = tokens[end]
            if sign.text not in ASSIGNMENTS or not (isinstance(part, Scalar) and part.atomic):
                continue
            while sign.text == "=" and end not in mentions and tokens[end].text not in (";", "{"):
                end += 1
            if sign.text != "=" or end in mentions:
                raise source.error(
                    f"'{sign.text}' on an atomic would lose other threads' updates; "
                    "use atomicAdd(&place, value), atomicStore or their kin",
                    sign.start,
                )


def _starts_statement(tokens: list[Token], index: int) -> bool:
    while tokens[index - 1].text == "(":
        index -= 1
    return tokens[index - 1].text in (";", "{", "}", "for")


def _part_named(tokens: list[Token], index: int, kind: Type) -> tuple[Type, int]:
    """The type that the indices and members from a token on lead to, and where they end."""
    while (text := tokens[index].text) in (".", "[", ")"):
        index += 1
        if text == ")" or isinstance(kind, Scalar):
            continue
        kind = kind.types[tokens[index].text] if isinstance(kind, Struct) else kind.element
        depth = int(text == "[")
        index += not depth
        while depth:
            depth += (tokens[index].text == "[") - (tokens[index].text == "]")
            index += 1
    return kind, index
