// Lorenz's model of 1996 with 12 variables, which functions take and return by value.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<uniform> steps: u32;

const N = 12u;
alias State = array<f32, N>;

fn slope(s: State) -> State {
    var d: State;
    for (var i = 0u; i < N; i++) {
        d[i] = (s[(i + 1u) % N] - s[(i + N - 2u) % N]) * s[(i + N - 1u) % N] - s[i] + 8.0;
    }
    return d;
}

fn moved(s: State, d: State, h: f32) -> State {
    var r: State;
    for (var i = 0u; i < N; i++) { r[i] = s[i] + h * d[i]; }
    return r;
}

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var s: State;
    for (var i = 0u; i < N; i++) { s[i] = x[i * n + id.x]; }
    const h = 0.005;
    for (var step = 0u; step < steps; step++) {
        let a = slope(s);
        let b = slope(moved(s, a, h / 2));
        let c = slope(moved(s, b, h / 2));
        let d = slope(moved(s, c, h));
        for (var i = 0u; i < N; i++) { s[i] += h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]); }
    }
    for (var i = 0u; i < N; i++) { out[i * n + id.x] = s[i]; }
}
