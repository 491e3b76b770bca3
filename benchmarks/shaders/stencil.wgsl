// One step of the heat equation on an n x n grid.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(32, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0u || id.y == 0u || id.x >= n - 1u || id.y >= n - 1u { return; }
    let i = id.y * n + id.x;
    out[i] = x[i] + 0.2 * (x[i - 1u] + x[i + 1u] + x[i - n] + x[i + n] - 4.0 * x[i]);
}
