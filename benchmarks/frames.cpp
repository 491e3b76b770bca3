// A video filter: each frame is uploaded, goes through three kernels and is downloaded, while the
// one before it is still under way. Prints the median, the 99.9th percentile and the longest frame.

#include <algorithm>
#include <chrono>
#include <iostream>

#include "EMCompute.hpp"

static const char *const source = R"(
    @group(0) @binding(0) var<storage, read> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @group(0) @binding(2) var<uniform> frame: u32;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
        let i = id.x;
        let last = arrayLength(&y) - 1;
        if i <= last { y[i] = {{PIXEL}}; }
    })";

int main(int, char **arguments) try {
  using Clock = std::chrono::steady_clock;
  const std::size_t pixels = 1920 * 1080;
  const auto frames = static_cast<std::uint32_t>(std::stoul(arguments[1]));
  emc::Device device;
  const auto kernel = [&](const char *pixel) {
    emc::KernelOptions options;
    options.templates = {{"PIXEL", pixel}};
    return emc::Kernel(device, source, options);
  };
  const emc::Kernel grain = kernel("x[i] ^ ((i + frame) & 0x03030303)");
  const emc::Kernel blur = kernel("((x[i] >> 1) & 0x7f7f7f7f) + ((x[min(i + 1 + frame % 3, last)] >> 1) & 0x7f7f7f7f)");
  const emc::Kernel fade = kernel("(x[i] & 0xffffff) | (frame << 24)");

  struct Buffers {
    std::vector<std::uint32_t> input, output;
    emc::Array a, b;
    emc::Event ready;
  } both[2];
  for (Buffers &each : both) {
    each.input = each.output = std::vector<std::uint32_t>(pixels, 0x40404040);
    each.a = emc::Array::zeros<std::uint32_t>(device, pixels);
    each.b = each.a.clone();
  }

  const std::uint32_t warm_up = 20;
  std::vector<double> seconds;
  for (std::uint32_t frame = 0; frame < warm_up + frames; frame++) {
    const auto start = Clock::now();
    Buffers &now = both[frame % 2], &before = both[1 - frame % 2];
    now.input.back() = frame << 4;
    now.a.write(now.input);
    grain.run(pixels, {now.a, now.b, frame});
    blur.run(pixels, {now.b, now.a, frame});
    fade.run(pixels, {now.a, now.b, frame});
    now.ready = now.b.read_async(now.output);
    if (frame) {
      before.ready.wait();
      const std::uint32_t shown = frame - 1, noise = (pixels - 1 + shown) & 0x03030303;
      if (before.output.back() != ((((shown << 4) ^ noise) & 0xfefefe) | (shown << 24))) return 1;
    }
    if (frame >= warm_up) seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  std::cout << seconds[frames / 2] << ' ' << seconds[frames * 999 / 1000] << ' ' << seconds.back() << '\n';
} catch (const emc::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
