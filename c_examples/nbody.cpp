// A disc of stars under their own gravity, stepped on the GPU by replaying one recording.
//
//   ./nbody [bodies] [steps] [file for the first and the last state, as float32]

#include <fstream>
#include <iostream>
#include <random>

#include "EMCompute.hpp"

static const char *source = R"(
struct Body { position: vec3f, mass: f32, velocity: vec3f }

@group(0) @binding(0) var<storage, read_write> bodies: array<Body>;
@group(0) @binding(1) var<uniform> dt: f32;

const TILE = 128u;
const SOFTENING = 0.01;
var<workgroup> tile: array<vec4f, TILE>;

// Each workgroup reads every body once, a tile at a time, through workgroup memory.
@compute @workgroup_size(TILE)
fn kick(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let count = arrayLength(&bodies);
    let own = bodies[min(id.x, count - 1u)].position;
    var pull = vec3f();
    for (var first = 0u; first < count; first += TILE) {
        let other = min(first + lane, count - 1u);
        let mass = select(0.0, bodies[other].mass, first + lane < count);
        tile[lane] = vec4f(bodies[other].position, mass);
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            let offset = tile[k].xyz - own;
            let nearness = inverseSqrt(dot(offset, offset) + SOFTENING);
            pull += offset * tile[k].w * nearness * nearness * nearness;
        }
        workgroupBarrier();
    }
    if id.x < count { bodies[id.x].velocity += dt * pull; }
}

@compute @workgroup_size(TILE)
fn drift(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&bodies) { bodies[id.x].position += dt * bodies[id.x].velocity; }
}
)";

struct Body {
  float position[3], mass, velocity[3], padding;
};

static std::vector<Body> make_disc(int count) {
  std::mt19937 generator(1);
  std::uniform_real_distribution<float> uniform(0, 1);
  std::vector<Body> bodies;
  for (int i = 0; i < count; i++) {
    const float radius = std::sqrt(uniform(generator)), angle = 6.2831853f * uniform(generator);
    const float x = radius * std::cos(angle), y = radius * std::sin(angle);
    bodies.push_back({{x, y, 0.05f * uniform(generator)}, 1.0f / float(count), {-y, x, 0}, 0});
  }
  return bodies;
}

static double angular_momentum(const std::vector<Body> &bodies) {
  double total = 0;
  for (const Body &b : bodies)
    total += b.mass * (b.position[0] * b.velocity[1] - b.position[1] * b.velocity[0]);
  return total;
}

int main(int argc, char **argv) try {
  const int count = argc > 1 ? std::stoi(argv[1]) : 2048, steps = argc > 2 ? std::stoi(argv[2]) : 100;
  const float dt = 0.005f;
  const std::vector<Body> first = make_disc(count);

  emc::Device device;
  emc::KernelOptions options;
  options.entry_point = "kick";
  emc::Kernel kick(device, source, options);
  options.entry_point = "drift";
  emc::Kernel drift(device, source, options);
  emc::Array bodies(device, first);

  const emc::Recording leapfrog = emc::record([&] {
    drift.run(count, {{"bodies", bodies}, {"dt", dt / 2}});
    kick.run(count, {{"bodies", bodies}, {"dt", dt}});
    drift.run(count, {{"bodies", bodies}, {"dt", dt / 2}});
  });
  std::cout << emc::profile([&] { leapfrog.replay(std::uint64_t(steps)); }).table() << "\n";

  const std::vector<Body> last = bodies.to_vector<Body>();
  std::cout << "angular momentum: " << angular_momentum(first) << " before, "
            << angular_momentum(last) << " after\n";
  if (argc > 3) {
    std::ofstream file(argv[3], std::ios::binary);
    file.exceptions(std::ios::failbit | std::ios::badbit);
    for (const auto *state : {&first, &last})
      file.write(reinterpret_cast<const char *>(state->data()), count * std::streamsize(sizeof(Body)));
  }
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
