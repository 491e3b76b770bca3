import os
from pathlib import Path

import pytest
from shipping.installing import CMAKE
from support import ROOT, run

import emcompute as emc

pytestmark = pytest.mark.dawn


def test_an_application_is_shipped_with_dawn_only_if_it_asks(tmp_path):
    example, installed = ROOT / "c_examples/shipped", Path(emc.library_path()).parent.parent
    (tmp_path / "statistics.cpp").write_text((example / "statistics.cpp").read_text())

    def configure(name, prefix, keyword, **options):
        text = (example / "CMakeLists.txt").read_text()
        (tmp_path / "CMakeLists.txt").write_text(text.replace("TION .", f"TION . {keyword}"))
        places = ["-S", tmp_path, "-B", tmp_path / f"build_{name}", f"-DCMAKE_PREFIX_PATH={prefix}"]
        return run([CMAKE, *places], **options)

    def shipped(name, keyword, status):
        configure(name, installed, keyword)
        run([CMAKE, "--build", tmp_path / f"build_{name}"])
        run([CMAKE, "--install", tmp_path / f"build_{name}", "--prefix", tmp_path / name])
        env = {"EMCOMPUTE_IMPLEMENTATION": "dawn"}
        return run([tmp_path / name / "bin/statistics"], clean=True, env=env, status=status)

    assert shipped("with", "DAWN", 0).stdout
    assert "wgpudawn" in os.listdir(tmp_path / "with/share/licenses/EMCompute")
    assert "bundle with --dawn" in shipped("without", "", 1).stderr
    assert "has no Dawn" in configure("again", tmp_path / "without", "DAWN", status=1).stderr
