// What one thread's calls take while another compiles. Prints the median and the 90th percentile of
// a call that needs no device, and of an upload, a launch and a read; first alone, then beside it.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "EMCompute.hpp"
#include "measure.h"

static void print_spread(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  printf("%g %g ", times[times.size() / 2], times[times.size() * 9 / 10]);
}

int main(int count, char **words) {
  if (count < 2) return 2;
  const emc::Device device;
  const emc::Array x = emc::Array::zeros(device, 256);
  const emc::Recording step = emc::record([&] { x += 1; });
  std::vector<float> values(256);
  for (const bool compiles : {false, true}) {
    std::atomic<bool> is_done{false};
    std::thread other([&] {
      emc::KernelOptions options;
      options.entry_point = "step0";
      while (compiles && !is_done) emc::Kernel::load(device, std::string(words[1]) + "/whole.wgsl", options);
    });
    std::vector<double> light, whole;
    for (int i = 0; i < 500; i++) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      const double start = now();
      x.layout();
      const double middle = now();
      x.write(values), step.replay(), x.read(values);
      light.push_back(middle - start), whole.push_back(now() - middle);
    }
    is_done = true;
    other.join();
    print_spread(light), print_spread(whole);
  }
}
