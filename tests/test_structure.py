"""The rules for the package's structure: its layers, its folders and its names."""

import ast
import collections
import graphlib
import re
from importlib.util import resolve_name

import pytest
from support import ROOT, run_python

PACKAGE = ROOT / "src/emcompute"
LAYERS = [
    {"errors", "_names", "_output", "_interruptions", "__version__"},
    {"_platform"},
    {"_install"},
    {"webgpu", "core"},
    {"compiler", "memory"},
    {"plans"},
    {"graph", "runtime"},
    {"ops"},
    {"resident"},
    {"kernels"},
    {"arrays"},
    {"gradients"},
    {"fft", "linalg", "random", "ir", "lang", "batches", "shipping"},
    {"nn", "optim", "sparse"},
    {"onnx", "exporting"},
    {"capi", "cli", "numpy"},
    {"compat", "_api", "_pickles", "__main__"},
    {"__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
WITHOUT_DEVICE = ("core", "compiler", "plans", "graph", "ops")
#: By module. `_binding` is generated.
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path.stem != "_binding"
}
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}


def imports(module, for_types=True):
    """The package's modules that one imports: by a statement, or by a string, in which a
    placeholder stands for any word."""
    package, due = module.rpartition(".")[0], [TREES[module]]
    while due:
        node = due.pop()
        is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test)
        due += node.orelse if is_for_types and not for_types else ast.iter_child_nodes(node)
        if isinstance(node, ast.ImportFrom) and node.level:
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{origin}.{alias.name}" for alias in node.names):
                known = (name, f"{name}.__init__", origin, f"{origin}.__init__")
                yield name if name.endswith("__version__") else next(filter(FILES.get, known))
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            assert not any(name.split(".")[0] in ("emcompute", "wgpu") for name in names)
        elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func)[-13:]:
            text = node.args[0]
            assert isinstance(text, ast.Constant | ast.JoinedStr), f"{module} hides an import"
            words = [getattr(part, "value", None) for part in getattr(text, "values", [text])]
            name = "".join([word if isinstance(word, str) else r"\w+" for word in words])
            pattern = re.compile(package + name if name.startswith(".") else name)
            yield from (found for found in FILES if pattern.fullmatch(found) and found != module)


@pytest.mark.parametrize("module", FILES)
def test_a_layer_imports_only_those_below(module):
    own = module.split(".")[1]
    for layer in {name.split(".")[1] for name in imports(module)} - {own}:
        assert RANK[layer] < RANK[own], f"{module} imports {layer}"
        assert not (own in WITHOUT_DEVICE and layer in ("webgpu", "runtime")), "it needs a device"
    assert own == "webgpu" or "lib.wgpu" not in FILES[module].read_text()


def test_imports_by_string_are_seen():
    assert "emcompute.capi.objects.array_exports" in imports("emcompute.capi.exports")
    assert "emcompute._api" in imports("emcompute.__init__", for_types=False)


def test_no_modules_import_each_other_in_a_circle():
    """Only the IR's classes, and the array's methods, need each other's names in annotations."""
    may_annotate = ("emcompute.compiler.ir.", "emcompute.arrays.operators", "emcompute.__init__")
    graph = {name: set(imports(name, not name.startswith(may_annotate))) for name in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(FILES)


def test_a_name_means_one_type():
    places = collections.defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body if ".numpy." not in module else ():  # It repeats the public names.
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(module)
            elif isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
                places[node.target.id.lstrip("_")].append(module)
    assert {name: modules for name, modules in places.items() if len(modules) > 1} == {}


def test_no_folder_is_crowded():
    counts = collections.Counter(path.parent for path in FILES.values() if path.stem != "__init__")
    assert max(counts.values()) <= 20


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
