/* Draws an export's result on the application's own device: draw DATA PICTURE [FRAMES]
 *
 * Each frame's encoder has the export's work, and then a render pass that reads its result in place.
 * Only the last picture goes to the host, in place of a window. */

#include <stdio.h>
#include <stdlib.h>

#include "pattern.h"
#include "wgpu.h"

enum { SIDE = 512, BYTES = SIDE * SIDE * 4 };

static const char SHADERS[] =
    "@group(0) @binding(0) var<storage, read> colours: array<u32>;\n"
    "@vertex fn corner(@builtin(vertex_index) n: u32) -> @builtin(position) vec4f {\n"
    "  return vec4f(vec2f(vec2u(n & 1, n >> 1)) * 4 - 1, 0, 1);\n"
    "}\n"
    "@fragment fn pixel(@builtin(position) at: vec4f) -> @location(0) vec4f {\n"
    "  return unpack4x8unorm(colours[u32(at.y) / 4 * 128 + u32(at.x) / 4]);\n"
    "}\n";

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView why, void *into, void *unused) {
  *(WGPUAdapter *)into = adapter;
}
static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView why, void *into, void *unused) {
  *(WGPUDevice *)into = device;
}
static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView why, void *first, void *second) {}

static void stop(const char *why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static WGPUDevice open_device(void) {
  WGPUAdapter adapter = NULL;
  WGPUDevice device = NULL;
  WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras, .backends = WGPUInstanceBackend_Primary};
  const WGPUInstance instance = wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
  wgpuInstanceRequestAdapter(instance, NULL, (WGPURequestAdapterCallbackInfo){.callback = on_adapter, .userdata1 = &adapter});
  if (adapter) wgpuAdapterRequestDevice(adapter, NULL, (WGPURequestDeviceCallbackInfo){.callback = on_device, .userdata1 = &device});
  if (!device) stop("there is no GPU");
  return device;
}

static WGPURenderPipeline make_renderer(WGPUDevice device) {
  WGPUShaderSourceWGSL source = {.chain.sType = WGPUSType_ShaderSourceWGSL, .code = {SHADERS, WGPU_STRLEN}};
  const WGPUShaderModule module = wgpuDeviceCreateShaderModule(device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
  const WGPUColorTargetState target = {.format = WGPUTextureFormat_RGBA8Unorm, .writeMask = WGPUColorWriteMask_All};
  return wgpuDeviceCreateRenderPipeline(device, &(WGPURenderPipelineDescriptor){
      .vertex = {.module = module, .entryPoint = {"corner", WGPU_STRLEN}},
      .primitive.topology = WGPUPrimitiveTopology_TriangleList,
      .multisample = {.count = 1, .mask = ~0u},
      .fragment = &(WGPUFragmentState){.module = module, .entryPoint = {"pixel", WGPU_STRLEN}, .targetCount = 1, .targets = &target},
  });
}

static void submit(WGPUQueue queue, WGPUCommandEncoder encoder) {
  const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
  wgpuQueueSubmit(queue, 1, &commands);
  wgpuCommandBufferRelease(commands);
  wgpuCommandEncoderRelease(encoder);
}

static void save(WGPUDevice device, WGPUQueue queue, WGPUTexture screen, const char *path) {
  const WGPUBuffer copy = wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, .size = BYTES});
  const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
  wgpuCommandEncoderCopyTextureToBuffer(encoder, &(WGPUTexelCopyTextureInfo){.texture = screen},
                                        &(WGPUTexelCopyBufferInfo){{0, SIDE * 4, SIDE}, copy}, &(WGPUExtent3D){SIDE, SIDE, 1});
  submit(queue, encoder);
  wgpuBufferMapAsync(copy, WGPUMapMode_Read, 0, BYTES, (WGPUBufferMapCallbackInfo){.callback = on_mapped});
  wgpuDevicePoll(device, 1, NULL);
  const char *pixels = wgpuBufferGetConstMappedRange(copy, 0, BYTES);
  FILE *file = fopen(path, "wb");
  if (!file) stop("cannot write the picture");
  fprintf(file, "P6 %d %d 255\n", SIDE, SIDE);
  for (int at = 0; at < BYTES; at += 4) fwrite(pixels + at, 1, 3, file);
  fclose(file);
}

int main(int count, char **words) {
  if (count < 3) stop("usage: draw DATA PICTURE [FRAMES]");
  const WGPUDevice device = open_device();
  const WGPUQueue queue = wgpuDeviceGetQueue(device);
  pattern *grower;
  if (pattern_create_on(device, words[1], &grower)) stop(pattern_last_error());

  const WGPURenderPipeline renderer = make_renderer(device);
  const WGPUBindGroupEntry colours = {.buffer = pattern_buffer(grower, "result"), .size = WGPU_WHOLE_SIZE};
  const WGPUBindGroup group = wgpuDeviceCreateBindGroup(device, &(WGPUBindGroupDescriptor){
      .layout = wgpuRenderPipelineGetBindGroupLayout(renderer, 0), .entryCount = 1, .entries = &colours});
  const WGPUTexture screen = wgpuDeviceCreateTexture(device, &(WGPUTextureDescriptor){
      .usage = WGPUTextureUsage_RenderAttachment | WGPUTextureUsage_CopySrc, .dimension = WGPUTextureDimension_2D,
      .size = {SIDE, SIDE, 1}, .format = WGPUTextureFormat_RGBA8Unorm, .mipLevelCount = 1, .sampleCount = 1});
  const WGPURenderPassColorAttachment target = {
      .view = wgpuTextureCreateView(screen, NULL), .depthSlice = WGPU_DEPTH_SLICE_UNDEFINED, .loadOp = WGPULoadOp_Clear, .storeOp = WGPUStoreOp_Store};

  for (int left = count > 3 ? atoi(words[3]) : 200; left > 0; left--) {
    const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    if (pattern_encode(grower, encoder)) stop(pattern_last_error());
    const WGPURenderPassEncoder pass = wgpuCommandEncoderBeginRenderPass(encoder, &(WGPURenderPassDescriptor){.colorAttachmentCount = 1, .colorAttachments = &target});
    wgpuRenderPassEncoderSetPipeline(pass, renderer);
    wgpuRenderPassEncoderSetBindGroup(pass, 0, group, 0, NULL);
    wgpuRenderPassEncoderDraw(pass, 3, 1, 0, 0);
    wgpuRenderPassEncoderEnd(pass);
    wgpuRenderPassEncoderRelease(pass);
    submit(queue, encoder);
  }
  if (pattern_check(grower)) stop(pattern_last_error());
  save(device, queue, screen, words[2]);
  pattern_free(grower);
  return 0;
}
