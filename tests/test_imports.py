import ast

import pytest
from support import ROOT, run_python

PACKAGE = ROOT / "src/emcompute"
LAYERS = [
    {"errors", "_names", "_output", "_interruptions", "__version__"},
    {"_platform"},
    {"_install"},
    {"webgpu"},
    {"wgsl"},
    {"ir"},
    {"memory"},
    {"codegen"},
    {"plans"},
    {"ops", "runtime"},
    {"resident"},
    {"kernel"},
    {"arrays"},
    {"nn", "fft", "linalg", "random", "batches", "shipping"},
    {"capi", "cli", "numpy"},
    {"compat", "_api", "_pickles", "__main__"},
    {"__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
FILES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imported_layers(path):
    for node in ast.walk(ast.parse((PACKAGE / path).read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == len(path.parts):
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.split(".")[0] for name in names)
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            assert not any(name.split(".")[0] in ("emcompute", "wgpu") for name in names)


@pytest.mark.parametrize("path", FILES, ids=str)
def test_a_layer_imports_only_those_below(path):
    own = path.parts[0].removesuffix(".py")
    for layer in imported_layers(path):
        assert RANK[layer] < RANK[own], f"{path} imports {layer}"
        assert not (own in ("wgsl", "ir", "codegen", "plans", "ops") and layer == "webgpu"), (
            f"{path} needs a device"
        )
    assert own == "webgpu" or "lib.wgpu" not in (PACKAGE / path).read_text()


def test_the_old_api_needs_neither_numpy_nor_the_wgpu_object_layer():
    code = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", f'''if 1:
            import sys
            from emcompute import compat as c
            k = c.CKernel()
            c.register_computing_kernel_code(c.set_kernel_default_config(k), sys.argv[1], "main")
            x = bytearray(4)
            c.compute(k, [c.GroupOfBinders(0, [c.DataBinder(0, x)])])
            print(x[0], [m for m in ("numpy", "wgpu", "pycparser") if m in sys.modules])
        ''', wgsl("x = 7u;", x="w u32")], check=True)
    """
    assert run_python(code).stdout == "7 []\n"
