// Text, from any kind of string. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_TEXT_HPP
#define EMCOMPUTE_TEXT_HPP

#include <initializer_list>
#include <limits>
#include <locale>
#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace emc {

/// A std::string that a std::string_view converts to as well.
struct Text : std::string {
  using std::string::string;
  Text() = default;
  Text(const char *text) : std::string(text ? text : "") {}
  template <class T, std::enable_if_t<std::is_class_v<T> && std::is_convertible_v<const T &, std::string>, int> = 0>
  Text(const T &text) : std::string(text) {}
  template <class T, std::enable_if_t<std::is_class_v<T> && !std::is_convertible_v<const T &, std::string> &&
                                          std::is_convertible_v<const T &, const char *>, int> = 0>
  Text(const T &text) : Text(static_cast<const char *>(text)) {}
  Text(std::string_view text) : std::string(text) {}
};

/// A piece of WGSL: text, or a number as its literal.
struct Code : std::string {
  template <class T, std::enable_if_t<!std::is_arithmetic_v<T> && std::is_convertible_v<const T &, Text>, int> = 0>
  Code(const T &text) : std::string(Text(text)) {}
  template <class N, std::enable_if_t<std::is_arithmetic_v<N>, int> = 0>
  Code(N number) {
    std::ostringstream stream;
    stream.imbue(std::locale::classic());
    stream.precision(std::numeric_limits<N>::max_digits10);
    if constexpr (std::is_same_v<N, bool> || std::is_same_v<N, char>) stream << std::boolalpha << number;
    else stream << +number;
    assign(stream.str());
    if (std::is_floating_point_v<N> && find_first_of(".en") == npos) append(".0");
    if (!std::is_same_v<N, char> && front() == '-') insert(0, "(").append(")");
  }
};

/// A map of strings that takes numbers as values too.
struct Codes : std::map<std::string, std::string> {
  Codes() = default;
  Codes(map items) : map(std::move(items)) {}
  Codes(std::initializer_list<std::pair<Text, Code>> items) : map(items.begin(), items.end()) {}
  /// A std::string would take 50 for the character "2". Code adds no data to it.
  Code &operator[](const Text &name) { return static_cast<Code &>(map::operator[](name)); }
};

}  // namespace emc

#endif
