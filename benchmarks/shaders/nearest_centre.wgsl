// The step of k-means that gives each of n points of 16 values the nearest of 64 centres.
@group(0) @binding(0) var<storage, read> points: array<f32>;
@group(0) @binding(1) var<storage, read> centres: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;
@group(0) @binding(3) var<uniform> n: u32;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var point: array<f32, 16>;
    for (var d = 0u; d < 16u; d++) { point[d] = points[id.x * 16u + d]; }
    var best = 0u;
    var least = 1e30;
    for (var c = 0u; c < 64u; c++) {
        var sum = 0.0;
        for (var d = 0u; d < 16u; d++) {
            let gap = point[d] - centres[c * 16u + d];
            sum += gap * gap;
        }
        if sum < least {
            least = sum;
            best = c;
        }
    }
    out[id.x] = best;
}
