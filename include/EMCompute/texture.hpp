// Textures and samplers. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_TEXTURE_HPP
#define EMCOMPUTE_TEXTURE_HPP

#include <cstdint>
#include <string>
#include <vector>

#include "array.hpp"

namespace emc {

struct TextureOptions {
  /// "2d-array", "cube" or "cube-array". By default "1d", "2d" or "3d", by the shape.
  std::string dimension = {};
  std::uint32_t mip_levels = 1;
};

/// An image on a device, for a kernel's texture bindings. It starts as zeros.
class Texture : public detail::Owner<emc_texture, emc_texture_free> {
 public:
  using Owner::Owner;
  Texture() = default;
  /// `shape` is {height, width}, without the channels; `format` is like "rgba8unorm".
  Texture(const Device &device, const Integers &shape, const Text &format,
          const TextureOptions &options = {})
      : Owner(create(device, shape.list, format, options)) {}
  /// A copy of an array whose last axis is the channels. Its dtype gives the default format.
  static Texture from_array(const Array &array, const char *format = nullptr,
                            const char *dimension = nullptr) {
    return Texture(detail::get<emc_texture>(emc_texture_from_array, array.handle(), format, dimension));
  }

  static Texture from_array(const Array &array, const Text &format) { return from_array(array, format.c_str()); }

  emc_texture_info info() const { return detail::get<emc_texture_info>(emc_texture_describe, handle()); }
  Shape shape() const {
    const emc_texture_info found = info();
    return Shape(found.shape, found.shape + found.rank);
  }
  /// One mip level, as a texture that shares this one's memory.
  Texture level(std::uint32_t number) const {
    return Texture(detail::get<emc_texture>(emc_texture_level, handle(), number));
  }

  /// These take the format's numbers, or structs: a pointer and their count, or a container.
  template <class T>
  void write(const T *values, std::size_t count) const {
    check(emc_texture_write(handle(), values, bytes_of<T>(count)));
  }
  template <class Values>
  void write(const Values &values) const {
    elements_of(values).with_contiguous([this](auto *data, std::size_t count) { this->write(data, count); });
  }
  void write(const Array &array) const { check(emc_texture_write_array(handle(), array.handle())); }
  template <class T>
  void read(T *values, std::size_t count) const {
    check(emc_texture_read(handle(), values, bytes_of<T>(count)));
  }
  template <class Values>
  void read(Values &&values) const {
    elements_of(values).fill([this](auto *data, std::size_t count) { this->read(data, count); });
  }
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(info().bytes / sizeof(T)));
    read(values);
    return values;
  }
  Array to_array() const { return Array(detail::get<emc_array>(emc_texture_to_array, handle())); }

 private:
  static emc_texture create(const Device &device, const Shape &shape, const std::string &format,
                            const TextureOptions &given) {
    const char *dimension = given.dimension.empty() ? nullptr : given.dimension.c_str();
    const emc_texture_options options{sizeof options, dimension, given.mip_levels};
    return detail::get<emc_texture>(emc_texture_create, device.handle(), format.c_str(), shape.data(),
                                    shape.size(), &options);
  }
  template <class Values>
  detail::Elements<detail::element_of<Values>> elements_of(Values &values) const {
    return detail::elements_of(values).paired_with([this] {
      Shape lengths = shape();
      if (dtype_of<detail::item_of<Values>>() != EMC_RAW) lengths.push_back(info().channels);
      return lengths;
    });
  }
  template <class Item>
  std::size_t bytes_of(std::size_t count) const {
    const emc_dtype own = info().dtype;
    if (dtype_of<Item>() != own && dtype_of<Item>() != EMC_RAW)
      throw Error(EMC_ERROR_ARGUMENT, "the texture holds " + detail::name_of(own) +
                                          ", but the C++ type is " + detail::name_of(dtype_of<Item>()));
    return detail::bytes_of<Item>(count);
  }
};

/// `filter` is "linear" or "nearest", and `address` is "clamp", "repeat" or "mirror".
class Sampler : public detail::Owner<emc_sampler, emc_sampler_free> {
 public:
  using Owner::Owner;
  explicit Sampler(const Text &filter = "linear", const Text &address = "clamp")
      : Owner(detail::get<emc_sampler>(emc_sampler_create, filter.c_str(), address.c_str())) {}
};

}  // namespace emc

#endif
