"""#include, #define and the conditionals."""

import pickle
import random
import re
import subprocess

import numpy as np
import pytest
from support import STRESS, wgsl

import emcompute as emc
from emcompute.compiler.wgsl.source import Source
from emcompute.compiler.wgsl.tokens import tokenize


def expanded(text, **defines):
    return " ".join(t.text for t in tokenize(Source(text, "k", defines=defines).text)).strip()


@pytest.mark.parametrize(
    ("text", "defines", "result"),
    [
        ("#define N 4\nN NN a.N // N", {}, "4 NN a . 4"),
        ("#define N 4\nN", {"N": 8}, "8"),
        (
            "#define SQ(x) ((x) * (x))\nSQ(f(a, b)) SQ",
            {},
            "( ( f ( a , b ) ) * ( f ( a , b ) ) ) SQ",
        ),
        ("#define V(n, t) vec##n<t>\nV(3,\n T)", {"T": np.float32}, "vec3 < f32 >"),
        ("#define A B \\\n + 1 /* c */\n#define B 2\nA\n#undef B\nA", {}, "2 + 1 B + 1"),
        ('#define LOG(...) printf(__VA_ARGS__)\nLOG("N", N)', {"N": 1}, 'printf ( "N" , 1 )'),
        ("#ifdef A\na\n#elif B > 1 && !defined(C)\nb\n#else\nc\n#endif", {"B": 2}, "b"),
        ("#if 0\n#if 1 / 0\n#bad {{x}}\n#endif\n#else\n  #  ifndef A\nz\n#endif\n#endif", {}, "z"),
        ("#if 010 == 8 && 0 == 00u\na\n#endif", {}, "a"),
        ("#if ON\na\n#endif\n#if OFF\nb\n#endif", {"ON": True, "OFF": False}, "a"),
        ("#if 0\na\n/* c */ #else\nb\n/* c\n*/#endif", {}, "b"),
        ("/*\n#error no\n*/ a", {}, "a"),
        ("#define f(x) f(x + 1)\nf(2)", {}, "f ( 2 + 1 )"),
    ],
)
def test_expansion(text, defines, result):
    assert expanded(text, **defines) == result


@pytest.fixture
def files(tmp_path):
    def write(**texts):
        for name, text in texts.items():
            path = tmp_path / f"{name.replace('_', '/')}.wgsl"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, newline="\r\n")
        return tmp_path

    return write


def test_includes_and_a_pickle_that_outlives_them(vulkan, files):
    head = '#include "a.wgsl"\n#include "b.wgsl"\n#include "a.wgsl"'
    folder = files(
        main=wgsl("y = f32(A + B + C + {{d}});", head=head, y="w f32"),
        a="#pragma once\nconst A = 1; // no line feed",
        lib_a="const A = 1000;",
        lib_b='#include "c.wgsl"\nenable f16;\nconst B = 20h;',
        lib_c="const C = SCALE * {{d}};",
    )
    options = {"template": {"d": 3}, "defines": {"SCALE": 100}, "include_dirs": [folder / "lib"]}
    stored = pickle.dumps(emc.Kernel(folder / "main.wgsl", device=vulkan, **options))
    for path in folder.rglob("*.wgsl"):
        path.unlink()
    y = np.zeros(1, np.float32)
    pickle.loads(stored).run(1, y)
    assert y[0] == 324


DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))


@pytest.mark.parametrize(
    ("included", "place", "message"),
    [
        ("\n\nconst a = nothing;", "a.wgsl:3:11", "[`']nothing[`']"),
        ("#define BAD nothing\n\nconst a = 1 + BAD;", "a.wgsl:3:15", "[`']nothing[`']"),
        ('\n#include "gone.wgsl"', "a.wgsl:2:1", "no file 'gone.wgsl'"),
        ('#include "a.wgsl"', "a.wgsl:1:1", "cycle"),
        ("#define A B\n#define B A\nconst c = A;", "a.wgsl:3:11", "without end"),
        (DOUBLING + "M40", "a.wgsl:41:1", "without end"),
        ("#if 1", "a.wgsl:1:1", "no #endif"),
        ("#endif", "a.wgsl:1:1", "no #if"),
        ("#if 1 +\n#endif", "a.wgsl:1:1", "whole expression"),
        ("#import a", "a.wgsl:1:1", "#import is not known"),
        ("#error too old", "a.wgsl:1:1", "too old"),
        ("#define F(a) a\nF(1, 2)", "a.wgsl:2:1", "takes 1 arguments, but got 2"),
    ],
    ids=range(12),
)
def test_errors_name_the_included_file(vulkan, files, included, place, message):
    folder = files(main=wgsl("", head='#include "a.wgsl"'), a=included)
    with pytest.raises(emc.CompileError, match=f"(?s){place}: .*{message}") as caught:
        emc.Kernel(folder / "main.wgsl", device=vulkan)
    assert f"{caught.value.file}:{caught.value.line}:{caught.value.column}".endswith(place)


def test_lines_after_an_include_and_faults_inside_one(vulkan, files):
    folder = files(a="\nfn fetch(k: u32) -> u32 {\n  return y[k];\n}")
    options = {"include_dirs": folder, "device": vulkan, "checks": "debug"}
    with pytest.raises(emc.CompileError, match="main:6:1"):
        emc.Kernel(wgsl("nothing();", head='#include "a.wgsl"', y="w array<u32>"), **options)
    kernel = emc.Kernel(
        wgsl("y[0] = fetch(5u);", head='#include "a.wgsl"', y="w array<u32>"), **options
    )
    with pytest.raises(emc.BoundsError, match=r"a\.wgsl:3:10"):
        kernel.run(1, np.zeros(2, np.uint32))


def random_condition(rng, depth=0):
    if depth == 4 or (depth and rng.random() < 0.25):
        digits = rng.choice(
            ["0", "1", "2", "7", "017", "63", "0xFFFFffff", "0x7fffffffffffffff", f"0x{1 << 63:x}"]
        )
        number = digits + rng.choice(["", "", "", "u", "U", "l", "LL", "ul", "LLU"])
        return rng.choice([number] * 6 + ["ONE", "BIG", "unknown", "defined ONE", "defined(no)"])
    a, b, c = (random_condition(rng, depth + 1) for _ in range(3))
    sign = rng.choice("|| && | ^ & == != < > <= >= + - *".split())  # noqa: SIM905
    shift = f"(({a}) {rng.choice(['<<', '>>'])} {rng.choice(['0', '3u', '31', '63'])})"
    # GCC forgets the type of a divisor of zero in a branch that is not taken.
    divided = rng.choice([f"{a} / 3", f"{a} % 7u", f"(({a}) {rng.choice('/%')} ({b}) + 0 * ({b}))"])
    forms = [f"{a} {sign} {b}", f"({a} {sign} {b})", f"{rng.choice('+-~!')} {a}"] * 2
    return rng.choice([*forms, f"{a} ? {b} : {c}", f"({a} ? {b} : {c})", shift, divided])


@pytest.mark.posix
def test_conditions_mean_what_they_mean_to_c():
    """Where C finds a division by zero or an overflow, the condition is an error."""
    rng = random.Random(0)
    conditions = ["-1 < 0u", "1 ? -1 : 0u", "0 && 1 / 0", "+1", "-7 / 2", "-7 % 2", "1 ? 2 : 1 % 0"]
    conditions += [random_condition(rng) for _ in range(300 * STRESS)]
    tests = [f"({each}) {test}" for each in conditions for test in ("", "< 0", "% 5 == 1")]
    blocks = [f"#if {test}\nyes\n#else\nno\n#endif\n" for test in tests]
    command = ["cc", "-E", "-P", "-DONE=1", "-DBIG=-1UL", "-ftrack-macro-expansion=0", "-"]
    done = subprocess.run(command, input="".join(blocks), capture_output=True, text=True)
    complaints = re.findall(
        r":(\d+):\d+: (?:error|warning): .*(?:overflow|division by zero)", done.stderr
    )
    undefined = {int(line) // 5 for line in complaints}
    assert 0 < len(undefined) < len(tests) / 3
    for number, (block, answer) in enumerate(zip(blocks, done.stdout.split(), strict=True)):
        if number in undefined:
            with pytest.raises(emc.CompileError, match="has no value"):
                expanded(block, ONE=1, BIG="-1UL")
        else:
            assert expanded(block, ONE=1, BIG="-1UL") == answer, block


def test_conditions_take_wgsls_numbers_too():
    assert (
        expanded("#if X > 0.5f && 3i / 2 == 1 && 3 / 2.0 > 1 && -1li < 0\na\n#endif", X=0.75) == "a"
    )
    for wrong in (
        "1 << 64",
        "1.5 & 1",
        "09",
        "1x",
        "9" * 5000,
        "1 ? 2",
        "(1",
        "1 1",
        "(" * 900,
        "f(1)",
    ):
        with pytest.raises(emc.CompileError, match="k:1:1: the condition"):
            expanded(f"#if {wrong}\n#endif")
