// Counts the bytes of n words, first in workgroup memory.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> bins: array<atomic<u32>, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32,
        @builtin(num_workgroups) groups: vec3u) {
    atomicStore(&bins[t], 0u);
    workgroupBarrier();
    for (var i = id.x; i < n; i += groups.x * 256u) {
        let word = x[i];
        for (var shift = 0u; shift < 32u; shift += 8u) { atomicAdd(&bins[(word >> shift) & 255u], 1u); }
    }
    workgroupBarrier();
    atomicAdd(&out[t], atomicLoad(&bins[t]));
}
