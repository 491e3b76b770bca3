"""Sparse matrices, against SciPy's."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from ops.samples import assert_close, narrow_device, noise
from support import assert_same, mostly_slow, slow

import emcompute as emc
from emcompute.sparse import csr_array

LENGTHS = {
    "short": lambda rng: rng.integers(0, 9, 1000),
    "even": lambda rng: rng.integers(20, 60, 300),
    "at the limits": lambda rng: [256, 0, 255, 1, 256, 256, 256, 0, 0, 256],
    "mostly empty": lambda rng: rng.integers(0, 90, 5000) * (rng.random(5000) < 0.01),
    "power law": lambda rng: np.minimum(rng.zipf(1.5, 700), 3000),
    "one huge": lambda rng: [3, 0, 70_000, 257, 0],
    "empty": lambda rng: [0, 0, 0],
}


def untidy(kind="short", dtype="f4", columns=97):
    """With unsorted indices, duplicates, empty rows and explicit zeros."""
    rng = np.random.default_rng(0)
    starts = np.concat([[0], np.cumsum(LENGTHS[kind](rng))])
    data = rng.integers(-3, 4, (2, starts[-1]))
    data = (data[0] + 1j * data[1] if np.dtype(dtype).kind == "c" else data[0]).astype(dtype)
    shape = len(starts) - 1, columns
    return sp.csr_array((data, rng.integers(0, columns, starts[-1]), starts), shape)


def whole(shape, dtype="f4"):
    return np.random.default_rng(1).integers(-3, 4, shape).astype(dtype)


def assert_same_matrix(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert (found.to_scipy() != expected).nnz == 0


@pytest.mark.parametrize("kind", mostly_slow(LENGTHS, 3))
def test_products_on_either_side(device, bounds_checks, kind):
    bounds_checks(kind == "even")
    theirs = untidy(kind)
    ours, (rows, columns) = csr_array(theirs, device=device), theirs.shape
    for x in (whole(columns), whole((columns, 5)), whole((3, columns)).T, whole((columns, 0))):
        assert_same(ours @ x, theirs @ x)
    for x in (whole(rows), whole((2, rows))):
        assert_same(x @ ours, x @ theirs)
        assert_same(emc.asarray(x, device=device) @ ours, x @ theirs)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("c8", "f4"),
        slow("f4", "c16"),
        slow("f8", "f8"),
        slow("i1", "i1"),
        slow("i8", "f4"),
        slow("?", "?"),
    ],
)
def test_dtypes_promote(device, own, other):
    for kind in ("short", "power law"):
        theirs, x = untidy(kind, own), whole(97, other)
        assert_same(csr_array(theirs, device=device) @ x, theirs @ x)


def test_a_product_is_accurate_the_same_each_time_and_takes_in_later_steps(vulkan):
    theirs = untidy("power law")
    theirs.data = noise((theirs.nnz,), "f4")
    ours, x = csr_array(theirs, device=vulkan), noise((97,), "f4")
    found = [(ours @ x).numpy() for _ in range(3)]
    np.testing.assert_array_equal(found[1:], found[:-1])
    assert (abs(found[0] - theirs.astype("f8") @ x) <= 4e-7 * (abs(theirs) @ abs(x)) + 1e-5).all()
    ours, x = csr_array(theirs := untidy(), device=vulkan), emc.asarray(whole(97), device=vulkan)
    b = emc.eval(ours @ x) or emc.ones(1000, device=vulkan)
    with emc.profile() as profile:
        assert_same(b - 2 * (ours @ x), 1 - 2 * (theirs @ whole(97)))
    assert len(profile.launches) == 1


def test_entries_that_are_not_stored_hide_nan(vulkan):
    theirs, x = untidy("even", columns=500), whole(500)
    x[:3] = np.nan, np.inf, -np.inf
    assert_same(csr_array(theirs, device=vulkan) @ x, theirs @ x)


def test_tidying_a_tidy_matrix_keeps_its_data(vulkan):
    matrix = csr_array(np.float32([[1, 2], [0, 3]]), device=vulkan)
    data = matrix.data
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    data *= 2
    assert matrix.toarray().tolist() == [[2, 4], [0, 6]]


def test_lists_keep_their_digits_beside_float64(vulkan):
    matrix, values = csr_array(np.eye(2), device=vulkan), [0.1, 2.0**24 + 1]
    solution = emc.sparse.linalg.cg(matrix, values, rtol=1e-12)[0]
    assert (matrix @ values).tolist() == (values @ matrix).tolist() == values
    np.testing.assert_allclose(solution.numpy(), values, 1e-12)
    matrix.data = values
    assert matrix.diagonal().tolist() == values


def test_sums_are_cast_last_and_only_numbers_multiply_in_place(vulkan):
    first = second = csr_array(np.float32([[0.6, 0.6]]), device=vulkan)
    second *= [0, 1]
    assert (first.sum(1, int).tolist(), second.sum(1, int).tolist()) == ([1], [0])


def test_every_way_of_making_one(device):
    theirs, on = untidy("even"), lambda x: emc.asarray(x, device=device)
    coo, tidy = theirs.tocoo(), theirs.copy()
    tidy.sum_duplicates()
    assembled = csr_array((on(coo.data), (coo.row, on(coo.col))), theirs.shape)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(assembled, name).numpy(), getattr(tidy, name))
    ours = csr_array((on(theirs.data), theirs.indices, theirs.indptr))
    assert (ours.nnz, ours.device) == (theirs.nnz, device)
    assert_same(ours.toarray(), theirs.toarray())
    others = [csr_array(x, device=device) for x in (coo, theirs.tocsc(), theirs.toarray(), ours)]
    for found in (ours, assembled, *others, pickle.loads(pickle.dumps(ours))):
        assert_same_matrix(found, theirs)
    assert_same_matrix(
        csr_array((3, 4), dtype="i4", device=device), sp.csr_array((3, 4), dtype="i4")
    )
    wide = csr_array(([1.0, 2.0, 4.0], ([70_000, 0, 70_000], [1 << 30] * 3)), device=device)
    assert (wide.data.tolist(), wide.shape) == ([2, 5], (70_001, (1 << 30) + 1))


@pytest.mark.parametrize("dtype", ["f4", slow("c8"), slow("i2")])
def test_arithmetic_diagonals_and_sums(vulkan, dtype):
    theirs = untidy("even", dtype)
    ours, other, dense = csr_array(theirs, device=vulkan), untidy("even", dtype)[::-1], whole(97)
    for work in (lambda a: a.T, lambda a: -a * 3, lambda a: a.conj(), lambda a: a * dense):
        assert_same_matrix(work(ours), sp.csr_array(work(theirs)).astype(work(ours).dtype))
    assert_same_matrix(ours + other, theirs + other)
    assert ((ours - ours).nnz, (ours + other).nnz) == (0, (theirs + other).nnz)
    assert_same(dense - ours, dense - theirs.toarray())
    assert_close((ours / 4).toarray(), theirs.toarray() / 4)
    for k in (0, 5, -250, 97, -300):
        assert_same(ours.diagonal(k), theirs.diagonal(k))
    for axis in (None, 0, -1):
        assert_same(ours.sum(axis), theirs.sum(axis))


@pytest.mark.parametrize("dtype", ["u1", "?"])
def test_a_difference_is_taken_in_the_wider_dtype(vulkan, dtype):
    a, b = np.array([[1.5, 0], [0, 2]], "f4"), np.array([[1, 2], [0, 3]], dtype)
    ours, narrow = (csr_array(x, device=vulkan) for x in (a, b))
    for found in ((ours - narrow).toarray(), (sp.csr_array(a) - narrow).toarray()):
        assert_same(found, a - b)
    assert_same(ours - b, a - b)
    assert_same(a - narrow, a - b)


def test_abs_adds_up_duplicates_first(vulkan):
    assert_same(abs(csr_array(untidy(), device=vulkan)).toarray(), abs(untidy().toarray()))


def test_data_can_be_changed_and_indices_cannot(vulkan):
    theirs, x = untidy(), emc.asarray(whole(1000), device=vulkan)
    indices = emc.asarray(theirs.indices, device=vulkan)
    ours = csr_array((theirs.data, indices, theirs.indptr), theirs.shape)
    with emc.record() as steps:
        found = ours @ (x @ ours)
    indices[...] = ours.indices[...] = ours.indptr[...] = 1 << 30
    ours *= 4
    ours /= 2
    steps.replay()
    assert_same(found, 4 * (theirs @ (whole(1000) @ theirs)))


@pytest.mark.parametrize("shape", [(97,), (97, 3)])
def test_gradients_by_the_vector_and_by_the_entries(vulkan, shape):
    coo = untidy("even").tocoo()
    data, x = (emc.asarray(each, device=vulkan) for each in (coo.data, whole(shape)))

    def loss(data, x):
        return ((csr_array((data, (coo.row, coo.col)), coo.shape) @ x) ** 2).sum() / 2

    y = coo @ whole(shape)
    for_data, for_x = emc.grad(loss, (0, 1))(data, x)
    assert_same(for_x, coo.T @ y)
    assert_same(for_data, (y[coo.row] * whole(shape)[coo.col]).reshape(coo.nnz, -1).sum(1))
    ours = csr_array(coo, device=vulkan)
    with emc.record() as steps:
        second = emc.grad(lambda x: emc.grad(lambda x: ((ours @ x) ** 2).sum())(x).sum())(x)
    steps.replay()
    assert_same(second, 2 * (coo.T @ (coo @ np.ones(shape, "f4"))))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([([1], [3], [0, 1]), (1, 3)], r"need shape \(1, 4\), not \(1, 3\)"),
        ([([1], [-1], [0, 1])], "negative"),
        ([([1], [1 << 32], [0, 1]), (1, 3)], "need shape"),
        ([([1, 2], [0, 0], [0, 2, 1])], "must rise"),
        ([([1], [0], [1, 1])], "must rise"),
        ([([1], [0], [0, 2])], "must rise"),
        ([([1], [0], [])], "indptr is empty"),
        ([([1], [0], [0, 1]), (2, 2)], "2 items for 2 rows"),
        ([([1, 2], [0], [0, 1])], "an index for each"),
        ([([1], [0.0], [0, 1])], "vectors of integers"),
        ([([1], ([0], [0, 1]))], "an index for each"),
        ([([1], ([2], [0])), (2, 2)], "need shape"),
        ([([1], 2)], "give"),
        ([np.ones(3)], "two axes"),
        ([np.ones((2, 2)), (2, 3)], r"shape \(2, 2\), not"),
    ],
)
def test_bad_matrices(vulkan, arguments, message):
    with pytest.raises(emc.ArgumentError, match=message):
        csr_array(*arguments, device=vulkan)


def test_bad_operands_and_limits(vulkan):
    a = csr_array(np.ones((2, 3), "f4"), device=vulkan)
    for work in (
        lambda: a @ np.ones(2),
        lambda: np.ones(3) @ a,
        lambda: a @ a.T,
        lambda: a + 1,
        lambda: a == 0,
        lambda: a * a,
    ):
        with pytest.raises(emc.ArgumentError):
            work()
    with pytest.raises(emc.ArgumentError, match="toarray"):
        emc.asarray(a)
    with pytest.raises(emc.LimitError):
        csr_array((1 << 31, 1), device=vulkan)
    with narrow_device("vulkan") as device, pytest.raises(emc.LimitError, match="binding"):
        csr_array(untidy("one huge"), device=device) @ whole(97)
