"""Every kind of type, copied whole from and to each address space, with WGSL's layout."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from .cases import THREADS, Case, exactly
from .model import MATRICES, SHAPES
from .values import FLOATS, Type, dtype, literal

_HOST_SPACES = ("uniform", "immediate", "storage")
SOURCES = (*_HOST_SPACES, "workgroup", "private", "function", "const")
#: "nowhere" reads each number where it is; "call" passes the value to a function and back.
TARGETS = ("storage", "workgroup", "private", "function", "let", "call", "nowhere")
_PADDING = 0xEE


class Layout(NamedTuple):
    text: str
    align: int
    size: int
    #: Each number in it: the accesses that lead there, its type and its offset.
    leaves: list[tuple[str, str, int]]
    #: A constructor, with `{}` for each number.
    maker: str
    #: The declarations of the structs in it, by name.
    structs: dict[str, str]

    def moved(self, access, offset):
        return [(access + rest, scalar, offset + at) for rest, scalar, at in self.leaves]


def _up(size, multiple):
    return -(-size // multiple) * multiple


def plain(scalar, *shape):
    kind, width = Type(scalar, shape), dtype(scalar).itemsize
    if not shape:
        return Layout(scalar, width, width, [("", scalar, 0)], "{}", {})
    if len(shape) == 2:
        return array(plain(scalar, shape[1]), shape[0], str(kind))
    packed = array(plain(scalar), shape[0], str(kind))
    return packed._replace(align=width * _up(shape[0], 2))


def array(element, count, text=None):
    text, stride = text or f"array<{element.text}, {count}>", _up(element.size, element.align)
    leaves = [leaf for i in range(count) for leaf in element.moved(f"[{i}]", i * stride)]
    maker = f"{text}({', '.join([element.maker] * count)})"
    return Layout(text, element.align, count * stride, leaves, maker, element.structs)


def struct(name, *members):
    """A member is a Layout, or one with its @align and @size, of which either may be 0."""
    end, largest, leaves, lines, makers, structs = 0, 1, [], [], [], {}
    for number, member in enumerate(members):
        kind, align, size = (member, 0, 0) if isinstance(member, Layout) else member
        offset = _up(end, align or kind.align)
        end, largest = offset + (size or kind.size), max(largest, align or kind.align)
        leaves += kind.moved(f".m{number}", offset)
        attributes = f"@align({align}) " * bool(align) + f"@size({size}) " * bool(size)
        lines.append(f"{attributes}m{number}: {kind.text}")
        makers.append(kind.maker)
        structs |= kind.structs
    structs[name] = f"struct {name}$ {{ {', '.join(lines)} }}"
    maker = f"{name}$({', '.join(makers)})"
    return Layout(f"{name}$", largest, _up(end, largest), leaves, maker, structs)


def _types():
    word, real = plain("u32"), plain("f32")
    for scalar, shape in itertools.product(("bool", "u32", "i64", *FLOATS), SHAPES + MATRICES):
        if len(shape) < 2 or scalar in ("f32", "f16") or (scalar == "f64" and shape[0] == 3):
            kind = plain(scalar, *shape)
            yield kind.text, kind
            yield f"an array of {kind.text}", array(kind, 2)
            yield f"a struct with {kind.text}", struct("S", word, kind, plain(scalar))
    small, turn = struct("Small", real, word), struct("Turn", plain("f32", 2, 2), real)
    aligned, sized = struct("Aligned", word, (real, 32, 0)), struct("Sized", (word, 0, 20), real)
    yield from {
        "nested arrays": array(array(real, 3), 2),
        "an array of small structs": array(small, 3),
        "an array of structs with a matrix": array(turn, 2),
        "nested structs": struct("S", word, small, word, turn),
        "a struct with arrays": struct("S", word, array(real, 3), array(plain("f32", 3, 2), 2)),
        "a struct with @align": aligned,
        "a struct with @size": sized,
        "a struct that ends in @size": array(struct("S", plain("f32", 3), (word, 0, 100)), 2),
        "a struct that begins with @align": array(struct("S", (word, 16, 0)), 2),
        "a struct with @size on a matrix": struct("S", (plain("f32", 2, 2), 16, 40), word),
        "a struct with a large gap": struct("S", word, (word, 1024, 0), (word, 0, 600), word),
        "@align in a member": struct("S", word, aligned, word),
        "@align in a member's elements": struct("S", word, array(aligned, 2), word),
        "@align two structs deep": array(struct("S", word, struct("T", word, aligned)), 2),
        "@size in a member": struct("S", word, sized, word),
    }.items()


def entries():
    for (title, kind), source, target in itertools.product(_types(), SOURCES, TARGETS):
        has_bool = any(scalar == "bool" for _, scalar, _ in kind.leaves)
        if has_bool and (source in _HOST_SPACES or target == "storage"):
            continue
        # A copy is a load and then a store, so each kind of one meets a few kinds of the other.
        if source not in ("storage", "const") and target not in ("storage", "let", "nowhere"):
            continue
        for place in ("whole", "element"):
            name = f"copy of {title}, {source} to {target}, {place}"
            yield name, partial(_case, name, kind, source, target, place)


def _numbers(kind):
    count = len(kind.leaves)
    return [
        n % 3 == 0 if scalar == "bool" else (count - n + 0.5 if scalar in FLOATS else n + 1)
        for n, (_, scalar, _) in enumerate(kind.leaves)
    ]


def _bytes(kind, numbers):
    memory = bytearray([_PADDING] * _up(kind.size, 4))
    for (_, scalar, offset), number in zip(kind.leaves, numbers, strict=True):
        raw = np.array(number, dtype(scalar)).tobytes()
        memory[offset : offset + len(raw)] = raw
    return bytes(memory)


def _case(name, kind, source, target, place):
    """An element is the second of an array in a struct, by an index that only the device knows."""
    whole = kind if place == "whole" else struct("Holder", plain("u32"), array(kind, 2))
    numbers, path = _numbers(whole), "" if place == "whole" else ".m1[IN0]"
    given = whole.maker.format(*map(literal, (leaf[1] for leaf in whole.leaves), numbers))
    head, body, buffers = [*whole.structs.values()], [], {}
    if source in _HOST_SPACES:
        head.append(f"{'BOUND ' * (source != 'immediate')}var<{source}> from$: {whole.text};")
        buffers["from$"] = (_bytes(whole, numbers),) * 2
    elif source == "workgroup":
        head.append(f"var<workgroup> from$: {whole.text};")
        body.append(f"if lane == 0 {{ from$ = {given}; }} workgroupBarrier();")
    else:
        keyword = {"private": "var<private>", "function": "var"}.get(source, source)
        (body if source == "function" else head).append(f"{keyword} from$ = {given};")
    value, result, numbers = f"from${path}", "copy$", numbers[-len(kind.leaves) :]
    if target == "storage":
        head.append(f"BOUND var<storage, read_write> copy$: {kind.text};")
        body.append(f"if thread == 0 {{ copy$ = {value}; }}")
        buffers["copy$"] = _bytes(kind, [0] * len(numbers)), _bytes(kind, numbers)
    elif target in ("workgroup", "private"):
        head.append(f"var<{target}> copy$: {kind.text};")
        is_shared = target == "workgroup"
        body.append(f"if {'lane == 0' if is_shared else 'true'} {{ copy$ = {value}; }}")
        body += ["let seen = workgroupUniformLoad(&copy$);"] * is_shared
        result = "seen" if is_shared else result
    elif target == "call":
        head.append(f"fn same$(value: {kind.text}) -> {kind.text} {{ return value; }}")
        body.append(f"let copy$ = same$({value});")
    elif target == "nowhere":
        result = value
    else:
        body.append(f"{'var' if target == 'function' else 'let'} copy$ = {value};")
    leaves = [] if target == "storage" else [*zip(kind.leaves, numbers, strict=True)]
    body += [f"OUT{n} = {result}{access};" for n, ((access, _, _), _) in enumerate(leaves)]
    outputs = [exactly(scalar, number) for (_, scalar, _), number in leaves]
    inputs = [("u32", [1] * THREADS)]
    return Case(name, " ".join(body), inputs, outputs, " ".join(head), buffers=buffers)
