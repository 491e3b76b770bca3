// Colours the Mandelbrot set. A pixel is one word: red, green, blue and alpha from the low byte.

struct View {
    size: vec2u,
    centre: vec2f,
    width: f32,
    steps: u32,
}

@group(0) @binding(0) var<uniform> view: View;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= view.size) { return; }
    let offset = vec2f(id.xy) + 0.5 - vec2f(view.size) / 2.0;
    let c = view.centre + offset * view.width / f32(view.size.x);
    var z = vec2f();
    var colour = vec3f();
    for (var n = 0u; n < view.steps; n++) {
        z = vec2f(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        if dot(z, z) > 256.0 {
            let smooth_n = f32(n) + 4.0 - log2(log2(dot(z, z)));
            colour = 0.55 + 0.45 * cos(3.0 + 0.15 * smooth_n + vec3f(0.0, 0.6, 1.0));
            break;
        }
    }
    pixels[id.y * view.size.x + id.x] = pack4x8unorm(vec4f(colour, 1.0));
}
