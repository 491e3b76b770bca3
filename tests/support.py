"""Helpers that the tests share."""

import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import emcompute as emc

ROOT = Path(__file__).resolve().parent.parent
#: `make test-dawn` runs the same tests on Dawn, which has no OpenGL.
ON_DAWN = os.environ.get("EMCOMPUTE_IMPLEMENTATION") == "dawn"
BACKENDS = ("vulkan",) if ON_DAWN else ("vulkan", "opengl")
#: How many times longer than usual the stress and property tests run.
STRESS = int(os.environ.get("EMCOMPUTE_STRESS", "1"))
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
#: How Metal's `Target` differs from another driver's.
METAL = {
    "guards_buffers": False,
    "has_fast_math": True,
    "loses_shared_bools": True,
    "writes_metal": True,
}

ADD = (ROOT / "examples/vector_add.wgsl").read_text()
SAXPY = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> a: f32;
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }
}
"""


def wgsl(body, *, size="1", head="", **bindings):
    """A kernel. A binding is "<r|w|u> type", in order; the body sees `id` and `i`."""
    spaces = {"r": "storage, read", "w": "storage, read_write", "u": "uniform"}
    lines = [head]
    for index, (name, text) in enumerate(bindings.items()):
        lines.append(f"@group(0) @binding({index}) var<{spaces[text[0]]}> {name}: {text[2:]};")
    lines.append(f"@compute @workgroup_size({size})")
    lines.append("fn main(@builtin(global_invocation_id) id: vec3u) {\nlet i = id.x;")
    return "\n".join([*lines, body, "}"])


def on_wgpu(*values):
    """A case that `make test-dawn` leaves out."""
    return pytest.param(*values, marks=pytest.mark.wgpu)


def slow(*values):
    """A case that `make test` leaves to `make test-slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def mostly_slow(cases, step):
    """`make test` takes one in `step` of these cases, and leaves the others to `make test-slow`."""
    return [slow(case) if number % step else case for number, case in enumerate(cases)]


def whole_numbers(count, seed=0, dtype=np.float32):
    """Values whose sums and small products are exact."""
    return np.random.default_rng(seed).integers(-500, 500, count).astype(dtype)


def run(command, *, status=0, env=None, clean=False, timeout=280 * STRESS, **options):
    """Run a child process, so that an abort fails one test, and assert its exit status. `clean` is
    like `env -i`."""
    if clean:  # Some machines find their GPU's driver through these.
        base = {k: v for k, v in os.environ.items() if k.startswith(("VK_", "LD_LIB", "__EGL"))}
    else:
        base = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(
        [str(part) for part in command],
        env={**base, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def run_python(code, **options):
    head = "import numpy as np, pytest, emcompute as emc\nfrom support import *\n"
    return run([sys.executable, "-c", head + textwrap.dedent(code)], **options)


def build(output, *sources, flags=(), prefix=None):
    """Compile C or C++ against the installed library, with warnings as errors."""
    prefix = prefix or Path(emc.library_path()).parent.parent
    compiler = ["c++", "-std=c++17"] if sources[0].suffix == ".cpp" else ["cc", "-std=c99"]
    places = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    libraries = ["-lEMCompute", "-pthread", "-lm"]
    run([*compiler, *WARNINGS, *flags, *sources, "-o", output, *places, *libraries])
    return output


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


#: An environment in which the Vulkan and EGL loaders find no driver.
NO_DRIVERS = dict.fromkeys(
    ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"], "/nonexistent.json"
)


def c_cases(path, on_windows=False):
    """The names of the cases in a C test program."""
    branches = re.compile(r"^#ifdef _WIN32\n(.*?)^#else\n(.*?)^#endif", re.MULTILINE | re.DOTALL)
    text = branches.sub(r"\1" if on_windows else r"\2", path.read_text())
    return re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE)


#: The C and C++ test programs, each with its sources.
C_SUITES = {
    name: [ROOT / "tests/capi" / file for file in (name, *others)]
    for name, *others in [
        ["legacy.c"],
        ["extension.c"],
        ["kernels.c"],
        ["layer.cpp", "second_file.cpp"],
    ]
}


#: Takes about `iterations` short loop iterations in each of many threads, to keep the GPU busy.
BUSY = wgsl(
    "var h = i; for (var k = 0u; k < iterations; k++) { h = h * h + k; } y[i % 64u] = h;",
    size=64,
    y="w array<u32>",
    iterations="u u32",
)


def keep_busy(device, seconds):
    """Queue about so many seconds of work, without waiting. Returns its event."""
    kernel, y = emc.Kernel(BUSY, device=device), emc.zeros(64, np.uint32, device)
    threads = 256
    while True:
        kernel.run(64, y, 1).wait()
        start = time.perf_counter()
        kernel.run(threads, y, 30_000).wait()
        if (took := time.perf_counter() - start) > 0.05:
            return kernel.run(int(threads * seconds / took), y, 30_000)
        threads *= 4


def assert_same(array, expected):
    """The same shape, dtype and values."""
    np.testing.assert_array_equal(array.numpy(), expected, strict=True)


def mutated(rng, words, others):
    """The words as text, with a few of them dropped or replaced by `others`."""
    words = list(words)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words))
        words[at : at + rng.randint(0, 2)] = rng.choices(others, k=rng.randint(0, 2))
        words = words or ["x"]
    return " ".join(words)
