// Solves Poisson's equation on a mesh of triangles: finite_elements [CELLS]
//
// The source is chosen so that the solution is sin(pi x) sin(pi y). The host gives each triangle's
// entries, and the GPU assembles and solves.

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "EMCompute.hpp"

int main(int count, char **words) try {
  const int cells = count > 1 ? std::stoi(words[1]) : 200, side = cells + 1, nodes = side * side;
  const double pi = std::acos(-1.0);
  const auto x = [&](int node) { return double(node % side) / cells; };
  const auto y = [&](int node) { return double(node / side) / cells; };
  const auto is_inner = [&](int node) { return node % side % cells && node / side % cells; };

  std::vector<double> exact(nodes), load(nodes), entries;
  std::vector<int> rows, columns;
  for (int node = 0; node < nodes; node++) exact[node] = std::sin(pi * x(node)) * std::sin(pi * y(node));
  const auto add_triangle = [&](const std::array<int, 3> &corners) {
    // The gradient of a corner's function is the opposite side, turned and over twice the area.
    double dx[3], dy[3];
    for (int n = 0; n < 3; n++) {
      dx[n] = x(corners[(n + 2) % 3]) - x(corners[(n + 1) % 3]);
      dy[n] = y(corners[(n + 2) % 3]) - y(corners[(n + 1) % 3]);
    }
    const double area = std::fabs(dx[0] * dy[1] - dx[1] * dy[0]) / 2;
    for (int i = 0; i < 3; i++) {
      if (is_inner(corners[i])) load[corners[i]] += 2 * pi * pi * exact[corners[i]] * area / 3;
      for (int j = 0; j < 3; j++) {
        // A node on the boundary is coupled to no other, so it stays 0.
        const bool is_kept = i == j || (is_inner(corners[i]) && is_inner(corners[j]));
        entries.push_back(is_kept * (dx[i] * dx[j] + dy[i] * dy[j]) / (4 * area));
        rows.push_back(corners[i]), columns.push_back(corners[j]);
      }
    }
  };
  for (int first = 0; first < nodes - side; first++) {
    if (first % side == cells) continue;
    add_triangle({first, first + 1, first + side + 1});
    add_triangle({first, first + side + 1, first + side});
  }

  emc::Device device;
  const auto matrix = emc::Sparse::assemble({device, entries}, {device, rows}, {device, columns}, nodes, nodes);
  const emc::Array b(device, load), all = emc::call("arange", {nodes, {"like", b}});
  const auto jacobi = emc::Sparse::assemble(1 / matrix.diagonal(), all, all, nodes, nodes);
  const auto [found, info] = emc::cg({matrix, b, {"rtol", 1e-9}, {"M", jacobi}});
  if (info) throw std::runtime_error("cg ended with info " + std::to_string(info));
  const double error = emc::evaluate("max(abs(u - exact))", {{"u", found}, {"exact", exact}}).item<double>();
  std::printf("%d unknowns, %zu entries\nlargest error %.6f\n", nodes, emc::call("sparse.data", {matrix}).size(), error);
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
