// Blelloch's exclusive scan of each block of 512.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;

var<workgroup> tree: array<u32, 512>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    let first = group.x * 512u;
    tree[t] = x[first + t];
    tree[t + 256u] = x[first + t + 256u];
    var gap = 1u;
    for (var busy = 256u; busy > 0u; busy >>= 1u) {
        workgroupBarrier();
        if t < busy { tree[gap * (2u * t + 2u) - 1u] += tree[gap * (2u * t + 1u) - 1u]; }
        gap *= 2u;
    }
    if t == 0u { tree[511] = 0u; }
    for (var busy = 1u; busy < 512u; busy *= 2u) {
        gap >>= 1u;
        workgroupBarrier();
        if t < busy {
            let left = gap * (2u * t + 1u) - 1u;
            let right = left + gap;
            let kept = tree[left];
            tree[left] = tree[right];
            tree[right] += kept;
        }
    }
    workgroupBarrier();
    out[first + t] = tree[t];
    out[first + t + 256u] = tree[t + 256u];
}
