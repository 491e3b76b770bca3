"""Runs Windows programs under the Wine that `make wine` has set up."""

import subprocess
import sys
import tomllib

from support import ROOT, WARNINGS, run

FOLDER = ROOT / "build/windows"
PYTHON = FOLDER / "python/python.exe"
SETTINGS = {
    "WINEPREFIX": str(FOLDER / "wine"),
    "WINEDEBUG": "-all",
    # With its debugger off, a crash ends the program and opens no window.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe=",
    "PYTHONPATH": "",
    "EMCOMPUTE_LOG": "on",
    "LC_ALL": "C.UTF-8",
}


def wine(*command, env=None, **options):
    """Python does not start under Wine unless its three streams are pipes. One command may run
    hundreds of tests, so it gets longer than others before it counts as hung."""
    env = SETTINGS | (env or {})
    return run(["wine", *command], env=env, input="", errors="replace", timeout=600, **options)


def keep_running():
    """Wine's own processes would otherwise start with each program, and hold its pipes open."""
    quiet = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    for command in (["wineserver", "--kill"], ["wineserver", "--persistent"], ["wine", "wineboot"]):
        subprocess.run(["env", *map("=".join, SETTINGS.items()), *command], **quiet)


def stop():
    run(["wineserver", "--kill"], env=SETTINGS)


def install(prefix, package, *others):
    """A new virtual environment. The Windows Python has no certificates, so this one downloads."""
    wheels = FOLDER / "downloads"
    version = wine(PYTHON, "--version").stdout.split()[1]
    target = ["--platform", "win_amd64", "--python-version", version, "--only-binary", ":all:"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = [*project["project"]["dependencies"], *project["build-system"]["requires"], *others]
    needs += ["colorama", "pefile"]  # pip goes by this system's markers, and so misses these.
    run([sys.executable, "-m", "pip", "download", *target, "--dest", wheels, *needs])
    wine(PYTHON, "-m", "venv", "--without-pip", prefix)
    # shutil.copy2, which builds use, would call a function that Wine 8 lacks.
    (prefix / "Lib/site-packages/wine.pth").write_text(
        "import _winapi; vars(_winapi).pop('CopyFile2', None)"
    )
    options = ["--no-index", "--no-compile", "--find-links", f"Z:{wheels}"]
    pip = next(PYTHON.parent.glob("Lib/ensurepip/_bundled/pip-*.whl")) / "pip"
    wine(prefix / "Scripts/python.exe", f"Z:{pip}", "install", *options, f"Z:{package}", *others)
    return prefix


def build(output, *sources, prefix):
    is_cpp = sources[0].suffix == ".cpp"
    compiler = (
        ["x86_64-w64-mingw32-g++", "-std=c++17"]
        if is_cpp
        else ["x86_64-w64-mingw32-gcc", "-std=gnu99"]
    )
    imports = next(prefix.glob("[Ll]ib/**/EMCompute.lib"))
    include = next(prefix.glob("[Ii]nclude"))
    run(
        [
            *compiler,
            *WARNINGS,
            *sources,
            "-o",
            output,
            f"-I{include}",
            imports,
            "-static",
            "-pthread",
        ]
    )
    return output
