"""WGSL's integer operators and built-ins at their edges, against the specification's words."""

import itertools

import numpy as np
import pytest
from support import wgsl

import emcompute as emc

ALL = 2**32 - 1
EDGES = [0, 1, 2, 7, 31, 32, 33, 255, 2**24 + 1, 2**31 - 1, 2**31, 2**31 + 1, ALL - 6, ALL - 1, ALL]


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else a


def field(offset, count):
    """Where some bits start, and how many of them there is room for."""
    start = min(offset & ALL, 32)
    return start, min(count & ALL, 32 - start)


def extracted(a, b, c, is_signed):
    start, count = field(b, c)
    bits = (a >> start) % 2**count
    return bits - 2**count if is_signed and count and bits >> (count - 1) else bits


def inserted(a, b, c):
    start, count = field(b, c)
    mask = (2**count - 1) << start
    return (a & ~mask) | ((~a << start) & mask)


def trailing(a):
    return (a & -a).bit_length() - 1


def meanings(is_signed):
    """`T` is the operands' type, and `U` the unsigned one of their shape. `m` and `n` are `b` and
    `c` as u32 scalars."""
    return {
        "a + b * c": lambda a, b, c: a + b * c,
        "a / b": lambda a, b, c: quotient(a, b),
        "a % b": lambda a, b, c: a - b * quotient(a, b) if b else 0,
        "a / T(7)": lambda a, b, c: quotient(a, 7),
        "a % T(7)": lambda a, b, c: a - 7 * quotient(a, 7),
        "a << U(b)": lambda a, b, c: a << b % 32,
        "a >> U(b)": lambda a, b, c: a >> b % 32,
        "T(a < b)": lambda a, b, c: a < b,
        "abs(a)": lambda a, b, c: abs(a),
        "min(a, b)": lambda a, b, c: min(a, b),
        "max(a, b)": lambda a, b, c: max(a, b),
        "clamp(a, b, c)": lambda a, b, c: min(max(a, b), c),
        "countOneBits(a)": lambda a, b, c: (a & ALL).bit_count(),
        "countLeadingZeros(a)": lambda a, b, c: 32 - (a & ALL).bit_length(),
        "countTrailingZeros(a)": lambda a, b, c: trailing(a) if a else 32,
        "firstLeadingBit(a)": lambda a, b, c: max(a, ~a).bit_length() - 1,
        "firstTrailingBit(a)": lambda a, b, c: trailing(a),
        "reverseBits(a)": lambda a, b, c: int(f"{a & ALL:032b}"[::-1], 2),
        "extractBits(a, m, n)": lambda a, b, c: extracted(a, b, c, is_signed),
        "insertBits(a, ~a, m, n)": inserted,
        **(
            {"sign(a)": lambda a, b, c: (a > 0) - (a < 0), "-a": lambda a, b, c: -a}
            if is_signed
            else {}
        ),
    }


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("scalar", ["u32", "i32"])
def test_each_gives_what_the_specification_says(device, scalar, width):
    cases = meanings(scalar == "i32")
    x = np.uint32([*itertools.product(EDGES, repeat=3)]).view(f"{scalar[0]}4")
    own, unsigned = (kind if width == 1 else f"vec2<{kind}>" for kind in (scalar, "u32"))
    lines = [f"let {name} = T(x[3 * i + {n}]);" for n, name in enumerate("abc")]
    lines += ["let m = u32(x[3 * i + 1]); let n = u32(x[3 * i + 2]);"]
    lines += [f"y[i][{n}] = ({text}){'.y' * (width > 1)};" for n, text in enumerate(cases)]
    source = wgsl(
        "\n".join(lines),
        head=f"alias T = {own}; alias U = {unsigned};",
        x=f"r array<{scalar}>",
        y=f"w array<array<{scalar}, {len(cases)}>>",
    )
    y = np.zeros((len(x), len(cases)), x.dtype)
    emc.Kernel(source, device=device).run(len(x), x, y)
    wrong = {}
    for (text, meaning), found in zip(cases.items(), y.view("u4").T.tolist(), strict=True):
        for operands, value in zip(x.tolist(), found, strict=True):
            if value != meaning(*operands) & ALL:
                wrong.setdefault(text, (operands, value))
    assert not wrong


def test_a_program_may_have_its_own_abs(device):
    y = np.uint32([5])
    head = "fn abs(a: u32) -> u32 { return a + 1u; }"
    emc.Kernel(wgsl("y[0] = abs(y[0]);", head=head, y="w array<u32>"), device=device).run(1, y)
    assert y[0] == 6
