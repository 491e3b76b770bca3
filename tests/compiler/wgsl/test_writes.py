"""A write whose index is out of range is dropped: in every kind of memory, and by any route."""

import numpy as np
import pytest
from support import wgsl

import emcompute as emc

#: Just past the end, far past it, negative, and those whose offset in bytes wraps to an element.
STRAYS = [4, 5, 1000, 2**26, 2**28 + 1, 2**29 + 1, 2**30 + 1, 2**31 + 1, 2**32 - 1]

HEAD = """
struct Record { first: array<u32, 4>, pairs: array<vec2u, 4>, quad: vec4u, rest: array<u32> }
var<workgroup> tile: array<array<u32, 4>, 4>;
var<private> own: array<u32, 4>;
var<private> calls: u32;
fn seven() -> u32 { calls++; return 7u; }
fn put(p: ptr<storage, u32, read_write>) { *p = 7u; }
fn bump(p: ptr<function, u32>) { *p += 7u; }
fn fill(p: ptr<function, array<u32, 4>>, k: u32) { p[k] = 7u; }
"""
#: Each adds 7 to one element if `k` is in range.
WRITES = [
    "y[k] = 7u;",
    "y[i32(k)] += 7;",
    "y[k] = seven(); calls--;",
    "y[k + 7u - seven()] += seven(); calls -= 2u;",
    "let p = &y; let q = &p[k]; let y = 7u; *q = y;",
    "put(&y[k]);",
    "for (y[k] = 3u; y[k] < 7u && calls < 4u; y[k]++) { calls++; continue; } calls = 0u;",
    "for (let p = &y[k]; ; ) { *p = 7u; break; }",
    "loop { let p = &y[k]; continuing { *p = 7u; break if true; } }",
    "y[k] = 23u; y[u32(k)] = u32(i32(y[k]) % i32(at[0] + 15u));",
    "r.first[k] = 7u;",
    "r.pairs[k].y = 7u;",
    "r.pairs[1][k * 2u - k % 2u * 2u + u32(k > 3u) * 2u + k % 2u] = 7u;",
    "r.quad[k] = 7u;",
    "r.rest[k] = 7u;",
    "tile[k][1] = 7u;",
    "tile[1][k] += 7u;",
    "let row = &tile[k]; row[2] = 7u;",
    "own[k] = 7u;",
    "local[k] = 7;",
    "local[i32(k) % 0x7ffffff0] = 7u;",
    "bump(&local[k]);",
    "fill(&local, k);",
    "var v: vec4i; v[k] = 23; v[k] %= i32(at[0] + 15u); local[0] = u32(dot(v, vec4(1)));",
]


def every_write(checks, device):
    """A kernel in which `which` chooses the write. `total` is all that any write can reach."""
    cases = "\n".join(f"case {number}u {{ {write} }}" for number, write in enumerate(WRITES))
    body = f"""let k = at[1]; var local: array<u32, 4>;
        switch which {{ {cases} default {{}} }}
        total = calls;
        for (var n = 0; n < 16; n++) {{ total += tile[n / 4][n % 4]; }}
        for (var n = 0; n < 4; n++) {{ total += own[n] + local[n]; }}"""
    bindings = {"y": "w array<u32>", "r": "w Record", "total": "w u32", "at": "r array<u32>"}
    return emc.Kernel(
        wgsl(body, head=HEAD, **bindings, which="u u32"), device=device, checks=checks
    )


def changes(kernel, number, index):
    y, record, total = (np.zeros(n, np.uint32) for n in (4, 20, 1))
    kernel.run(1, y, record.view(np.uint8), total, np.uint32([1, index]), number)
    return int(y.sum() + record.sum() + total[0])


@pytest.mark.parametrize("target", [None, "tuned", "untrusted"])
def test_stray_writes_change_nothing(device, request, target):
    if target:
        request.getfixturevalue(target)
    kernel = every_write("bounds", device)
    for number, write in enumerate(WRITES):
        found = [changes(kernel, number, index) for index in (1, *STRAYS)]
        assert found == [7] + [0] * len(STRAYS), write


def test_debugging_reports_the_writes_that_are_dropped(vulkan):
    kernel = every_write("debug", vulkan)
    for number, write in enumerate(WRITES):
        assert changes(kernel, number, 1) == 7, write
        with pytest.raises(emc.BoundsError):
            changes(kernel, number, 4)


@pytest.mark.parametrize("memory", ["y", "w"])
def test_stray_atomics_change_nothing(device, memory):
    body = f"""let k = at[i]; let p = &{memory}[k];
        atomicStore(&{memory}[k], 1u); atomicAdd(p, 3u); atomicSub(&{memory}[i32(k)], 1u);
        atomicMax(p, 8u); atomicMin(p, 7u); atomicAnd(p, 6u); atomicOr(p, 16u); atomicXor(p, 2u);
        atomicAdd(p, atomicExchange(&{memory}[k], 100u));
        var tried = atomicCompareExchangeWeak(&spare, 1u, 2u);
        loop {{
            let old = atomicLoad(p);
            tried = atomicCompareExchangeWeak(&{memory}[k], old, old * 2u);
            if tried.exchanged {{ break; }}
        }}
        workgroupBarrier();
        if i < 4u {{ atomicAdd(&y[i], atomicLoad(&w[i])); }}"""
    head = "var<workgroup> w: array<atomic<u32>, 4>; var<workgroup> spare: atomic<u32>;"
    at, y = np.uint32([2, *STRAYS]), np.zeros(4, np.uint32)
    source = wgsl(body, size=len(at), head=head, y="w array<atomic<u32>>", at="r array<u32>")
    emc.Kernel(source, device=device).run(len(at), y, at)
    assert y.tolist() == [0, 0, 240, 0]


def test_the_value_of_a_stray_write_still_waits_at_its_barrier(device):
    head = """var<workgroup> w: array<u32, 8>;
        fn opposite(i: u32) -> u32 { w[i] = i; workgroupBarrier(); return w[7u - i]; }"""
    y = np.zeros(3, np.uint32)
    source = wgsl("y[i] = opposite(i);", size=8, head=head, y="w array<u32>")
    emc.Kernel(source, device=device).run(8, y)
    assert y.tolist() == [7, 6, 5]


@pytest.mark.wgpu
def test_an_index_of_64_bits_is_not_cut_to_32(vulkan):
    y = np.zeros(4, np.uint32)
    source = wgsl("y[at[i]] = 7u;", size=3, y="w array<u32>", at="r array<i64>")
    emc.Kernel(source, device=vulkan).run(3, y, np.int64([2, 2**32 + 1, -(2**32)]))
    assert y.tolist() == [0, 0, 7, 0]


@pytest.mark.parametrize("index", ["4", "N", "100000000", "2 * 40", "far"])
@pytest.mark.parametrize("target", [None, "untrusted"])
def test_a_constant_index_past_a_length_that_is_an_override(device, request, index, target):
    if target:
        request.getfixturevalue(target)
    head = """override N = 640u;
        var<workgroup> tile: array<u32, N>; var<workgroup> other: array<u32, 8>;"""
    body = f"""let far = 5; other[i] = 5u; tile[i % N] = 1u; workgroupBarrier();
        tile[{index}] = 999u; workgroupBarrier(); y[i] = other[i] + tile[i % N] + tile[{index}];"""
    y, source = np.zeros(8, np.uint32), wgsl(body, size=8, head=head, y="w array<u32>")
    emc.Kernel(source, constants={"N": 4}, device=device).run(8, y)
    assert y.tolist() == [7] * 8
