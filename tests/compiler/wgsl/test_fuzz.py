"""Seeded property tests of the WGSL reader."""

import random

import numpy as np
from kernels.test_sources import VARIANTS
from support import STRESS, mutated, wgsl

import emcompute as emc
from emcompute.compiler.wgsl.tokens import tokenize
from emcompute.webgpu.context import NativeError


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
