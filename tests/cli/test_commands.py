import json
import sys

import numpy as np
import pytest
from support import ROOT, SAXPY, WARNINGS, run, wgsl

import emcompute as emc
from emcompute.cli import main

STRUCTS = """
struct Light { at: vec3f, float: f32, on: atomic<u32> }
struct Scene { time: f32, turn: mat3x3f, lights: array<Light, 2>, points: array<vec3i> }
"""


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sax py é.wgsl").write_text(SAXPY)
    (tmp_path / "scene.wgsl").write_text(wgsl("s.time = 1.0;", head=STRUCTS, s="w Scene"))
    np.save("x é.npy", np.float32([1, 2, 3]))

    def call(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        return err if status and "--json" not in arguments else out

    return call


def test_check_shows_the_interface(command):
    text = command("check", "sax py é.wgsl", "--portable", "scene.wgsl")
    assert "entry point main(x, y, a), workgroups of 256 x 1 x 1" in text
    assert "group 0, binding 1: y: array<f32> (storage, read_write)" in text
    assert "    64  lights: array<Light, 2>" in text


def test_check_takes_the_kernels_of_a_python_file(command, tmp_path):
    (tmp_path / "moves.py").write_text(
        "import emcompute as emc\nfrom emcompute import lang\n"
        "@emc.kernel\ndef move(points, order, steps, dt=0.5):\n"
        "    for _ in range(steps):\n"
        "        points[order[lang.thread_id()]] += lang.vec(0, dt)\n"
        "@emc.kernel\ndef clear(records):\n    records[0]['a'] = 0\n"
    )
    found = command("check", "moves.py", "--entry", "move")
    assert "kernel move(float32[:, 2], int32[:], int, float)" in found
    assert command("check", "moves.py", status=1).startswith("moves.py:9:5: ")
    given = "--arguments", "np.zeros(9, [('a', 'f4')])"
    assert "no errors" in command("check", "moves.py", "--entry", "clear", *given)
    given = "check", "moves.py", "--entry", "move", "--arguments"
    assert "int, float)" in command(*given, "np.zeros((9, 2), 'f4'), np.zeros(9, 'i4'), 3")
    assert "it takes points, order, steps, dt" in command(*given, "np.zeros(9)", status=1)
    assert "FileNotFoundError" in command("check", "none.py", status=1)


def test_check_goes_on_after_an_error(command, tmp_path):
    (tmp_path / "bad.wgsl").write_text("\n  fn {")
    assert command("check", "bad.wgsl", status=1).startswith("bad.wgsl:2:6: expected")
    bad, missing, good = json.loads(
        command("check", "--json", "bad.wgsl", "no", "scene.wgsl", status=1)
    )
    assert (bad["error"]["line"], bad["error"]["column"]) == (2, 6)
    assert "cannot read no" in missing["error"]["message"]
    assert [(kind["name"], kind["size"]) for kind in good["structs"]] == [
        ("Light", 32),
        ("Scene", 144),
    ]


def test_check_holds_every_entry_point_to_portable_limits(command, tmp_path):
    (tmp_path / "k.wgsl").write_text(wgsl("") + "@compute @workgroup_size({{n}}) fn wide() {}")
    assert "wide(), workgroups of 512" in command("check", "k.wgsl", "-D", "n=512")
    assert "size_x to be 512" in command("check", "--portable", "k.wgsl", "-Dn=512", status=1)


@pytest.mark.posix
def test_c_structs_have_wgsls_offsets(command):
    checks = """#include <stddef.h>
        _Static_assert(sizeof(Light) == 32 && offsetof(Light, float_) == 12, "");
        _Static_assert(offsetof(Scene, turn[2][1]) == 52, "");
        _Static_assert(offsetof(Scene, lights[1].on) == 112, "");
        _Static_assert(offsetof(Scene, points[1]) == 144, "");"""
    code = command("check", "--c-structs", "scene.wgsl") + checks
    assert run(["cc", *WARNINGS, "-fsyntax-only", "-xc", "-"], input=code).stderr == ""


def test_info_lists_adapters_features_and_limits():
    text = run([sys.executable, "-m", "emcompute", "info"]).stdout
    for index, info in enumerate(emc.adapters()):
        assert f"{index}: {info.name} ({info.backend}" in text
    assert "shader-f16" in text
    assert f"max_buffer_size: {emc.Device(0).limits['max_buffer_size']}" in text
    failed = run([sys.executable, "-m", "emcompute", "info", "--backend", "cuda"], status=1)
    assert failed.stderr.startswith("emcompute: backend is 'cuda'")


def test_info_as_json(command):
    rows = json.loads(command("info", "--json"))
    assert [row["name"] for row in rows] == [info.name for info in emc.adapters()]
    assert sum(row["default"] for row in rows) == 1


def test_run(command):
    text = command(
        "run", "sax py é.wgsl", "--threads", "3", "x=x é.npy", "a=2.0", "--out", "y=y.npy", "--time"
    )
    assert "ms on the GPU" in text
    np.save("turned.npy", np.float32([3, 2, 1]).astype(">f4")[::-1])
    command(
        "run", "sax py é.wgsl", "x=turned.npy", "y=y.npy", "--threads=3", "a=.5", "--out=y=y.npy"
    )
    assert np.load("y.npy").tolist() == [2.5, 5, 7.5]


def test_run_without_out_prints_what_the_kernel_wrote(command):
    text = command("run", "sax py é.wgsl", "--threads", "3", "x=[1,2,3]", "y=[1,1,1]", "a=2")
    assert text == "y = [3. 5. 7.]\n"


def test_a_new_output_has_the_shape_of_the_grid(command, tmp_path):
    (tmp_path / "k.wgsl").write_text(wgsl("y[id.y * 3u + i] = id.xy;", y="w array<vec2u>"))
    command("run", "k.wgsl", "--threads", "3,2", "--out", "y=y.npy")
    assert np.load("y.npy").tolist() == [[[x, y] for x in range(3)] for y in range(2)]


def test_an_output_with_a_header_has_room_for_every_thread(command, tmp_path):
    head = "struct H { n: u32, d: array<f32> }"
    source = wgsl("y.n = arrayLength(&y.d); y.d[i] += f32(i + 1u);", head=head, y="w H")
    (tmp_path / "k.wgsl").write_text(source)
    command("run", "k.wgsl", "--threads", "3", "--out", "y=y.npy")
    command("run", "k.wgsl", "--threads", "3", "y=y.npy", "--out", "y=y.npy")
    assert (np.load("y.npy")["n"], np.load("y.npy")["d"].tolist()) == (3, [2, 4, 6])
    assert command("run", "k.wgsl", "--threads=2", 'y={"n":0,"d":[5,5]}') == "y = (2, [6.0, 7.0])\n"
    huge = "--threads=4000000000,4000000000"
    assert "do not fit in memory" in command("run", "k.wgsl", huge, "--out=y=z.npy", status=1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["x=objects.npy"], "objects.npy is no .npy file of numbers"),
        (["x=cut.npy"], "cut.npy is no .npy file"),
        (["x=gone.npy"], "cannot read gone.npy"),
        (["x=doubles.npy"], "declared array<f32> but got float64"),
        (["x=one"], "x=one: give a number"),
        (["x"], "not of the form NAME=VALUE"),
        ([], "no argument for 'x'"),
        (["x=[1]", "--out", "x=z.npy"], "no read_write binding 'x'"),
    ],
)
def test_run_errors_are_a_message_and_save_nothing(command, tmp_path, values, message):
    np.save("objects.npy", np.array([{}]))
    np.save("doubles.npy", np.ones(3))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x é.npy").read_bytes()[:-2])
    arguments = ["run", "sax py é.wgsl", "--threads", "3", "a=1", "--out", "y=y.npy", *values]
    assert message in command(*arguments, status=1)
    assert not (tmp_path / "y.npy").exists()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("b=./same.npy", "is the file of --out a too"),
        ("b=k.wgsl", "is the kernel's source"),
        ("b=head.wgsl", "is the kernel's source"),
        ("unused=other.npy", "never writes 'unused'"),
    ],
)
def test_an_output_replaces_no_other_and_no_source(command, tmp_path, second, message):
    kinds = dict.fromkeys(["a", "b", "unused"], "w array<f32>")
    files = {
        "k.wgsl": wgsl("a[i] = 1; b[i] = 2;", head='#include "head.wgsl"', **kinds),
        "head.wgsl": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = ["run", "k.wgsl", "--threads=4", "--out=a=same.npy", "--out", second]
    assert message in command(*arguments, status=1)
    assert {name: (tmp_path / name).read_text() for name in files} == files
    assert not (tmp_path / "same.npy").exists()


@pytest.mark.posix
def test_out_follows_a_link_and_keeps_the_mode(command, tmp_path):
    real, link = tmp_path / "real.npy", tmp_path / "link.npy"
    real.touch(0o600)
    link.symlink_to(real)
    command("run", "sax py é.wgsl", "--threads=3", "x=x é.npy", "a=2", "--out=y=link.npy")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert np.load(real).tolist() == [2, 4, 6]


def test_thousands_in_threads_are_not_taken_in_silence(command, capsys):
    arguments = ["run", "sax py é.wgsl", "x=x é.npy", "y=[0,0,0]", "a=2", "--threads"]
    with pytest.raises(SystemExit, match="2"):
        main([*arguments, "1,000"])
    assert "write 1000" in capsys.readouterr().err
    for threads, notice in (("1,200", "means 1 x 200"), ("3,0", "runs nothing")):
        assert main([*arguments, threads]) == 0
        assert notice in capsys.readouterr().err


def test_macros_includes_and_debugging(command, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.wgsl").write_text("#ifdef ON\nconst SHIFT = BY + {{N}};\n#endif")
    source = wgsl("y[i + SHIFT] = 1u;", head='#include "a.wgsl"', y="w array<u32>")
    (tmp_path / "k.wgsl").write_text(source)
    options = ["k.wgsl", "-I", "lib", "-DON", "-D", "BY=1", "-D", "N=1"]
    assert "no errors" in command("check", *options)
    assert command("run", *options, "--threads=2", "y=[0,0,0]") == "y = [0 0 1]\n"
    assert "index 3 into 'y'" in command(
        "run", *options, "--threads=2", "y=[0,0,0]", "--debug", status=1
    )


@pytest.mark.parametrize(
    "head",
    [
        "#if N > 2\nconst a = {{N}};\n#else\nconst a = 1;\n#endif",
        '#include "size.wgsl"\nconst a = {{N}} * IS_LARGE;',
        "#if {{N}} > 2 // N\nconst N = {{N}};\n#endif\nconst a = N;",
        "// N: a count\nconst a = N;",
    ],
    ids=range(4),
)
def test_a_definition_reaches_placeholders_conditions_and_code(command, tmp_path, head):
    (tmp_path / "size.wgsl").write_text("#define IS_LARGE 0\n#if N > 2\n#define IS_LARGE 1\n#endif")
    (tmp_path / "k.wgsl").write_text(wgsl("y[0] = a;", head=head, y="w array<u32>"))
    assert command("run", "k.wgsl", "--threads=1", "y=[0]", "-DN=8") == "y = [8]\n"


@pytest.mark.parametrize("head", ["const N = 4;", "override N: u32 = 4;"])
def test_a_definition_of_a_declared_name_is_not_ignored(command, tmp_path, head):
    (tmp_path / "k.wgsl").write_text(wgsl("y[0] = N;", head=head, y="w array<u32>"))
    assert "with -C N=" in command("run", "k.wgsl", "--threads=1", "y=[0]", "-DN=8", status=1)
    assert "with -C N=" in command("check", "k.wgsl", "-DN=8", status=1)
    assert command("check", "k.wgsl", "scene.wgsl", "-DN=8").count("no errors") == 2


def test_textures(command):
    path, pixels = str(ROOT / "examples/image_filter.wgsl"), np.full((3, 5, 4), 255, np.uint8)
    pixels[..., 0] = 9
    np.save("p.npy", pixels)
    assert "picture: texture_2d<f32> (handle, read)" in command("check", path)
    values = ["picture=p.npy", "turn=1", "--threads=5,3", "--out=result=r.npy"]
    command("run", path, "smoothly=mirror,nearest", *values)
    np.testing.assert_array_equal(np.load("r.npy"), pixels, strict=True)
    assert "give a sampler like" in command("run", path, "smoothly=1", *values, status=1)


@pytest.mark.slow
def test_selftest_passes(command, backend):
    report = command("selftest", "--backend", backend)
    assert f"({backend}, " in report
    assert report.count(". ok\n") > 35
    assert ", 0 failed" in report


def test_selftest_reports_a_wrong_answer_and_goes_on(capsys, monkeypatch):
    monkeypatch.setattr(emc.Array, "max", emc.Array.min)
    assert main(["selftest", "--only", "reductions in f"]) == 1
    report = capsys.readouterr().out
    assert report.count("FAILED: WrongAnswer: max of (7, 5) along None: 1 of 1") == 2
    assert "0 passed, 0 skipped, 2 failed" in report
