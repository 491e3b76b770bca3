// Filters a binary PPM picture through a texture and a sampler.
//
//   image_filter examples/image_filter.wgsl photo.ppm filtered.ppm

#include <EMCompute.hpp>

#include <fstream>
#include <iostream>
#include <sstream>

struct Pixel {
  char rgb[3];
  char alpha;
};

struct Picture {
  int width = 0, height = 0;
  std::vector<Pixel> pixels;
};

static Picture read_ppm(const char *path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  Picture picture;
  int most = 0;
  file >> magic >> picture.width >> picture.height >> most;
  file.get();
  Pixel pixel{};
  while (file.read(pixel.rgb, 3)) picture.pixels.push_back(pixel);
  if (magic != "P6" || most != 255) throw std::runtime_error(std::string(path) + " is no 8-bit PPM");
  return picture;
}

static void write_ppm(const char *path, const Picture &picture) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << picture.width << ' ' << picture.height << "\n255\n";
  for (const Pixel &pixel : picture.pixels) file.write(pixel.rgb, 3);
  if (!file.flush()) throw std::runtime_error(std::string("cannot write ") + path);
}

int main(int count, char **arguments) try {
  if (count != 4) throw std::runtime_error("usage: image_filter KERNEL.wgsl IN.ppm OUT.ppm");
  std::ostringstream source;
  source << std::ifstream(arguments[1]).rdbuf();
  Picture photo = read_ppm(arguments[2]);

  const emc::Device device;
  const emc::Kernel kernel(device, source.str());
  const emc::Texture picture(device, {photo.height, photo.width}, "rgba8unorm");
  const emc::Texture result(device, picture.shape(), "rgba8unorm");
  picture.write(photo.pixels);
  kernel.run({photo.width, photo.height},
             {picture, emc::Sampler("linear", "mirror"), result, {"turn", 1.5f}});
  result.read(photo.pixels);
  write_ppm(arguments[3], photo);
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
