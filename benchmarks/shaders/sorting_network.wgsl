// Each thread sorts a column of 32 with a bitonic network.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var v: array<f32, 32>;
    for (var i = 0u; i < 32u; i++) { v[i] = x[i * n + id.x]; }
    for (var size = 2u; size <= 32u; size *= 2u) {
        for (var gap = size / 2u; gap > 0u; gap /= 2u) {
            for (var i = 0u; i < 32u; i++) {
                let other = i ^ gap;
                if other < i { continue; }
                let low = min(v[i], v[other]);
                let high = max(v[i], v[other]);
                let rises = (i & size) == 0u;
                v[i] = select(high, low, rises);
                v[other] = select(low, high, rises);
            }
        }
    }
    for (var i = 0u; i < 32u; i++) { out[i * n + id.x] = v[i]; }
}
