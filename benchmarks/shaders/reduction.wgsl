// The sum of each 256 values, by a tree.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> sums: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32,
        @builtin(workgroup_id) group: vec3u) {
    var value = 0.0;
    if id.x < n { value = x[id.x]; }
    sums[t] = value;
    workgroupBarrier();
    for (var half = 128u; half > 0u; half >>= 1u) {
        if t < half { sums[t] += sums[t + half]; }
        workgroupBarrier();
    }
    if t == 0u { out[group.x] = sums[0]; }
}
