// The median seconds of conjugate gradients on a cube's Poisson problem: solving SIDE

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "EMCompute.hpp"

int main(int, char **words) {
  const int side = std::stoi(words[1]), order = side * side * side;
  std::vector<double> values;
  std::vector<int> rows, columns;
  const auto add = [&](int row, int column, double value) {
    rows.push_back(row), columns.push_back(column), values.push_back(value);
  };
  for (int node = 0; node < order; node++) {
    add(node, node, 6);
    for (const int step : {1, side, side * side})
      if (node / step % side) add(node, node - step, -1), add(node - step, node, -1);
  }
  emc::Device device;
  const auto a = emc::Sparse::assemble({device, values}, {device, rows}, {device, columns}, order, order);
  const emc::Array b(device, std::vector<double>(order, 1));
  std::vector<double> times;
  for (int turn = 0; turn < 7; turn++) {
    const auto start = std::chrono::steady_clock::now();
    if (emc::cg({a, b}).info) return 1;
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::cout << times[times.size() / 2] << '\n';
}
