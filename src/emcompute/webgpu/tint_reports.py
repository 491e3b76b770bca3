"""Reads the reports of Tint, Dawn's compiler."""

import re

from .library import Complaint

_ERROR = re.compile(r"(?:^|WGSL: )(?::?(\d+):(\d+) )?error: (.*)", re.MULTILINE)
#: WGSL's line breaks.
_BREAK = re.compile("\r\n|[\n\v\f\r\x85\u2028\u2029]")
#: Advice for common mistakes, by a pattern in Tint's message.
_HINTS = {
    "uniform control flow": "every thread must reach it, whatever its id and its data",
    r"^no matching call to 'arrayLength": "write arrayLength(&name)",
    "'subgroupMatrix(Load|Store)|Unexpected template kind": (
        "write subgroupMatrixLoad<subgroup_matrix_left<f16, K, M>, row_major>(&array, offset, "
        "stride) or subgroupMatrixStore<row_major>(&array, offset, matrix, stride); the other "
        "order is col_major"
    ),
    "read-only type": "only var<storage, read_write> bindings can be written",
    "must have 'read_write' access mode": "declare it var<storage, read_write>",
    "use the same resource binding": "give each variable its own @group and @binding",
    "^resource variables require": "resources need @group and @binding, and only they",
    "non-entry point function": "an entry point needs @compute and @workgroup_size",
    r"^no matching call to 'atomic\w+\(ptr<\w+, [iu]32": (
        "declare it as an atomic<u32>, and pass its address with &"
    ),
    "non-host-shareable": "a buffer cannot hold bool (use u32)",
    r"'operator .*atomic<": (
        "an operator on an atomic would lose other threads' updates; use atomicAdd and its kin"
    ),
    r"^no matching overload for 'operator|^cannot assign '[fiu]32' to '[fiu]32'": (
        "WGSL converts nothing by itself; write f32(x), u32(x) or i32(x)"
    ),
}
#: Tint has no message for these mistakes, so they are found in the source where it points.
_CHOICE, _WIDE_LITERAL = re.compile(r"\?"), re.compile(r"(?<=[\d.])l[fiu]\b")
_NEEDS = {
    "shader-f16": r"extension 'f16' is not allowed",
    "subgroups": r"extension 'subgroups' is not allowed|without .*extension '?subgroups",
    "subgroup-matrix": r"extension 'chromium_experimental_subgroup_matrix' is not allowed",
    "shader-f64": r"unresolved .*'f64'",
    "shader-int64": r"unresolved .*'[iu]64'",
    "shader-float32-atomic": r"'atomic' only supports.*",
}


def complaint(source: str, report: str, lines_before: int) -> Complaint:
    found = _ERROR.search(report)
    if found is None:
        return Complaint(" ".join(report.partition(" - While")[0].split()), None)
    message, offset = found[3], None
    starts = [0, *[match.end() for match in _BREAK.finditer(source)]]
    if found[1] and 0 < (line := int(found[1]) - lines_before) <= len(starts):
        start, column = starts[line - 1], int(found[2]) - 1  # It counts bytes.
        before = source[start : start + column].encode()[:column].decode(errors="ignore")
        offset = start + len(before)
    lacking = next((name for name, pattern in _NEEDS.items() if re.search(pattern, message)), None)
    message += next(
        (f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, message)), ""
    )
    if offset is not None and _CHOICE.match(source, offset):
        message += "; for a choice, write select(if_false, if_true, condition)"
    if offset is not None and (suffix := _WIDE_LITERAL.match(source, offset)):
        lacking = "shader-f64" if suffix[0] == "lf" else "shader-int64"
    return Complaint(message, offset, lacking)
