#include <cmath>

#include "EMCompute.hpp"

#include "../capi/check.h"

using Floats = std::vector<float>;
using Ints = std::vector<int>;

CASE(matrices) {
  emc::Device device;
  const auto ints = [&](Ints values) { return emc::Array(device, values); };
  const emc::Array data(device, Floats{2, 1, 4}), x(device, Floats{1, 10});
  const emc::Sparse a(data, ints({0, 1, 1}), ints({0, 2, 3}), 2, 2);
  CHECK((a.shape() == std::array<std::int64_t, 2>{2, 2}));
  CHECK((a.matmul(x).to_vector<float>() == Floats{12, 40}));
  CHECK((emc::evaluate("x @ A + A @ x", {{"A", a}, {"x", x}}).to_vector<float>() == Floats{14, 81}));
  CHECK((emc::call("sparse.sum", {a, {"axis", 0}}).to_vector<float>() == Floats{2, 5}));
  const emc::Sparse b = emc::Sparse::evaluate("2 * A - B.T", {{"A", a}, {"B", emc::Sparse(a.toarray())}});
  CHECK((b.toarray().to_vector<float>() == Floats{2, 2, -1, 4}));
  CHECK((emc::call("sparse.indptr", {b}).to_vector<int>() == Ints{0, 2, 4}));
  for (const auto solve : {emc::bicgstab, emc::gmres}) {
    const emc::Solution found = solve({a, a.matmul(x), {"rtol", 1e-6}});
    CHECK(found.info == 0 && std::fabs(found.x[1].item<float>() - 10) < 1e-4);
  }
  CHECK(emc::gmres({b, x, {"maxiter", 1}, {"restart", 1}}).info == 1);
  CHECK(throws(EMC_ERROR_ARGUMENT, "need shape", [&] { emc::Sparse(data, ints({0, 1, 2}), ints({0, 2, 3}), 2, 2); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "no sparse", [&] { emc::Sparse::evaluate("A @ x", {{"A", a}, {"x", x}}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "no array", [&] { emc::evaluate("A.T", {{"A", a}}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "sparse matrix", [&] { emc::call("sparse.diagonal", {x}); }));
  FAILS(emc_sparse_shape(a.handle(), nullptr), EMC_ERROR_ARGUMENT, "NULL");
}
