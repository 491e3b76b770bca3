"""Reads the reports of Tint, Dawn's compiler."""

import re

from .library import Complaint

_ERROR = re.compile(r"(?:^|WGSL: )(?::(\d+):(\d+) )?error: (.*)", re.MULTILINE)
#: WGSL's line breaks.
_BREAK = re.compile("\r\n|[\n\v\f\r\x85\u2028\u2029]")
_HINTS = {
    "uniform control flow": "all of a workgroup's threads must reach it, so let none return early",
    "read-only type": "only var<storage, read_write> bindings can be written",
    r"^no matching overload for 'operator": (
        "WGSL converts nothing by itself; write f32(x), u32(x) or i32(x)"
    ),
}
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
        offset = start + len(
            source[start : start + column].encode()[:column].decode(errors="ignore")
        )
    lacking = next((name for name, sign in _NEEDS.items() if re.search(sign, message)), None)
    message += next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, message)), "")
    return Complaint(message, offset, lacking)
