// Counts the steps of the Collatz sequence for many starts, and finds the longest.

#include <iostream>

#include "EMCompute.hpp"

int main() try {
  emc::Device device;
  const emc::Kernel collatz(device, R"(
      @group(0) @binding(0) var<storage, read_write> steps: array<i32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
          if id.x >= arrayLength(&steps) { return; }
          for (var n = id.x; n > 1; n = select(n / 2, 3 * n + 1, n % 2 == 1)) { steps[id.x]++; }
      })");
  const emc::Array steps = emc::Array::zeros<int>(device, 100000);
  collatz.run(steps.size(), {steps});
  const auto start = emc::argmax(steps).item<std::int64_t>();
  std::cout << start << " takes " << steps[start].item<int>() << " steps, on " << device.info().name << '\n';
} catch (const emc::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
