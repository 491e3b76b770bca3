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

namespace emc {

/// A std::string that a std::string_view converts to as well.
struct Text : std::string {
  Text() = default;
  Text(const char *text) : std::string(text ? text : "") {}
  template <class T, class = std::enable_if_t<std::is_class_v<T> && std::is_constructible_v<std::string, const T &>>>
  Text(const T &text) : std::string(text) {}
};

/// A piece of WGSL: text, or a number as its literal.
struct Code : Text {
  using Text::Text;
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

/// Pieces of WGSL by name. It converts to and from a map of strings.
struct Codes : std::map<std::string, Code> {
  Codes() = default;
  Codes(std::initializer_list<value_type> items) : map(items) {}
  template <class Map, class = typename Map::mapped_type>
  Codes(const Map &items) : map(items.begin(), items.end()) {}
  operator std::map<std::string, std::string>() const { return {begin(), end()}; }
};

}  // namespace emc

#endif
