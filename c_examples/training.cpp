// Trains a small network to tell two spirals apart. A whole step is one recording.
//
//   ./training [steps]

#include <iostream>
#include <random>

#include "EMCompute.hpp"

using Arrays = std::vector<emc::Array>;

static emc::Array logits(const Arrays &p, const emc::Array &points) {
  const emc::Array first = emc::call("dense", {points, p[0], p[1], "tanh"});
  const emc::Array second = emc::call("dense", {first, p[2], p[3], "tanh"});
  return emc::call("dense", {second, p[4], p[5]});
}

int main(int argc, char **argv) try {
  const int count = 512, hidden = 32, steps = argc > 1 ? std::atoi(argv[1]) : 600;
  std::vector<float> places;
  std::vector<int> arms;
  for (int n = 0; n < count; n++) {
    const float radius = 0.3f + 2.7f * float(n) / count, angle = 3 * radius + 3.14159f * float(n % 2);
    places.insert(places.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    arms.push_back(n % 2);
  }
  const emc::Device device;
  const emc::Array points(device, places, {count, 2}), classes(device, arms);

  std::mt19937 bits(1);
  Arrays parameters, speeds;
  for (const auto &[inputs, outputs] : {std::pair{2, hidden}, {hidden, hidden}, {hidden, 2}}) {
    std::normal_distribution<float> normal(0, 1 / std::sqrt(float(inputs)));
    std::vector<float> weights(std::size_t(inputs * outputs));
    for (float &weight : weights) weight = normal(bits);
    parameters.push_back(emc::Array(device, weights, {inputs, outputs}));
    parameters.push_back(emc::Array::zeros(device, outputs));
  }
  for (const emc::Array &each : parameters) speeds.push_back(emc::call("zeros_like", {each}));

  emc::Array loss;
  const emc::Recording step = emc::record([&] {
    auto [value, gradients] = emc::grad(
        [&](const Arrays &p) { return emc::call("cross_entropy", {logits(p, points), classes}); },
        parameters);
    for (std::size_t n = 0; n < parameters.size(); n++)
      emc::evaluate("v *= 0.95; v -= 0.1 * g; p += v",
                    {{"p", parameters[n]}, {"v", speeds[n]}, {"g", gradients[n]}}, 0);
    loss = std::move(value);
  });
  for (int done = 0; done < steps; done += 100) {
    step.replay(100);
    std::cout << "step " << done + 100 << ": loss " << loss.item<float>() << "\n";
  }
  const emc::Array right = emc::sum(emc::argmax(logits(parameters, points), 1) == classes);
  std::cout << right.item<std::int64_t>() << " of " << count << " points are right\n";
} catch (const emc::Error &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
