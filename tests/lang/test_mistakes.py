"""What is outside the language, or goes wrong as it runs, is an error on its line of Python."""

import collections
import inspect
import itertools
import linecache
import math
import textwrap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import on_wgpu

import emcompute as emc
from emcompute import lang

_cells = itertools.count()
HELPERS = """
def again(n):
    return 1 if n < 2 else again(n - 1)
def sometimes(n):
    if n > 0:
        return 1
"""


def kernel_of(body, device, **options):
    """As a notebook's cell, whose source is only in `linecache`. The body starts on line 3."""
    source = (
        f"def k(x, n, m, a):\n    i = lang.thread_id()\n{textwrap.indent(body, '    ')}{HELPERS}"
    )
    name = f"<cell {next(_cells)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = {"lang": lang, "np": np, "math": math, "emc": emc, "TABLE": np.arange(9)}
    scope |= {"RESIDENT": emc.ones(2, device=device), "unnamed": lambda x: x}
    scope |= {"LONG_TABLE": np.arange(9000.0), "QUEUE": collections.deque([1])}
    exec(compile(source, name, "exec"), scope)
    arrays = [emc.zeros(*each, device) for each in ((8, "f4"), (8, "i4"), ((8, 3), "f4"))]
    return emc.kernel(scope["k"], **options), (*arrays, 2)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("x[i] = again(i)", 5, "again calls itself.*lang.local.*it is called here"),
        ("v = []\nv.append(i)", 3, "no lists; use a tuple, or lang.local"),
        ("x[i] = sum(k for k in range(3))", 3, "no lists"),
        ("try:\n    pass\nexcept ValueError:\n    pass", 3, "no exceptions; use assert"),
        ("raise ValueError", 3, "no exceptions"),
        ("def f():\n    pass", 3, "no definitions"),
        ("global TABLE", 3, "no globals that it sets"),
        ("del i", 3, "no delete"),
        ("yield i", 3, "no yield"),
        ("v = x[i]\nv = n[i]", 4, "'v' is int32 here, but float32 elsewhere.*cast one"),
        ("v = 0.5\nfor k in range(a):\n    v = n[k]", 5, "'v' is int32 here, but float"),
        ("v = m[i]\nif a:\n    v = 1", 5, "int here, but a vector of 3"),
        ("x[i] = x[i] if a else n[i]", 3, "this choice is int32"),
        ("if a:\n    v = 1\nx[i] = v", 5, "'v' may be read here before it is set"),
        ("for k in range(a):\n    pass\nx[i] = k", 5, "'k' may be read"),
        ("while a:\n    v += 1", 4, "'v' may be read"),
        ("x[i] = missing", 3, "'missing' is not defined"),
        ("x[i] = sometimes(i)", 6, "on only some paths"),
        ("return i", 3, "returns nothing"),
        ("if i < 3:\n    lang.barrier()", 4, "only some threads.*move it out"),
        ("if i > a:\n    return\nlang.barrier()", 5, "only some threads"),
        ("for k in range(9):\n    lang.barrier()\n    if n[i]:\n        break", 4, "only some"),
        ("v = 0\nwhile v < 9:\n    lang.workgroup_sum(1)\n    v += i", 5, "this workgroup_sum"),
        ("v = 0\nif i:\n    v = 1\nif v:\n    lang.barrier()", 7, "only some threads"),
        ("v = x if a else n", 3, "decided as the kernel runs"),
        ("x[i / 2] = 1", 3, "an index is an integer.*use //"),
        ("for k in range(x[i]):\n    pass", 3, "range takes integers"),
        ("for k in range(3):\n    pass\nelse:\n    pass", 3, "no else"),
        ("x[i, 0] = 1", 3, "1 axes, but 2 indices"),
        ("x[i] = m[i]", 3, "needs a number, but got a vector of 3"),
        ("x[i] = x + 1", 3, "needs a number, but got the array 'x'"),
        ("m[i] = lang.vec(1, 2)", 3, "a vector of 2 does not fit a row of 3"),
        ("v = m[i]\nv[0] = 1", 4, "NumPy would change too.*copy"),
        ("if m[i]:\n    pass", 3, "neither true nor false"),
        ("x[i] = 1j", 3, "imaginary"),
        ("n[i] = 2**40", 3, "does not fit int32"),
        ("n[i] = ~(i > 0)", 3, "use not"),
        ("x[i] = 1 / 0", 3, "division by zero"),
        ("y, x = lang.thread_id()", 3, "cannot be unpacked"),
        ("v = lang.local(a, 'f4')", 3, "is a constant.*use a global"),
        ("v = lang.local(4)\nv[4] = 1", 4, "index 4 is out of range"),
        ("while a:\n    v = lang.shared(4)", 4, "before the loop"),
        ("TABLE[i] = 1", 3, "cannot change; pass an array"),
        ("x[i] = RESIDENT[0]", 3, "pass it as an argument"),
        ("x[i] = np.sum(x)", 3, "takes a tuple or a vector.*write a loop"),
        ("x[i] = i in range(3)", 3, "'in' takes a tuple.*not range; compare"),
        ("v = ()\nfor k in v:\n    pass", 4, "'v' is empty"),
        ("x[i] = np.mean(x)", 3, "cannot call mean"),
        ("x[i] = LONG_TABLE[0]", 3, "could change unseen; pass it as an array"),
        ("x[i] = QUEUE[0]", 3, "could change unseen"),
        ("x[i] = getattr(math, 'nope')", 3, "'nope' is not defined"),
        ("x[i] = min(lang.vec(1, 5), lang.vec(2, 0))[1]", 3, "needs a number"),
        ("v = m[i]\nv += 1", 4, "'v' is a copy, and nothing reads this change"),
        ("v = m[i]\nv -= 0.5 * v", 4, "nothing reads this change"),
        ("v = m[i] if a else m[0]\nv[0] = 7", 4, "NumPy would change too"),
        ("for v in (m[i], m[0]):\n    v[0] = 1", 4, "NumPy would change too"),
        ("x[i] = m[m[i][:2]]", 3, "would pick several rows"),
        ("x[i] = m[i].sum() if x is x else 0", 3, "cannot tell views of one array apart"),
        ("v = m[i][:2]\nv[0] = 1", 4, "NumPy would change too"),
        ("v = m[i]\nx[i] = v[:0].sum()", 4, "empty"),
        ("x[i] = (i + 2**63) // 2", 3, "may not fit int64.*np.uint64"),
        ("x[i] = np.random.rand()", 3, "cannot call"),
        ("x[i] = math.gamma(a)", 3, "cannot call gamma"),
        ("x[i] = math.sqrt(1, i)", 3, "sqrt"),
        ("x[i] = x.mean()", 3, "no attribute 'mean'"),
        ("lang.atomic_max(lang.shared(1, 'f8'), 0, 1)", 3, "no atomic_max on the float64"),
        ("v: np.int32 = x[i]", 3, "annotated as int32, but is float32"),
        ("print(f'{x[i]:d}')", 3, "format code"),
    ],
)
def test_what_is_outside_the_language(vulkan, body, line, message):
    kernel, arguments = kernel_of(body, vulkan)
    with pytest.raises(emc.CompileError, match=f"(?s){message}") as caught:
        kernel.run(8, *arguments)
    shown = linecache.getline(caught.value.file, line).strip()
    assert (caught.value.line, shown in str(caught.value)) == (line, True)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("x[i + a] = 1", emc.BoundsError, "index 8 into 'x'.*length of 8, in thread 6"),
        ("x[i] = m[i, i - 6]", emc.BoundsError, "index -6 into 'm'.*length of 3, in thread 0"),
        ("x[i] = x[np.int64(i) << 32]", emc.BoundsError, "in thread 1"),
        ("x[i] = x[np.uint32(-a)]", emc.BoundsError, "index 4294967294"),
        ("x[i] = (1, 2)[i] + TABLE[0]", emc.BoundsError, "index 2"),
        ("x[i] = TABLE[i * a]", emc.BoundsError, "index 10 into 'TABLE'"),
        ("lang.atomic_add(n, -9, 1)", emc.BoundsError, "index -9"),
        ("while n[i] == 0: i += 8", emc.BoundsError, "index 8"),
        ("assert i < a + 3, 'too late'", emc.KernelAssertionError, "thread 5: too late"),
        ("n[i] = 7 // (i - a)", emc.ArgumentError, "in thread 2, integer division by zero"),
        ("n[i] = i ** -a", emc.ArgumentError, "exponent is negative"),
        ("n[i] = 1 >> -a", emc.ArgumentError, "count is negative"),
        ("for k in range(0, 9, a - 2): pass", emc.ArgumentError, "step is 0"),
        ("x[i] = (a + 50000) * (i + 50000)", emc.LimitError, "32 bits; use np.int64"),
        ("x[i] = 2**31 - 3 + i", emc.LimitError, "in thread 3, an integer"),
        ("x[i] = (i + 9) ** (a + 7)", emc.LimitError, "in thread 2, an integer"),
        ("while a > 0: a *= 2", emc.LimitError, "32 bits"),
        ("n[i] = int(1 / x[i])", emc.LimitError, "does not fit int32"),
        ("x[i] = np.uint8(1) + i * 50", emc.LimitError, "thread 6.*does not fit uint8"),
    ],
)
def test_faults(device, body, error, message):
    kernel, arguments = kernel_of(body, device)
    with pytest.raises(error, match=message) as caught:
        kernel.run(8, *arguments).wait()
    assert (caught.value.line, body in str(caught.value)) == (3, True)


def test_a_write_that_is_out_of_range_lands_nowhere(device):
    kernel, (x, *others) = kernel_of("x[i - 1] = x[i + 1] = 1", device)
    kernel.run(4, x[2:5], *others)
    with pytest.raises(emc.BoundsError) as caught:
        device.synchronize()
    error = caught.value
    assert (error.binding, error.index, error.length, error.thread) == ("x", 3, 3, (2, 0, 0))
    assert x.tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


def test_without_checks_there_are_only_assertions(vulkan):
    kernel, arguments = kernel_of("n[i] = (a + 2**31 - 3) * 2\nassert i < 7", vulkan, checks="none")
    assert kernel.wgsl(*arguments).count("assert(") == 1
    kernel.run(7, *arguments)
    assert arguments[1].tolist() == [-2] * 7 + [0]


@pytest.mark.parametrize("checks", [on_wgpu("bounds"), "debug"])
def test_a_loop_that_is_cut_short_is_reported_without_generated_code(vulkan, checks):
    kernel, arguments = kernel_of("while a: n[i] ^= 1", vulkan, checks=checks)
    if checks == "debug" or "llvmpipe" in vulkan.info.name:  # A GPU would run it for ever.
        with pytest.raises(emc.LimitError, match="loop") as caught:
            kernel.run(1, *arguments).wait()
        assert ("while a:" in str(caught.value)) == (checks == "debug")
    assert "while " in kernel.wgsl(*arguments)


def test_functions_without_a_source(vulkan):
    scope = {}
    exec("def hidden(x): x[0] = 1", scope)
    with pytest.raises(emc.CompileError, match="hidden has no source.*define it in a file"):
        emc.kernel(scope["hidden"]).run(1, emc.ones(1, device=vulkan))
    kernel, arguments = kernel_of("x[i] = unnamed(i)", vulkan)
    with pytest.raises(emc.CompileError, match=r"(?s)write it with def.*:3:12: it is called"):
        kernel.run(1, *arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k, x, *rest: k.run(8, x), "missing a required argument: 'n'; it takes x, n, m, a"),
        (lambda k, x, *rest: k.run(-1, x, *rest), "launch size is -1"),
        (lambda k, x, *rest: k.run(8.0, x, *rest), "launch size is 8.0"),
        (lambda k, x, *rest: k.run(x, x, *rest), "launch size is an array"),
        (lambda k, x, *rest: k.run(8, {}, *rest), "'x' is a dict"),
        (lambda k, x, *rest: k.run(8, [0.0] * 8, *rest), "'x' is written.*writable NumPy array"),
        (lambda k, x, *rest: k.run(8, emc.broadcast_to(x[:1], 8), *rest), "broadcast"),
        (
            lambda k, x, *rest: k.run(8, as_strided(np.ones(8, "f4"), [8], [2]), *rest),
            "not overlap",
        ),
        (lambda k, x, *rest: k.run(8, emc.ones(8), *rest), "different Devices"),
        (lambda k, x, n, m, a: k.run(8, x, n, m, 2**64), "more than 64 bits"),
        (lambda k, x, n, m, a: k.run(4, (h := np.ones(5))[1:], h, m, a), "overlaps 'n' in part"),
        (lambda k, *given: k(*given), r"launch it with k\.run"),
        (lambda *_: lang.thread_id(), "works only in a function under @kernel"),
        (lambda *_: emc.kernel("fn main() {}"), "for WGSL, use Kernel"),
        (lambda *_: emc.kernel(checks="all"), "checks is 'all'"),
        (lambda *_: emc.kernel(inspect.unwrap, workgroup_size=0), "workgroup_size is 0"),
    ],
)
def test_wrong_calls(vulkan, call, message):
    kernel, arguments = kernel_of("x[i] += 1", vulkan)
    kernel.run(8, *arguments)
    with pytest.raises(emc.ArgumentError, match=message):
        call(kernel, *arguments)
    assert arguments[0].tolist() == [1] * 8


@pytest.mark.parametrize(
    "body", ["v = lang.local(1 << 20)", "v = lang.shared((1 << 12, 1 << 12))", "x[i] = TABLE"]
)
def test_limits_are_refused_on_their_line(vulkan, body):
    kernel, arguments = kernel_of(body, vulkan)
    with pytest.raises((emc.LimitError, emc.CompileError), match=":3:"):
        kernel.run(8, *arguments)


def test_tiles_that_fitted_one_launch_are_checked_in_the_next(vulkan):
    @emc.kernel(workgroup_size=8)
    def summed(x, out):
        group, t, tile = lang.workgroup_id(), lang.local_id(), lang.shared(8)
        for first in range(0, len(x), 8):
            tile[t] += x[first + t]
        lang.barrier()
        out[group * 8 + t] = tile[7 - t]

    def run(threads, length, room):
        out = emc.zeros(room, device=vulkan)
        summed.run(threads, emc.ones(length, device=vulkan), out)
        return out.tolist()

    assert run(16, 24, 16) == [3] * 16
    assert run(14, 24, 16) == [3] * 8 + [0, 0, 3, 3, 3, 3, 0, 0]
    for length, room, name in ((23, 16, "'x'"), (24, 15, "'out'")):
        vulkan._engine.python_kernels.clear()
        assert run(16, 24, 16) == [3] * 16
        with pytest.raises(emc.BoundsError, match=name):
            run(16, length, room)


def test_a_product_that_fitted_one_launch_overflows_in_the_next(vulkan):
    @emc.kernel
    def scaled(out):
        i = lang.thread_id()
        out[i] = i * 50_000 // 50_000

    out = emc.zeros(50_000, np.int32, vulkan)
    scaled.run(42_950, out)
    assert out[42_949].item() == 42_949
    with pytest.raises(emc.LimitError, match="does not fit 32 bits"):
        scaled.run(42_951, out).wait()
