"""Seeded property tests of the WGSL reader and of the expression parser."""

import contextlib
import random

import numpy as np
import pytest
from kernel.test_sources import VARIANTS
from support import STRESS, assert_same, wgsl

import emcompute as emc
from emcompute.capi import operations
from emcompute.webgpu.context import NativeError
from emcompute.wgsl.tokens import tokenize


def random_type(rng, structs, depth=0):
    """A type's text, and the paths to its scalars as WGSL and as NumPy indices."""
    scalar, kind = rng.choice(["f32", "u32", "i32"]), rng.randrange(5 if depth < 3 else 3)
    if kind == 0:
        return scalar, [("", ())]
    if kind == 1:
        n = rng.randint(2, 4)
        return f"vec{n}<{scalar}>", [(f"[{i}]", (i,)) for i in range(n)]
    if kind == 2:
        c, r = rng.randint(2, 4), rng.randint(2, 4)
        return f"mat{c}x{r}f", [(f"[{i}][{j}]", (i, j)) for i, j in np.ndindex(c, r)]
    if kind == 3:
        (text, paths), n = random_type(rng, structs, depth + 1), rng.randint(1, 3)
        return f"array<{text}, {n}>", [(f"[{i}]{p}", (i, *k)) for i in range(n) for p, k in paths]
    return random_struct(rng, structs, depth)


def random_struct(rng, structs, depth=0):
    members, paths = [], []
    for name in "abcd"[: rng.randint(2, 4)]:
        text, inner = random_type(rng, structs, depth + 1)
        attribute = rng.choice(["@align(64)", "@size(4096)", *[""] * 18]) if "S" not in text else ""
        members.append(f"{attribute} {name}: {text}")
        paths += [(f".{name}{path}", (name, *keys)) for path, keys in inner]
    structs.append(f"struct S{len(structs)} {{ {', '.join(members)} }}")
    return f"S{len(structs) - 1}", paths


def test_layouts_are_what_the_gpu_reads(device):
    ran = 0
    for seed in range(25 * STRESS):
        rng, structs = random.Random(seed), []
        name, paths = random_struct(rng, structs)
        paths = rng.sample(paths, min(len(paths), 24))
        body = "".join(f"y[{i}] = f32(x[1]{path});" for i, (path, _) in enumerate(paths))
        source = wgsl(body, head="\n".join(structs), x=f"r array<{name}>", y="w array<f32>")
        try:
            kernel = emc.Kernel(source, device=device)
        except emc.UnsupportedError:
            assert "@align" in source or ("@size" in source and device.info.backend == "opengl")
            continue
        x, y = np.zeros(2, kernel.bindings["x"].dtype), np.zeros(len(paths), np.float32)
        for number, (_, keys) in enumerate(paths, 1):
            place = x[1]
            for key in keys[:-1]:
                place = place[key]
            place[keys[-1]] = number
        kernel.run(1, x, y)
        assert y.tolist() == list(range(1, len(paths) + 1)), source
        ran += 1
    assert ran >= 15 * STRESS


def mutated(rng, words, others):
    words = list(words)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words))
        words[at : at + rng.randint(0, 2)] = rng.choices(others, k=rng.randint(0, 2))
        words = words or ["x"]
    return " ".join(words)


def test_a_mangled_source_compiles_or_gets_a_named_error(vulkan):
    sources = [[t.text for t in tokenize(text.replace("\r", "\n"))] for text in VARIANTS.values()]
    others = [
        *{word: 0 for words in sources for word in words},
        "/*",
        "{{a}}",
        "1e999",
        "0x",
        "-",
        "\0",
    ]
    compiled = 0
    for seed in range(600 * STRESS):
        rng = random.Random(seed)
        text = mutated(rng, rng.choice(sources), others)
        try:
            emc.Kernel(text, device=vulkan)
            compiled += 1
        except emc.EMComputeError as error:
            assert not isinstance(error, NativeError | emc.DeviceLostError), text  # noqa: PT017
    assert compiled >= 20 * STRESS


def random_expression(rng, depth=0):
    if depth == 4 or (depth and rng.random() < 0.3):
        return rng.choice("ab")
    left, right = random_expression(rng, depth + 1), random_expression(rng, depth + 1)
    forms = [
        "{} + {}",
        "({} - 3) * {}",
        "-{} // ({})",
        "maximum({}, {})",
        "where({} < 0, {}, 7)",
        "({}) ^ {}",
    ]
    return rng.choice(forms).format(left, right)


def test_expressions_mean_what_they_mean_to_numpy(vulkan):
    host = {"a": np.int32([-9, 0, 4, 70]), "b": np.int32([5, -2, 0, 3])}
    arrays = {name: emc.asarray(values, device=vulkan) for name, values in host.items()}
    others = [
        "(",
        ")",
        ",",
        "**",
        "<<",
        "9" * 30,
        "1e400",
        "'a'",
        "None",
        "sum",
        "=",
        "axis",
        ".",
        "[",
        "lambda",
        "1j",
        "0",
        "gelu",
        "astype",
        "clip",
        "~",
    ]
    for seed in range(20 * STRESS):
        rng = random.Random(seed)
        text = random_expression(rng)
        with np.errstate(all="ignore"):
            expected = eval(text, {"maximum": np.maximum, "where": np.where}, host)
        np.testing.assert_array_equal(operations.evaluate(text, arrays).numpy(), expected, text)
        for _ in range(15):
            with contextlib.suppress(emc.ArgumentError, emc.UnsupportedError, emc.LimitError):
                operations.evaluate(mutated(rng, text.replace("(", " ( ").split(), others), arrays)


def test_numbers_in_an_expression_are_exact(vulkan):
    arrays = {"n": emc.asarray([3], device=vulkan), "x": emc.ones(1, device=vulkan)}
    assert_same(operations.evaluate("n * 2 ** 3 + (-1) ** 99999", arrays), np.int32([23]))
    assert_same(operations.evaluate("x * (1 << 100)", arrays), np.float32([2**100]))
    for text in ("x * 9 ** 9 ** 9", "x * (1 << 9999999999)"):
        with pytest.raises(emc.ArgumentError, match="too large"):
            operations.evaluate(text, arrays)
    with pytest.raises((emc.ArgumentError, emc.UnsupportedError), match="complex"):
        operations.evaluate("x * (-1) ** 0.5", arrays)


def test_a_value_of_the_wrong_kind_is_an_argument_error(vulkan):
    x = emc.ones((1, 1, 2, 2), device=vulkan)
    with pytest.raises(emc.ArgumentError, match="pad: "):
        operations.apply("pad", [x, 1], {"mode": x})


@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "a" + ")" * 5000, "-" * 9000 + "a", "a" + "+a" * 5000, "a" * 20_000],
    ids=len,
)
def test_huge_expressions_are_refused(text):
    with pytest.raises((emc.LimitError, emc.ArgumentError), match="nest|at most"):
        operations.evaluate(text, {"a": emc.ones(1)})
