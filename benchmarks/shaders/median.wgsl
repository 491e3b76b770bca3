// The median of each 5 x 5 window, by a bubble sort.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    let size = i32(n);
    var v: array<f32, 25>;
    var count = 0;
    for (var dy = -2; dy <= 2; dy++) {
        for (var dx = -2; dx <= 2; dx++) {
            let row = clamp(i32(id.y) + dy, 0, size - 1);
            let col = clamp(i32(id.x) + dx, 0, size - 1);
            v[count] = x[row * size + col];
            count++;
        }
    }
    for (var a = 0; a < 24; a++) {
        for (var b = 0; b < 24 - a; b++) {
            if v[b] > v[b + 1] {
                let larger = v[b];
                v[b] = v[b + 1];
                v[b + 1] = larger;
            }
        }
    }
    out[id.y * n + id.x] = v[12];
}
