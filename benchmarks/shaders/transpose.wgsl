// n is a multiple of 32.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> tile: array<array<f32, 33>, 32>;

@compute @workgroup_size(32, 8)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) t: vec3u) {
    for (var j = 0u; j < 32u; j += 8u) {
        tile[t.y + j][t.x] = x[(group.y * 32u + t.y + j) * n + group.x * 32u + t.x];
    }
    workgroupBarrier();
    for (var j = 0u; j < 32u; j += 8u) {
        out[(group.x * 32u + t.y + j) * n + group.y * 32u + t.x] = tile[t.x][t.y + j];
    }
}
