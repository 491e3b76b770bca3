// Copies words between layouts that are contiguous along different axes. A tile is read along the
// source's rows and written along the destination's, so that both sides touch whole cache lines.

const TILE = {{tile}}u;
const THREADS = {{width}}u;

struct Plan {
    // The source is contiguous along x and the destination along y.
    size: vec2u,
    tiles: vec2u,
    // For the source and then the destination: the start, the other stride, the batch's stride.
    start: vec2u,
    stride: vec2u,
    batch_stride: vec2u,
    batches: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

// The spare column puts the words of a column in different banks.
var<workgroup> tile: array<u32, TILE * (TILE + 1u)>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = id.y * grid.x + id.x;
    let batch = number / (plan.tiles.x * plan.tiles.y);
    if batch >= plan.batches { return; }
    let corner = vec2u(number % plan.tiles.x, number / plan.tiles.x % plan.tiles.y) * TILE;
    let start = plan.start + batch * plan.batch_stride;
    let fast = thread % TILE;

    for (var slow = thread / TILE; slow < TILE; slow += 4u * THREADS / TILE) {
        // Clamped, not skipped, so that the four loads are under way together.
        let rows = slow + vec4u(0u, 1u, 2u, 3u) * (THREADS / TILE);
        let at = start.x + min(corner.x + fast, plan.size.x - 1u)
            + min(corner.y + rows, vec4u(plan.size.y - 1u)) * plan.stride.x;
        let words = vec4u(source[at.x], source[at.y], source[at.z], source[at.w]);
        let places = rows * (TILE + 1u) + fast;
        tile[places.x] = words.x;
        tile[places.y] = words.y;
        tile[places.z] = words.z;
        tile[places.w] = words.w;
    }
    workgroupBarrier();
    for (var slow = thread / TILE; slow < TILE; slow += THREADS / TILE) {
        let at = corner + vec2u(slow, fast);
        if all(at < plan.size) {
            destination[start.y + at.y + at.x * plan.stride.y] = tile[fast * (TILE + 1u) + slow];
        }
    }
}
