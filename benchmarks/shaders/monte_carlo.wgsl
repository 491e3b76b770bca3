// How many of a thread's 1,000 random points lie in the unit circle.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

fn draw(state: ptr<function, u32>) -> f32 {
    *state = *state * 747796405u + 2891336453u;
    let word = ((*state >> ((*state >> 28u) + 4u)) ^ *state) * 277803737u;
    return f32(((word >> 22u) ^ word) >> 8u) / 16777216.0;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var state = id.x;
    var hits = 0u;
    for (var k = 0; k < 1000; k++) {
        let x = draw(&state);
        let y = draw(&state);
        if x * x + y * y < 1.0 { hits++; }
    }
    out[id.x] = hits;
}
