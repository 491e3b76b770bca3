from pathlib import Path

import pytest
from support import ROOT, WARNINGS, build, c_cases, run

HERE = Path(__file__).parent
STRICT = ["-O1", "-Wshadow", "-Wconversion"]


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "second.c").write_text('#include "EMCompute.h"\n')
    return build(folder / "extension", HERE / "extension.c", folder / "second.c", flags=STRICT)


@pytest.fixture(scope="module")
def cpp_program(tmp_path_factory):
    output = tmp_path_factory.mktemp("cpp") / "layer"
    return build(output, HERE / "layer.cpp", HERE / "second_file.cpp", flags=STRICT)


@pytest.mark.parametrize("case", c_cases(HERE / "extension.c"))
def test_from_c(c_program, backend, case):
    env = {"EMCOMPUTE_BACKEND": backend, "MESA_SHADER_CACHE_DISABLE": "true"}
    assert run([c_program, case], env=env).stdout == "passed\n"


@pytest.fixture(scope="module")
def kernels_program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "kernels", HERE / "kernels.c", flags=STRICT)


@pytest.mark.parametrize("case", c_cases(HERE / "kernels.c"))
def test_kernels_from_c(kernels_program, backend, case, tmp_path):
    printed = run([kernels_program, case], env={"EMCOMPUTE_BACKEND": backend}, cwd=tmp_path).stdout
    assert printed == "before\nkernel 0\n" * (case == "printing") + "passed\n"


@pytest.mark.parametrize("case", c_cases(HERE / "layer.cpp"))
def test_from_cpp(cpp_program, case):
    assert run([cpp_program, case]).stdout == "passed\n"


def test_ignoring_a_status_is_a_warning(tmp_path):
    code = '#include "EMCompute.h"\nvoid f(void) { emc_device_flush(NULL); }'
    command = ["cc", *WARNINGS, f"-I{ROOT}/include", "-c", "-xc", "-", "-o", tmp_path / "f.o"]
    assert "unused-result" in run(command, input=code, status=1).stderr
