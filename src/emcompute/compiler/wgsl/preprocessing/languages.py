"""Recognises other GPU languages, so that an error can say which one a source is in."""

from ....errors import CompileError
from ..text import Text
from ..tokens import outside_comments, search

#: How compiled shaders start. SPIR-V may have either byte order.
_MAGIC_NUMBERS = {b"\x03\x02#\x07": "SPIR-V", b"\x07#\x02\x03": "SPIR-V", b"DXBC": "compiled HLSL"}
#: For each language, a pattern that WGSL never matches outside comments.
_PATTERNS = {
    "GLSL": r"^[ \t]*#[ \t]*version\s+\d|\blayout\s*\(\s*(?:local_size_|std[14]|set\b|binding\b)",
    "HLSL": r"\[\s*(?i:numthreads)\s*\(|\bRW(?:Structured|ByteAddress)?Buffer\b|:\s*SV_[DG]\w+",
    "SPIR-V assembly": r"^[ \t]*Op(?:Capability|EntryPoint)\s",
    "Metal Shading Language": r"<metal_stdlib>|\[\[\s*thread_position_in_grid",
    "CUDA": r"\b__global__\b",
    "OpenCL C": r"\b__kernel\b|\bget_global_id\s*\(",
}
_CONVERTERS = {"SPIR-V": "naga or Tint", "GLSL": "naga", "HLSL": "Slang"}


def refuse_compiled(start: bytes, name: str) -> None:
    """Raise if these are the first bytes of a compiled shader."""
    if language := _MAGIC_NUMBERS.get(start[:4]):
        raise CompileError(f"{name}: {_message(language)}", file=name)


def refuse_other_language(source: Text) -> None:
    """Raise if a text that has failed as WGSL is recognisably in another language."""
    for language, pattern in _PATTERNS.items():
        if match := search(outside_comments(pattern), source.text, 0):
            start = match.end() - len(match[0].lstrip())
            raise source.error(_message(language), start) from None


def _message(language: str) -> str:
    tool = _CONVERTERS.get(language)
    remedy = f"convert it, as {tool} can" if tool else "rewrite the kernel in it"
    return f"the source is {language}, but WGSL is needed; {remedy}"
