// Gradients. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_GRADIENTS_HPP
#define EMCOMPUTE_GRADIENTS_HPP

#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "operations.hpp"

namespace emc {

struct Gradients {
  Array value;
  /// One for each of the arrays, in its shape.
  std::vector<Array> gradients;
};

/// Runs `function` on a std::vector<Array> with copies of `arrays`, and differentiates the Array of
/// one real number that it returns. `arrays` is a container, or Arrays in braces.
template <class Function, class List = std::initializer_list<std::reference_wrapper<const Array>>>
Gradients grad(Function &&function, const List &arrays) {
  std::vector<emc_array> given;
  for (const Array &array : arrays) given.push_back(array.handle());
  std::vector<emc_array> handles(given.size());
  const auto owned = [&] { return std::vector<Array>(handles.begin(), handles.end()); };
  const detail::Owner<emc_gradient, emc_gradient_free> tape(
      detail::get<emc_gradient>(emc_gradient_begin, given.data(), given.size(), handles.data()));
  std::vector<Array> copies = owned();
  Array value = function(copies);
  check(emc_gradient_end(tape.handle(), value.handle(), handles.data(), handles.size()));
  return {std::move(value), owned()};
}

/// A copy that carries no gradient.
template <class = void>
Array stop_gradient(const Array &x) { return call("stop_gradient", {x}); }

}  // namespace emc

#endif
