// Sparse matrices and iterative solvers. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_SPARSE_HPP
#define EMCOMPUTE_SPARSE_HPP

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "operations.hpp"

namespace emc {

/// A matrix in compressed sparse rows. Operations and expressions take it as an argument.
class Sparse : public detail::Owner<emc_sparse, emc_sparse_free> {
 public:
  using Owner::Owner;
  Sparse() = default;
  Sparse(const Array &data, const Array &indices, const Array &indptr, std::int64_t rows, std::int64_t columns)
      : Owner(detail::get<emc_sparse>(emc_sparse_create, data.handle(), indices.handle(), indptr.handle(), rows, columns)) {}
  explicit Sparse(const Array &dense) : Owner(detail::get<emc_sparse>(emc_sparse_from_array, dense.handle())) {}
  /// The values for one place are added up.
  static Sparse assemble(const Array &data, const Array &down, const Array &across, std::int64_t rows, std::int64_t columns) {
    return Sparse(detail::get<emc_sparse>(emc_sparse_assemble, data.handle(), down.handle(), across.handle(), rows, columns));
  }
  /// `emc::Sparse::evaluate("2 * A - B.T", {{"A", a}, {"B", b}})`.
  static Sparse evaluate(const Text &expression, const ArgumentList &arguments) {
    return Sparse(detail::get<emc_sparse>(emc_sparse_evaluate, expression.c_str(), arguments.data(), arguments.size()));
  }

  std::array<std::int64_t, 2> shape() const {
    std::array<std::int64_t, 2> sides{};
    check(emc_sparse_shape(handle(), sides.data()));
    return sides;
  }
  Array matmul(const Array &x) const { return call("sparse.matmul", {*this, x}); }
  Array diagonal(std::int64_t k = 0) const { return call("sparse.diagonal", {*this, k}); }
  Array toarray() const { return call("sparse.toarray", {*this}); }
};

struct Solution {
  Array x;
  /// 0 if the true residual meets the tolerance.
  std::int64_t info;
};

namespace detail {

inline Solution solved(const char *name, const ArgumentList &arguments) {
  std::vector<Array> both = call(name, arguments, 2);
  return {std::move(both[0]), both[1].item<std::int64_t>()};
}

}  // namespace detail

/// With SciPy's arguments: `emc::cg({a, b, {"rtol", 1e-8}, {"M", m}})`.
inline Solution cg(const ArgumentList &arguments) { return detail::solved("sparse.cg", arguments); }
inline Solution bicgstab(const ArgumentList &arguments) { return detail::solved("sparse.bicgstab", arguments); }
inline Solution gmres(const ArgumentList &arguments) { return detail::solved("sparse.gmres", arguments); }

}  // namespace emc

#endif
