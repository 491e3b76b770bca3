// The mean distance from each point to the eight nearest of the first `count` points.
@group(0) @binding(0) var<storage, read> points: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<uniform> count: u32;

fn insert(best: ptr<function, array<f32, 8>>, d: f32) {
    best[7] = d;
    for (var j = 7; j > 0; j--) {
        if best[j - 1] <= best[j] { break; }
        let larger = best[j - 1];
        best[j - 1] = best[j];
        best[j] = larger;
    }
}

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    let own = points[id.x].xyz;
    var best: array<f32, 8>;
    for (var j = 0; j < 8; j++) { best[j] = 1e30; }
    for (var k = 0u; k < count; k++) {
        let gap = points[k].xyz - own;
        let d = dot(gap, gap);
        if d < best[7] { insert(&best, d); }
    }
    var sum = 0.0;
    for (var j = 0; j < 8; j++) { sum += sqrt(best[j]); }
    out[id.x] = sum / 8.0;
}
