import copy
import pickle
import sys

import numpy as np
import pytest
from support import assert_same, run, wgsl

import emcompute as emc

SOURCE = wgsl("x += {{T}}(k);", head="@id(3) override k: u32;", x="w {{T}}")


def double(x):
    return x * 2


@emc.fuse
def triple(x):
    return x * 3


def added_by(kernel):
    x = np.zeros(1, np.int32)
    kernel.run(1, x)
    return x[0]


def test_a_kernel_is_rebuilt_on_the_default_device_without_its_file(tmp_path):
    (tmp_path / "k.wgsl").write_text(SOURCE)
    options = {"template": {"T": np.int32}, "constants": {"k": 7}}
    kernel = emc.Kernel(tmp_path / "k.wgsl", device=emc.Device(backend="opengl"), **options)
    (tmp_path / "k.wgsl").unlink()
    loaded, x = pickle.loads(pickle.dumps(kernel)), emc.zeros(1, np.int32)
    loaded.run(1, x)
    assert (loaded.name, x.item(), added_by(copy.deepcopy(kernel))) == ("k.wgsl", 7, 7)


def test_pickles_of_format_1_open():
    source = SOURCE.replace("\n", " ").encode()
    kernel = (
        b"cemcompute._pickles\nkernel_v1\n(V%s\nVmain\n(VT\nVi32\nd(V3\nF7.0\ndVk\ntR." % source
    )
    assert added_by(pickle.loads(kernel)) == 7
    fused = pickle.loads(b"cemcompute._pickles\nfused_v1\n(c_operator\nneg\ntR.")
    assert fused(emc.ones(1)).item() == -1


def test_a_kernel_of_format_2_and_a_texture_of_format_1_open():
    source = SOURCE.replace("\n", " ").replace("{{T}}", "i32").encode()
    kernel = b"cemcompute._pickles\nkernel_v2\n(V%s\nVmain\n(V3\nF7.0\ndVk\nVdebug\ntR." % source
    assert added_by(pickle.loads(kernel)) == 7
    texture = b"cemcompute._pickles\ntexture_v1\n((I2\ntVr8uint\nV1d\n((I4\nI5\nlltR."
    assert_same(pickle.loads(texture), np.uint8([4, 5]))


def test_a_python_kernel_of_format_1_opens():
    source = rb"def k(x, a=0):\u000a x[lang.thread_id()] += f(a) * c\u000a"
    helper = rb"def f(a):\u000a return a + 1\u000a"
    stored = (
        b"cemcompute._pickles\npython_kernel_v1\n((((Vk.py\nI3\nV%s\nt((I2\ntN(dt"
        b"(Vlang\nVemcompute.lang\nd(Vf\nI1\nd(Vc\nI5\ndt((Vk.py\nI9\nV%s\nt(NN(dt(d(d(dtl"
        b"(I64\ntVbounds\ntR." % (source, helper)
    )
    pickle.loads(stored).run(2, x := np.ones(2, np.int32))
    assert x.tolist() == [16, 16]


def test_a_sparse_matrix_of_format_1_opens():
    stored = b"cemcompute._pickles\ncsr_array_v1\n((I5\nl(I1\nl(I0\nI1\nl(I1\nI2\nttR."
    assert pickle.loads(stored).toarray().tolist() == [[0, 5]]


def test_an_array_of_format_1_opens():
    stored = (
        b"cemcompute._pickles\narray_v1\n(cnumpy._core.multiarray\n_reconstruct\n(cnumpy\nndarray\n"
        b"(I0\ntC\x01btR(I1\n(I2\ntcnumpy\ndtype\n(Vi2\nI00\nI01\ntR(I3\nV<\nNNNI-1\nI-1\nI0\ntb"
        b"I00\nC\x04\x01\x00\xfe\xfftbtR."
    )
    assert_same(pickle.loads(stored), np.int16([1, -2]))


def test_a_scalar_of_format_1_opens_and_stays_a_value():
    stored = b"cemcompute._pickles\nscalar_v1\n(cnumpy\narray\n(I4\ntRtR."
    for loaded in map(pickle.loads, (stored, pickle.dumps(emc.full(2, 2).sum()))):
        total = loaded
        total += 1
        assert (loaded.item(), total.item()) == (4, 5)
    view = other = pickle.loads(pickle.dumps(emc.zeros(())))
    other += 1
    assert view.item() == 1


def test_the_records_that_calls_return_can_be_pickled():
    with emc.profile() as timed:
        kernel = emc.Kernel(wgsl("x = 1u;", x="w u32"))
        kernel.run(1, emc.zeros(1, np.uint32))
    for record in (kernel.bindings["x"], timed.launches[0], emc.default_device().memory()):
        assert pickle.loads(pickle.dumps(record)) == record


def test_every_format_is_stored_under_the_one_address():
    source = wgsl("x = 1u;", x="w u32")
    things = {
        "array_v1": emc.ones(1),
        "scalar_v1": emc.ones(1).sum(),
        "kernel_v2": emc.Kernel(source),
        "module_v1": emc.Module(source),
        "texture_v1": emc.Texture((2,), "r8uint", dimension="1d"),
        "generator_v1": emc.random.default_rng(0),
        "fused_v1": emc.fuse(double),
        "python_kernel_v1": emc.kernel(double),
        "csr_array_v1": emc.sparse.csr_array((1, 1)),
    }
    for name, thing in things.items():
        assert pickle.dumps(thing, 0).startswith(f"cemcompute._pickles\n{name}\n".encode())


def test_fused_functions(tmp_path):
    for function, factor in [(emc.fuse(double), 2), (triple, 3), (emc.nn.leaky_relu, 1)]:
        assert pickle.loads(pickle.dumps(function))(emc.ones(1)).item() == factor
    script = "import pickle, emcompute as e\n@e.fuse\ndef f(x): return x + 4\n"
    script += "for _ in 'ab': print(pickle.loads(pickle.dumps(f))(e.ones(1)).item())"
    assert run([sys.executable, "-c", script]).stdout == "5.0\n5.0\n"


def test_a_fused_method():
    class Scaler:
        factor = 5

        @emc.fuse
        def apply(self, x):
            return x * self.factor

    assert Scaler().apply(emc.ones(1)).item() == 5


@pytest.mark.parametrize(
    "module", [emc, emc.nn, emc.ir, emc.lang, emc.compat, emc.random], ids=lambda m: m.__name__
)
def test_public_names_are_pickled_by_their_public_address(module):
    def address(name):
        return f"c{module.__name__}\n{name}\n".encode()

    for name in module.__all__:
        if callable(item := getattr(module, name)):
            assert pickle.loads(address(name) + b".") is item
            # A second spelling, such as `concatenate`, is stored as the first, and NumPy's own
            # objects, such as `float32`, as NumPy's.
            if item is not getattr(np, item.__name__, None):
                assert item.__name__ in module.__all__
                assert pickle.dumps(item, 0).startswith(address(item.__name__))
