import re
from pathlib import Path

import pytest
from support import ROOT, WARNINGS, build, c_cases, run, slow

HERE = Path(__file__).parent
EIGEN = "/usr/include/eigen3"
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
    done = run([kernels_program, case], env={"EMCOMPUTE_BACKEND": backend}, cwd=tmp_path)
    assert done.stdout == "before\nkernel 0\n" * (case == "printing") + "passed\n"
    unseen = re.findall(r"nobody waited for: main:1:\d+: (.*)", done.stderr)
    assert unseen == ["assert(id.x < 3u) failed in thread (3, 0, 0)"] * ("nobody" in case)


@pytest.mark.parametrize("case", c_cases(HERE / "layer.cpp"))
def test_from_cpp(cpp_program, case, tmp_path):
    assert run([cpp_program, case], cwd=tmp_path).stdout == "passed\n"


def test_ignoring_a_status_is_a_warning(tmp_path):
    code = '#include "EMCompute.h"\nvoid f(void) { emc_device_flush(NULL); }'
    command = ["cc", *WARNINGS, f"-I{ROOT}/include", "-c", "-xc", "-", "-o", tmp_path / "f.o"]
    assert "unused-result" in run(command, input=code, status=1).stderr


@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_items_must_suit_the_stride(tmp_path, suffix):
    source = tmp_path / f"items{suffix}"
    source.write_text(f'#include "{HERE / "items.c"}"\n')
    assert run([build(tmp_path / "items", source, flags=STRICT), "items"]).stdout == "passed\n"


@pytest.mark.parametrize("case", ["views", slow("eigen")])
def test_strided_containers(tmp_path, case):
    if case == "eigen" and not Path(EIGEN).is_dir():
        pytest.skip("Eigen is not installed")
    flags = [*STRICT, "-O0", *["-DWITH_EIGEN", "-isystem", EIGEN] * (case == "eigen")]
    program = build(tmp_path / "containers", HERE / "containers.cpp", flags=flags)
    assert run([program, case]).stdout == "passed\n"
