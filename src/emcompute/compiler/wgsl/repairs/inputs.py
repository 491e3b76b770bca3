"""Works out the built-in inputs of an entry point that naga lacks, from those that it has.

It has no linear indices of the grid, and no subgroup ids in a workgroup of more than one row.
"""

from ..tree import Declaration
from .patch import Patch

_GROUP = (
    "($workgroup_id.z * $num_workgroups.y + $workgroup_id.y) * $num_workgroups.x + $workgroup_id.x"
)
_THREAD = (
    "($global_invocation_id.z * ($num_workgroups.y * $size.y) + $global_invocation_id.y)"
    " * ($num_workgroups.x * $size.x) + $global_invocation_id.x"
)
_OF_THE_GRID = {"workgroup_index": _GROUP, "global_invocation_index": _THREAD}
#: Every thread is active as an entry point begins, and a subgroup fills from its first lane.
_OF_SUBGROUPS = {"subgroup_invocation_id": "subgroupExclusiveAdd(1u)", "subgroup_id": "$rank"}
#: Subgroups are numbered in the order of their first threads, which each marks in a set of bits.
_RANKING = """
    let $first = subgroupMin($local_invocation_index);
    if $first == $local_invocation_index { atomicOr(&MARKS[$first / 32u], 1u << ($first % 32u)); }
    workgroupBarrier();
    var $rank = countOneBits(extractBits(atomicLoad(&MARKS[$first / 32u]), 0u, $first % 32u));
    for (var $i = 0u; $i < $first / 32u; $i++) { $rank += countOneBits(atomicLoad(&MARKS[$i])); }
"""
_VECTORS = ("global_invocation_id", "local_invocation_id", "workgroup_id", "num_workgroups")
_NUMBERS = ("local_invocation_index", "subgroup_size", "num_subgroups", *_OF_SUBGROUPS)


def derive_linear_indices(patch: Patch) -> None:
    if any(_OF_THE_GRID.keys() & _taken(patch, entry) for entry in patch.module.entry_points):
        _derive(patch, _OF_THE_GRID)


def derive_subgroup_ids(patch: Patch) -> None:
    """naga takes a size that is an override for 1, until the entry wrapper writes its value out."""
    for entry in patch.module.entry_points:
        sizes = map(patch.resolver.known, entry.attributes["workgroup_size"].arguments[1:])
        may_have_rows = any(size is None or size.value != 1 for size in sizes)
        if may_have_rows and _OF_SUBGROUPS.keys() & _taken(patch, entry):
            _derive(patch, _OF_SUBGROUPS)
            return


def _taken(patch: Patch, taker: Declaration) -> set[str]:
    """The built-in inputs of an entry point, or of a struct."""
    found = set()
    for each in taker.members:
        if attribute := each.attributes.get("builtin"):
            found.add(attribute.arguments[0].text)
        else:
            found |= _taken(patch, _struct_of(patch, each))
    return found


def _struct_of(patch: Patch, parameter: Declaration) -> Declaration:
    assert parameter.type is not None
    return patch.module.declarations[patch.module.unaliased(parameter.type).text]


def _derive(patch: Patch, derived: dict[str, str]) -> None:
    """Each entry point becomes a plain function, which a new one of its name calls. They may share
    a struct of inputs, so all of them change."""
    for entry in patch.module.entry_points:
        editor, size = patch.editor, entry.attributes["workgroup_size"]
        sizes = [*(f"u32({editor.render(each)})" for each in size.arguments), "1u", "1u"][:3]
        arguments = ", ".join(_argument(patch, each, derived) for each in entry.members)
        body = f"let $size = vec3({', '.join(sizes)});"
        if "$rank" in arguments:
            marks, words = f"marks_{entry.name}", f"({' * '.join(sizes)} + 31u) / 32u"
            patch.declare(marks, f"var<workgroup> ${marks}: array<atomic<u32>, {words}>;")
            body += _RANKING.replace("MARKS", f"${marks}")
        body += f"$of_{entry.name}({arguments});"
        types = dict.fromkeys(_VECTORS, "vec3<u32>") | dict.fromkeys(_NUMBERS, "u32")
        inputs = ", ".join(f"@builtin({n}) ${n}: {t}" for n, t in types.items() if f"${n}" in body)
        text = f"@compute {editor.render(size)} fn {entry.name}({inputs}) {{ {body} }}"
        patch.declare(f"of_{entry.name}", text)
        editor.replace(entry.word, f"{patch.prefix}of_{entry.name}")
        for attribute in (entry.attributes["compute"], size):
            editor.replace(attribute, " ")


def _argument(patch: Patch, parameter: Declaration, derived: dict[str, str]) -> str:
    if attribute := parameter.attributes.get("builtin"):
        patch.editor.replace(attribute, " ")
        return derived.get(name := attribute.arguments[0].text, f"${name}")
    struct = _struct_of(patch, parameter)
    return f"{struct.name}({', '.join(_argument(patch, m, derived) for m in struct.members)})"
