"""bfloat16, against the casts and the arithmetic of ml_dtypes."""

import inspect
import pickle
import re

import numpy as np
import pytest
from ops.samples import assert_bits, noise
from safetensors.numpy import save_file
from support import run_python

import emcompute as emc
from emcompute import bfloat16, nn

VALUES = noise((4, 6), "f4").astype(bfloat16)


#: The functions that ask for a cast.
REFUSING = (
    "cov|corrcoef|median|unique|(intersect|setdiff|union)1d|histogram|unwrap|vander|^eig|^svd|"
    "matrix_rank|pinv|^qr|^cond|nextafter"
)


def test_casts_round_to_even_and_keep_every_value(device):
    words = np.arange(1 << 16, dtype=np.uint32) << 16
    wide = (words[:, None] + np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001])).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = wide.astype(bfloat16)
    narrow = emc.asarray(wide, device=device).astype(bfloat16)
    for found in (narrow.numpy().astype("f4"), narrow.astype("f4").numpy()):
        np.testing.assert_array_equal(found, expected.astype("f4"))


def test_arithmetic_and_promotion(vulkan):
    x, other = emc.asarray(VALUES, device=vulkan), noise((6,), "f4")
    for function in [
        lambda x: (x + x[0]) * x - 2,
        lambda x: x.T[::-1] / 4,
        lambda x: x * other,
        lambda x: x + other.astype("f2"),
        lambda x: x + np.arange(6, dtype="i1"),
        lambda x: x + np.arange(6, dtype="i2"),
        lambda x: x * np.float32(0.3),
        lambda x: x.max(0),
        lambda x: x[[3, 0]][:, 1:],
        lambda x: x[x > 0],
        lambda x: np.concatenate([x[1:], x]),
        lambda x: x.astype("i4"),
    ]:
        assert_bits(function(x), function(VALUES))
    tenth = emc.full(1, 0.1, bfloat16, vulkan)
    assert (tenth == 0.1).item()
    assert tenth.item() == float(bfloat16(0.1))


def test_writing_showing_and_pickling(vulkan):
    x, expected = emc.asarray(VALUES, device=vulkan), VALUES.copy()
    for each in (x, expected):
        each[0, 1], each[1] = 0.3, [1, 2, 3, 4, 5, 6.1]
        each[[3, 2], [0, 1]] = each[0, :2]
        each[each < -1] = 7
        each[2:] *= each[:2]
    assert_bits(x, expected)
    assert_bits(pickle.loads(pickle.dumps(x)) + 0, expected)
    assert str(x) == str(expected)
    assert emc.finfo(bfloat16).eps == 2**-7


def test_layers_compute_in_float32(vulkan):
    weight, x = emc.asarray(VALUES, device=vulkan), emc.asarray(noise((3, 6), "f4"), device=vulkan)
    wide = weight.astype("f4")
    for rows in (x, x[:1]):
        np.testing.assert_allclose(nn.linear(rows, weight), nn.linear(rows, wide), 1e-6, 1e-6)
    assert_bits(nn.embedding([2, 0], weight), VALUES[[2, 0]])
    assert_bits(nn.softmax(weight), nn.softmax(wide).numpy().astype(bfloat16))
    assert emc.ones(1000, bfloat16, vulkan).sum().item() == 1000
    assert emc.grad(lambda x: nn.linear(x, weight).sum())(x).dtype == np.float32
    with pytest.raises(emc.UnsupportedError, match="no gradient through bfloat16"):
        emc.grad(lambda x: x.astype(bfloat16).astype("f4").sum())(x)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(each, id=f"{module.__name__}.{name}")
        for module in (emc, emc.linalg, emc.fft, nn)
        for name in module.__all__
        if callable(each := getattr(module, name)) and not inspect.isclass(each)
        if name not in ("dropout", "empty_like", "isdtype", "quantize", "set_printoptions")
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_every_function_is_near_its_float32_result_or_refuses(vulkan, function):
    values = np.float32([[3.5, -1, 0.25], [-1, 2, np.nan], [0.25, 1.5, 4]]), np.eye(3) + 0.5
    for choose in (
        lambda a, b: [a],
        lambda a, b: [b, a],
        lambda a, b: [a[0]],
        lambda a, b: [b],
        lambda a, b: [b[0], a[0]],
        lambda a, b: [[a, b]],
    ):
        wide, narrow = ([emc.asarray(x, own, vulkan) for x in values] for own in ("f4", bfloat16))
        try:
            expected = function(*choose(*wide))
        except (TypeError, ValueError, IndexError, AttributeError, emc.UnsupportedError):
            continue
        if re.search(REFUSING, function.__name__):
            with pytest.raises(emc.UnsupportedError, match="bfloat16; cast it to float32"):
                function(*choose(*narrow))
            return
        found = function(*choose(*narrow))
        pairs = [x if isinstance(x, tuple | list) else [x] for x in (found, expected)]
        for ours, theirs in zip(*pairs, strict=True):
            if isinstance(theirs, emc.Array):
                ours = ours.astype("f4") if ours.dtype == bfloat16 else ours
                np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 2e-2, 1e-2)
        return


def test_only_a_program_that_uses_it_imports_ml_dtypes(tmp_path):
    save_file({"x": VALUES}, path := tmp_path / "x.safetensors")
    run_python(f"""
        import sys, emcompute as emc
        emc.nn.linear(emc.ones(32), emc.nn.quantize(emc.ones((2, 32)))).numpy()
        assert "ml_dtypes" not in sys.modules
        assert emc.load({str(path)!r})["x"].dtype == emc.bfloat16
    """)
