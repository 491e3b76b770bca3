"""Generated kernels are kept between processes, and nothing in that folder can break a program."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run_python

from emcompute.compiler.codegen.builder import GeneratedSource
from emcompute.plans import disk_cache

PROGRAM = """
    from emcompute.compiler.codegen.builder import KernelBuilder
    made, source = [], KernelBuilder.source
    KernelBuilder.source = lambda self: made.append(1) or source(self)
    x = emc.asarray([3.0, 1.0, 2.0])
    print(emc.exp(x - x).tolist(), emc.argsort(x).tolist(), (x // 2).max().item(), bool(made))
"""
ANSWERS = "[1.0, 1.0, 1.0] [1, 2, 0] 1.0"


def has_generated(folder, **env):
    printed = run_python(PROGRAM, env={"EMCOMPUTE_CACHE": str(folder), **env}).stdout
    assert printed.startswith(ANSWERS)
    return printed.split()[-1] == "True"


def test_a_later_process_generates_nothing_and_damage_is_mended(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert any(pool.map(has_generated, [tmp_path] * 2))
    assert not has_generated(tmp_path)
    first, second, third, *_ = files = sorted(tmp_path.iterdir())
    assert all("fn main" in file.read_text() for file in files)
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:200])
    third.write_bytes(b"\xff\0")
    assert has_generated(tmp_path)
    assert not has_generated(tmp_path)


def test_a_folder_that_cannot_be_made_is_done_without(tmp_path):
    (tmp_path / "file").write_text("")
    assert has_generated(tmp_path / "file" / "cache")


@pytest.mark.posix
def test_the_default_folder_is_the_users_unless_it_is_off(tmp_path):
    assert has_generated("off", XDG_CACHE_HOME=str(tmp_path))
    assert not (tmp_path / "emcompute").exists()
    assert has_generated("", XDG_CACHE_HOME=str(tmp_path))
    assert os.listdir(tmp_path / "emcompute")


def test_the_folder_is_bounded_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 50_000)
    monkeypatch.setattr(
        disk_cache, "_folder", functools.cache(lambda: disk_cache._Folder(tmp_path))
    )
    (tmp_path / "notes.txt").write_text("mine")
    for number in range(200):
        source = GeneratedSource(f"{number:1000}", {"x": True}, ("a",), (), frozenset())
        assert disk_cache.cached(number, lambda source=source: source) == source
        assert disk_cache.cached(number, pytest.fail) == source
    assert 20_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) < 60_000
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_functions_are_told_apart_by_what_they_have_captured():
    def adding(n):
        return lambda x: x + n

    functions = [adding(1), adding(2), adding(1.0), lambda x: x + 1, lambda x: x - 1]
    assert len(set(map(disk_cache._described, functions))) == 5
    assert disk_cache._described(adding(1)) == disk_cache._described(adding(1))


@pytest.mark.posix
def test_a_link_to_nothing_among_the_packages_files_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "__file__", str(tmp_path / "plans" / "disk_cache.py"))
    before = disk_cache._version.__wrapped__()
    (tmp_path / ".#errors.py").symlink_to("nobody")
    assert disk_cache._version.__wrapped__() == before
