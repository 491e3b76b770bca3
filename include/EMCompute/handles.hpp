// Errors, and the ownership of C handles. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_HANDLES_HPP
#define EMCOMPUTE_HANDLES_HPP

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../EMCompute.h"

namespace emc {

class Error : public std::runtime_error {
 public:
  Error(emc_status status, const std::string &message) : runtime_error(message), status_(status) {}
  emc_status status() const noexcept { return status_; }

 private:
  emc_status status_;
};

/// Throws the thread's last error unless `status` is success.
inline void check(emc_status status) {
  if (status != EMC_SUCCESS) throw Error(status, emc_last_error());
}

namespace detail {

template <class Handle, emc_status (*Free)(Handle)>
class Owner {
 public:
  /// An empty handle, to be assigned to.
  Owner() noexcept = default;
  /// Takes over a handle of the C interface.
  explicit Owner(Handle handle) noexcept : handle_(handle) {}
  Owner(Owner &&other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Owner &operator=(Owner &&other) & noexcept {
    Owner taken(std::move(other));
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Owner() {
    [[maybe_unused]] const emc_status ignored = handle_ ? Free(handle_) : EMC_SUCCESS;
  }
  Handle handle() const noexcept { return handle_; }

 private:
  Handle handle_ = nullptr;
};

/// Calls a function of the C interface whose last parameter takes the result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Function, class Handle>
std::vector<std::string> names(Function function, Handle handle) {
  const char *const *first = nullptr;
  const auto count = get<std::size_t>(function, handle, &first);
  return std::vector<std::string>(first, first + count);
}

}  // namespace detail

}  // namespace emc

#endif
