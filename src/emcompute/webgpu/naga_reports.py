"""Reads the reports of naga, wgpu's compiler."""

import re

from .library import Complaint
from .naga_spelling import in_wgsl

_LOCUS = re.compile(r"┌─ .*:(\d+):(\d+)")
_SOURCE_LINE = re.compile(r"\s*(\d+) │ (.*)")
_MARK_LINE = re.compile(r"\s*│ ([ │]*(?:╭─*)?)(\^+)[ ^]*(.*)")
_HEADLINE = re.compile(r"Shader (?:'.*?' parsing|validation) error: ?(.*)")
_FILLER = re.compile(r"(Entry point|Expression|Function|Global variable|Type) .* is invalid$")
#: The compiler's number for an expression or a variable. The caret shows which it is.
_HANDLE = re.compile(r"( (?:of|for|by|with|and))? \[\d+\]")
#: Advice for common mistakes, whose reports speak only of the compiler's own structures.
_HINTS = {
    r"^Loading of": "index a run-time sized array, or write arrayLength(&name)",
    r"valid destination for a store": "only var<storage, read_write> bindings can be written",
    r"GlobalUse\(.*WRITE": "declare it var<storage, read_write>",
    r"conflict with other resource": "give each variable its own @group and @binding",
    r"not entry points cannot have": "an entry point needs @compute and @workgroup_size",
    r"pointer to a non-atomic": "declare it as an atomic<u32>, and pass its address with &",
    r"^Override .* not a scalar": "an override is a bool, a float, an i32 or a u32",
    r"HOST_SHAREABLE|not host-shareable": (
        "a buffer cannot hold bool (use u32), nor a uniform a run-time sized array"
    ),
    r"^Operator \S+ can't work": "WGSL converts nothing by itself; write f32(x), u32(x) or i32(x)",
    r"Binding decoration is missing": "resources need @group and @binding, and only they",
    r'found "\?"': "for a choice, write select(if_false, if_true, condition)",
}
_NEEDS = {
    "shader-f16": r"Capabilities\W+\w*FLOAT16|`f16` extension is not supported",
    "shader-f64": r"Capabilities\W+FLOAT64",
    "64-bit atomics": r"Capabilities\W+SHADER_INT64_ATOMIC",
    "shader-int64": r"Capabilities\W+SHADER_INT64",
    "shader-float32-atomic": r"Capabilities\W+SHADER_FLOAT32_ATOMIC",
    "subgroups": r"Capabilities\W+SUBGROUP",
    "subgroup-matrix (which only Dawn offers)": "chromium_experimental_subgroup_matrix",
    "arrays of bindings": r"Capabilities\W+\w+BINDING_ARRAY",
    "texture atomics": r"Capabilities\W+TEXTURE_\w*ATOMIC",
}


def complaint(source: str, report: str) -> Complaint:
    lines = report.splitlines()
    reasons = [match[1] for line in lines if (match := _HEADLINE.search(line))]
    reasons += [line.strip()[2:] for line in lines if line.strip().startswith("= ")]
    reasons = [reason for reason in reasons if not _FILLER.match(reason)] or reasons
    offset, label = _narrowest_mark(source, lines)
    if "naga::" not in label and not any(label in reason for reason in reasons):
        reasons.append(label)
    message = in_wgsl(": ".join(reasons) or " ".join(report.split()))
    lacking = next((name for name, pattern in _NEEDS.items() if re.search(pattern, message)), None)
    message = _HANDLE.sub(lambda match: f"{match[1]} this" if match[1] else "", message)
    message += next((f"; {hint}" for p, hint in _HINTS.items() if re.search(p, message)), "")
    return Complaint(message, offset, lacking)


def _narrowest_mark(text: str, lines: list[str]) -> tuple[int | None, str]:
    """The offset and label of the best mark. The report's own locus is the first of its marks,
    which for a validation error is the whole function."""
    source_lines = text.split("\n")
    marks = []
    number, shown = 0, ""
    for line in lines:
        if match := _SOURCE_LINE.match(line):
            number, shown = int(match[1]), match[2]
        elif (match := _MARK_LINE.match(line)) and 0 < number <= len(source_lines):
            column = _column(source_lines[number - 1], shown, len(match[1]))
            marks.append(((number, column), match[3].strip()))
    if not marks:
        locus = next(filter(None, map(_LOCUS.search, lines)), None)
        if locus is None:
            return None, ""
        marks.append(((int(locus[1]), int(locus[2]) - 1), ""))
    (number, column), label = marks[-1]
    return sum(len(line) + 1 for line in source_lines[: number - 1]) + column, label


def _column(line: str, shown: str, mark: int) -> int:
    """The index in `line` of the character at cell `mark` of its rendering, which has a margin,
    tabs turned into spaces and wide characters in two cells."""
    import unicodedata

    margin = re.match(r"[ │╭╰]*", shown)
    cell = margin.end() if margin else 0
    index = len(line) - len(line.lstrip(" \t"))
    position = len(line[:index].expandtabs(4))
    mark += position - cell
    while index < len(line) and position < mark:
        character = line[index]
        if character == "\t":
            position += 4 - position % 4
        elif not unicodedata.combining(character):
            position += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        index += 1
    return index
