"""The short form of `make stress`. Each test runs in a process of its own."""

import sys
from pathlib import Path

import pytest
from support import ROOT, WARNINGS, build, c_cases, run

import build_ffi
import emcompute as emc

HERE = Path(__file__).parent
# Python and the drivers never free what they start with, and a GPU's driver needs the gap.
SANITIZED = {"ASAN_OPTIONS": "detect_leaks=0:protect_shadow_gap=0"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("stress") / "stress", HERE / "stress.c")


@pytest.mark.parametrize("case", c_cases(HERE / "stress.c"))
def test_from_c(program, backend, case):
    assert run([program, case], env={"EMCOMPUTE_BACKEND": backend}).stdout == "passed\n"


def test_dlopen_and_dlclose(backend, tmp_path):
    run(
        [
            "cc",
            *WARNINGS,
            f"-I{ROOT}/include",
            HERE / "plugin_host.c",
            "-o",
            tmp_path / "host",
            "-ldl",
        ]
    )
    run([tmp_path / "host", emc.library_path()], env={"EMCOMPUTE_BACKEND": backend})


def test_random_wrong_calls(backend, tmp_path):
    env = {"EMCOMPUTE_BACKEND": backend, "PYTHONPATH": f"{ROOT}:{ROOT}/tests"}
    run([sys.executable, HERE / "wrong_calls.py"], env=env, cwd=tmp_path)


def test_random_wrong_calls_write_only_memory_that_they_were_given(tmp_path):
    """The sanitizer sees every memcpy and free in the process, those of Python and wgpu too."""
    runtimes = [
        run(["cc", f"-print-file-name=lib{n}.so"]).stdout.strip() for n in ("asan", "stdc++")
    ]
    env = {**SANITIZED, "LD_PRELOAD": " ".join(runtimes), "PYTHONMALLOC": "malloc"}
    env["PYTHONPATH"] = f"{ROOT}:{ROOT}/tests"
    run([sys.executable, HERE / "wrong_calls.py"], env=env, cwd=tmp_path)


@pytest.mark.slow
def test_the_loader_under_sanitizers(tmp_path, monkeypatch):
    flags = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    monkeypatch.setenv("CFLAGS", " ".join(flags))
    (tmp_path / "work").mkdir()
    for path, place in build_ffi.build(tmp_path / "work").items():
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_bytes(path.read_bytes())
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/emcompute").write_text(f"#!{sys.executable}\n")
    program = build(tmp_path / "legacy", ROOT / "tests/capi/legacy.c", flags=flags, prefix=tmp_path)
    for case in ("bad_setup", "bad_launches", "after_fork", "threads_from_the_first_call"):
        assert run([program, case], env=SANITIZED).stdout == "passed\n"
