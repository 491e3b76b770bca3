// A 9 x 9 filter on an n x n picture whose edges repeat.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    let size = i32(n);
    var sum = 0.0;
    for (var dy = -4; dy <= 4; dy++) {
        for (var dx = -4; dx <= 4; dx++) {
            let row = clamp(i32(id.y) + dy, 0, size - 1);
            let col = clamp(i32(id.x) + dx, 0, size - 1);
            sum += weights[(dy + 4) * 9 + dx + 4] * x[row * size + col];
        }
    }
    out[id.y * n + id.x] = sum;
}
