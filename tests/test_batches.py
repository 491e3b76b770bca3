import numpy as np
import pytest
from support import whole_numbers

import emcompute as emc


def test_files_larger_than_the_device(backend, tmp_path, capsys):
    limits = {"max_storage_buffer_binding_size": 1 << 16, "max_buffer_size": 1 << 20}
    device = emc.Device(backend=backend, limits=limits, memory_limit="2MiB")
    np.save(tmp_path / "in.npy", whole_numbers((40_001, 50)))
    table, weights = np.load(tmp_path / "in.npy", mmap_mode="r"), whole_numbers(40_001, 1)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, table.shape)
    sizes = []

    def work(x, w):
        sizes.append(len(x))
        return x * w[:, None] + 1, x.max(axis=1)

    tops = np.zeros(2 * 40_001, np.float32)[::2]
    emc.map_batches(work, table, weights, progress=True, out=(out, tops), device=device)
    np.testing.assert_array_equal(out, table * weights[:, None] + 1)
    np.testing.assert_array_equal(tops, table.max(axis=1))
    assert 8 < len(sizes) < 100
    assert "40001/40001" in capsys.readouterr().err


def test_batches_follow_what_the_function_needs(vulkan):
    values = whole_numbers(30_000)
    wide = emc.arange(100.0, device=vulkan)
    found = emc.map_batches(
        lambda x: (x[:, None] + wide).sum(1), values, memory="1MiB", device=vulkan
    )
    np.testing.assert_array_equal(found, values * 100 + 4950)
    assert vulkan.memory().peak <= 1 << 20


def test_out_may_be_an_input_but_not_a_shifted_one():
    values = np.arange(1000, dtype=np.float32)
    emc.map_batches(lambda x: x + 1, values, out=values, memory=4000)
    with pytest.raises(emc.ArgumentError, match="out overlaps an input"):
        emc.map_batches(abs, values[:-200], out=values[200:])
    earlier = np.lib.stride_tricks.sliding_window_view(values, 200)[:, ::-1]
    with pytest.raises(emc.ArgumentError, match="out overlaps an input"):
        emc.map_batches(lambda rows: rows.sum(1), earlier, out=values[199:])
    assert values.tolist() == list(range(1, 1001))


def test_no_rows():
    assert emc.map_batches(lambda x: x[:, :2] > 0, np.zeros((0, 3), np.float32)).shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((abs,), {}, emc.ArgumentError, "one or more host arrays"),
        ((emc.add, [1], [1, 2]), {}, emc.ArgumentError, "differ in their number of rows"),
        ((emc.sum, np.ones(3, "f4")), {}, emc.ArgumentError, r"batch's 3 rows, but gave \(\)"),
        ((abs, np.ones(3, "f4")), {"out": np.ones(3)}, emc.ArgumentError, "are to go in"),
        ((abs, np.ones((2, 999), "f4")), {"memory": 100}, emc.OutOfMemoryError, "one row takes"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        emc.map_batches(*arguments, **options)
