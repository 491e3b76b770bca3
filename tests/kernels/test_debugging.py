"""checks="debug", printf and assert."""

import pickle

import numpy as np
import pytest
from support import on_wgpu, run_python, wgsl

import emcompute as emc

HEAD = """
struct Inner { values: array<u32, 3> }
struct Outer { pad: u32, inner: array<Inner, 2> }
var<workgroup> tile: array<array<u32, 4>, 2>;
var<private> own: Outer;
const TABLE = array(1u, 2u, 3u);
fn fetch(from_: ptr<storage, array<u32>, read_write>, at: u32) -> u32 { return (*from_)[at]; }
"""
FIRST_LINE = HEAD.count("\n") + 6


def run(device, body, threads=8, size="4", **options):
    y = np.arange(8, dtype=np.uint32)
    source = wgsl(body, head=HEAD, size=size, y="w array<u32>")
    emc.Kernel(source, device=device, **options).run(threads, y=y).wait()
    return y


@pytest.mark.parametrize(
    ("statement", "binding", "index", "length", "thread"),
    [
        ("y[i + 3u] = 1u;", "y", 8, 8, 5),
        ("y[0] = y[i32(i) - 1];", "y", -1, 8, 0),
        ("y[i] = y[20];", "y", 20, 8, 0),
        ("let p = &y; y[i] = p[i * 2u];", "y", 8, 8, 4),
        ("y[i] = tile[i][0];", "tile", 2, 2, 2),
        ("tile[1][i] = 1u;", "tile", 4, 4, 4),
        ("own.inner[1].values[i]++;", "own", 3, 3, 3),
        ("var min = array(1u, 2u); y[i] = min[i];", "min", 2, 2, 2),
        ("y[i] = TABLE[i];", "TABLE", 3, 3, 3),
        ("y[i] = id[i];", "id", 3, 3, 3),
        ("for (var k = 0; k <= 4; k++) { y[i] += tile[0][k]; }", "tile", 4, 4, 0),
    ],
)
def test_the_first_index_out_of_range_is_reported(
    device, statement, binding, index, length, thread
):
    with pytest.raises(emc.BoundsError, match=f"index {index} into '{binding}'") as caught:
        run(device, f"_ = y[0];\n{statement}", checks="debug")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.binding, error.index, error.length) == (binding, index, length)
    assert (error.line, error.thread) == (FIRST_LINE + 1, (thread, 0, 0))
    assert statement in str(error)


def test_an_index_in_a_function_names_the_variable_that_was_passed(device):
    with pytest.raises(emc.BoundsError, match="index 9 into 'y'") as caught:
        run(device, "y[i] = fetch(&y, i * 3u);", checks="debug")
    assert caught.value.line == HEAD.count("\n")


def test_guarded_accesses_are_no_faults(device):
    body = "if i < 8u && y[i] > 2u { y[i] = TABLE[i % 3u]; }"
    assert run(device, body, 64, checks="debug").tolist() == [0, 1, 2, 1, 2, 3, 1, 2]


def test_the_lowest_thread_is_named_in_a_large_and_in_a_split_grid(backend):
    source = wgsl("if id.y >= 3u && i >= 70u { y[i] = 1u; }", size="8, 2", y="w array<u32>")
    for limits in (None, {"max_compute_workgroups_per_dimension": 5}):
        device = emc.Device(backend=backend, limits=limits)
        y = emc.zeros(4, np.uint32, device)
        for threads in ((160, 4), (160, 64)):
            event = emc.Kernel(source, checks="debug", device=device).run(threads, y)
            with pytest.raises(emc.BoundsError) as caught:
                event.wait()
            assert caught.value.thread == (70, 3, 0)
        assert not y.numpy().any()


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("var k = 1u;\nwhile k != y[0] { k += 2u; }\ny[i] = k;", 1),
        ("for (var a = 0; a < 3; a++) {\n\nloop { if y[0] == 9u { break; } } }", 2),
        ("\nwhile y[0] == 0u {\nfor (var a = 0u; a < y[3]; a++) { own.pad++; } }", 1),
        on_wgpu("\nloop { workgroupBarrier(); if tile[0][0] == 1u { break; } }", 1),
        ("\nloop { if workgroupUniformLoad(&tile[0][0]) == 1u { break; } }", 1),
    ],
)
def test_an_endless_loop_is_stopped_at_its_line(device, body, line):
    with pytest.raises(emc.LimitError, match=f"main:{FIRST_LINE + line}:1: this loop"):
        run(device, body, checks="debug")
    assert run(device, "y[i]++;").tolist() == list(range(1, 9))


def test_a_failed_assertion(device):
    assert run(device, "assert(i < 8u); y[i] = 1u;").all()
    y = np.zeros(8, np.uint32)
    source = wgsl("y[i] = 1u;\nassert(i   < 6u);", size="4", y="w array<u32>")
    with pytest.raises(
        AssertionError, match=r"main:7:1: assert\(i < 6u\) failed in thread \(6, 0, 0\)"
    ) as caught:
        emc.Kernel(source, device=device).run(8, y)
    assert isinstance(caught.value, emc.KernelAssertionError)
    assert (caught.value.line, caught.value.thread, y.any()) == (7, (6, 0, 0), False)


@pytest.mark.parametrize(
    ("call", "line"),
    [
        (r'"plain; {{x}} // 100%%\t\"é\"\n"', 'plain; {{x}} // 100%\t"é"'),
        ('"%d %i %u %#x %04X", -i32(y[3]), 7, y[2], 255u, y[7] + 3', "-3 7 2 0xff 000A"),
        (
            '"%f|%6.2f|%e|%g", f32(y[1]) / 4, -1.5, 1234.5, 1e-7',
            "0.250000| -1.50|1.234500e+03|1e-07",
        ),
        ('"(%.1f) (%v2d) %d", vec3f(1, 2, 3), vec2(-1, 5), y[1] == 1', "(1.0, 2.0, 3.0) (-1, 5) 1"),
        ('"%u %x", -1, fetch(&y, 5)', "4294967295 5"),
    ],
)
def test_printf(device, capsys, call, line):
    run(device, f"if i == 2u {{ printf({call}); }}")
    assert capsys.readouterr().out == line + "\n"


@pytest.mark.wgpu
def test_printf_of_wide_and_narrow_types(vulkan, capsys):
    body = 'printf("%.12f %d %lu %g", f64(y) / 3.0lf, -(i64(y) << 40), u64(y) << 63, f16(y) / 4h);'
    emc.Kernel(wgsl(body, head="enable f16;", y="u u32"), device=vulkan).run(1, 1)
    vulkan.synchronize()
    assert capsys.readouterr().out == f"0.333333333333 {-(2**40)} {2**63} 0.25\n"


def test_reports_in_functions_loop_heads_and_recordings(device, capsys):
    head = 'fn show(n: u32) { printf("n = %u", n); assert(n < 5u); } fn unused() { printf("no"); }'
    body = 'for (var k = 0; k < 1; printf("k = %d", k)) { k++; } y++; show(y);'
    kernel, y = (
        emc.Kernel(wgsl(body, head=head, y="w u32"), device=device),
        emc.zeros(1, np.uint32, device),
    )
    with emc.record() as steps:
        kernel.run(1, y)
    steps.replay(4).wait()
    assert capsys.readouterr().out == "".join(f"k = 1\nn = {n}\n" for n in (1, 2, 3, 4))
    steps.replay()
    with pytest.raises(emc.KernelAssertionError):
        y.numpy()
    assert (capsys.readouterr().out, y.numpy()[0]) == ("k = 1\nn = 5\n", 5)


def test_output_past_the_limit_is_cut_with_a_notice(device, capsys):
    kernel = emc.Kernel(
        wgsl('printf("%u %u %u %u %u %u", i, i, i, i, i, i);', size="64"), device=device
    )
    kernel.run(100_000).wait()
    *lines, notice = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == len(lines) == 1020 * 256 // 7
    assert all(len(set(line.split())) == 1 for line in lines)
    assert f"cut after {len(lines):,} lines" in notice
    kernel.run(1).wait()
    assert len(capsys.readouterr().out.splitlines()) == 64


def test_a_source_may_declare_these_names(device):
    head = "fn printf(a: u32) -> u32 { return a + 1u; } fn assert(a: u32) { y = a; }"
    y = np.zeros(1, np.uint32)
    emc.Kernel(wgsl("assert(printf(2u));", head=head, y="w u32"), device=device).run(1, y)
    assert y[0] == 3


@pytest.mark.parametrize(
    ("statement", "column", "message"),
    [
        ('printf("%f %f", 1.0);', 8, "takes 2 values, but got 1"),
        ('printf("x", i);', 8, "takes 0 values, but got 1"),
        ('printf("%f", i);', 14, "'%f' cannot print u32; use %u"),
        ('printf("%d", 0.5);', 14, "'%d' cannot print f32; use %f"),
        ('printf("%v2u", id);', 16, "cannot print vec3"),
        ('printf("%s", i);', 8, "'%s' is no conversion"),
        ('printf("50%");', 8, "'%' is no conversion"),
        ('printf("%u", own);', 14, "not Outer"),
        ('printf("%u", nothing);', 14, "[`']nothing[`']"),
        ("printf(i);", 1, "takes a format first"),
        ("assert(i, i);", 1, "takes one condition"),
        ("assert(i);", 1, "bool"),
    ],
)
def test_wrong_reports(vulkan, statement, column, message):
    with pytest.raises(emc.CompileError, match=message) as caught:
        run(vulkan, statement)
    assert (caught.value.line, caught.value.column) == (FIRST_LINE, column)


def test_the_environment_turns_debugging_on_and_lines_appear_without_a_wait():
    code = """
        from emcompute import compat as c
        source, k = wgsl("y[9] = 1u;", y="w array<u32>"), c.CKernel()
        with pytest.raises(emc.BoundsError):
            emc.Kernel(source, checks="none").run(1, bytearray(4))
        c.register_computing_kernel_code(c.set_kernel_default_config(k), source, "main")
        with pytest.raises(emc.BoundsError):
            c.compute(k, [c.GroupOfBinders(0, [c.DataBinder(0, bytearray(4))])])
        with pytest.raises(emc.ArgumentError, match="use one of bounds, debug, none"):
            emc.Kernel(source, checks=True)
        emc.Kernel(wgsl('printf("last");')).run(1)
    """
    assert run_python(code, env={"EMCOMPUTE_DEBUG": "1"}).stdout == "last\n"
