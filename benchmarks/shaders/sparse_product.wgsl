// A matrix of n compressed sparse rows times a vector.
@group(0) @binding(0) var<storage, read> starts: array<u32>;
@group(0) @binding(1) var<storage, read> columns: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
@group(0) @binding(5) var<uniform> n: u32;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var sum = 0.0;
    for (var k = starts[id.x]; k < starts[id.x + 1u]; k++) { sum += values[k] * x[columns[k]]; }
    out[id.x] = sum;
}
