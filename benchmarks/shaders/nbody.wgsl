// The acceleration of each of n bodies, a multiple of 256. A body is its position and mass.
@group(0) @binding(0) var<storage, read> bodies: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> tile: array<vec4f, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    let own = bodies[id.x].xyz;
    var pull = vec3f();
    for (var first = 0u; first < n; first += 256u) {
        tile[t] = bodies[first + t];
        workgroupBarrier();
        for (var k = 0u; k < 256u; k++) {
            let d = tile[k].xyz - own;
            let inverse = inverseSqrt(dot(d, d) + 0.01);
            pull += d * (tile[k].w * inverse * inverse * inverse);
        }
        workgroupBarrier();
    }
    out[id.x] = vec4f(pull, 0.0);
}
