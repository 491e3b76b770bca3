// Turns a picture about its middle, more the nearer to it, and outlines its edges. The sampler
// blends between texels, and mirrors the picture where the turn reaches beyond it.

@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var smoothly: sampler;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;
var<immediate> turn: f32;

fn colour_at(pixel: vec2f) -> vec3f {
    let size = vec2f(textureDimensions(picture));
    let offset = pixel - size / 2;
    let angle = turn * exp(-dot(offset, offset) * 12 / (size.y * size.y));
    let turned = mat2x2(cos(angle), sin(angle), -sin(angle), cos(angle)) * offset;
    return textureSampleLevel(picture, smoothly, turned / size + 0.5, 0).rgb;
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(result)) { return; }
    let pixel = vec2f(id.xy) + 0.5;
    let across = colour_at(pixel + vec2f(1, 0)) - colour_at(pixel - vec2f(1, 0));
    let down = colour_at(pixel + vec2f(0, 1)) - colour_at(pixel - vec2f(0, 1));
    let edge = saturate(sqrt(dot(across, across) + dot(down, down)));
    textureStore(result, id.xy, vec4f(colour_at(pixel) * (1 - edge), 1));
}
