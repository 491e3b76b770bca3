/* @NAME@, as EMCompute exported it: tables, and the player that every export has.
 * Export it again in place of editing this. */

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wgpu.h"

/* -- The tables --
 *
 * Each ends in a spare row, so that none is empty. Rows refer to those of other tables by number. */

typedef struct { uint32_t first, count; } Rows;
/* Some bytes of the data file's first part, which holds all text. */
typedef struct { uint32_t start, size; } Text;

typedef struct { WGPUFeatureName code; Text name; } Feature;
/* The first `stored` bytes come next in the data file, and the rest are zeros. */
typedef struct { uint64_t size, stored; } Buffer;
typedef struct { uint32_t texture; WGPUTextureViewDescriptor descriptor; } View;
typedef struct { Text key; double value; } Override;
typedef struct { Text code, entry_point; int is_checked; Rows overrides, layouts; } Kernel;
typedef struct { uint32_t layout; Rows bindings; } Group;
typedef struct { enum { BUFFER, VIEW, SAMPLER } kind; uint32_t binding, resource; uint64_t offset, size; } Binding;
typedef struct {
  enum { DISPATCH, INDIRECT, COPY, CLEAR, TO_TEXTURE, FROM_TEXTURE } kind;
  uint32_t kernel;
  Rows groups;
  uint32_t buffer, target, level; /* A target is a buffer or a texture. */
  uint64_t offset, target_offset, size; /* For a texture, the size is that of a row. */
  uint32_t extent[3];
} Command;
/* An input, a result, or the kernels' reports of faults. `place` is in a staging buffer. */
typedef struct { Text name; uint32_t buffer; uint64_t size, place; } Port;
/* It applies to the report that starts at a word, if that has any of `mask` at `word` as `value`. */
typedef struct { uint32_t report, word, mask, value; Text text; } Message;

@TABLES@

#define COUNT(table) (sizeof table / sizeof *table - 1)
#define EACH(n, table) for (size_t n = 0; n != COUNT(table); n++)
#define EACH_OF(n, rows) for (uint32_t n = (rows).first; n != (rows).first + (rows).count; n++)
#define IN_WORDS(size) (((size) + 3) / 4 * 4)

/* -- The player -- */

typedef struct @NAME@ {
  WGPUInstance instance; /* Neither of these is set on the application's device. */
  WGPUAdapter adapter;
  WGPUDevice device;
  WGPUQueue queue;
  char *text;
  WGPUBuffer buffers[COUNT(BUFFERS) + 1], upload, download;
  WGPUTexture textures[COUNT(TEXTURES) + 1];
  WGPUTextureView views[COUNT(VIEWS) + 1];
  WGPUSampler samplers[COUNT(SAMPLERS) + 1];
  WGPUBindGroupLayout layouts[COUNT(LAYOUTS) + 1];
  WGPUComputePipeline kernels[COUNT(KERNELS) + 1];
  WGPUBindGroup groups[COUNT(GROUPS) + 1];
  volatile int awaited;
  /* After an error of the device's, any submit could abort, so there is none. */
  char broken[1024];
} Player;

#ifdef _MSC_VER
static __declspec(thread) char last_error[2048];
#else
static __thread char last_error[2048];
#endif

static int fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(last_error, sizeof last_error, format, values);
  va_end(values);
  return -1;
}

static void note_error(Player *self, const char *what, WGPUStringView why) {
  const int size = why.length > sizeof self->broken ? (int)sizeof self->broken : (int)why.length;
  if (!self->broken[0]) snprintf(self->broken, sizeof self->broken, "%s: %.*s", what, size, why.data ? why.data : "");
}

static int check_usable(const Player *self) {
  return !self ? fail("the instance is NULL") : self->broken[0] ? fail("%s", self->broken) : 0;
}

static WGPUStringView text_of(const Player *self, Text text) {
  return (WGPUStringView){self->text + text.start, text.size};
}

/* The library's answers */

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView why, void *self, void *unused) {
  (void)why, (void)unused;
  if (status == WGPURequestAdapterStatus_Success) ((Player *)self)->adapter = adapter;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView why, void *self, void *unused) {
  (void)unused;
  if (status == WGPURequestDeviceStatus_Success) ((Player *)self)->device = device;
  else note_error(self, "the GPU cannot be opened with WebGPU's default limits", why);
}

static void on_loss(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView why, void *self, void *unused) {
  (void)device, (void)reason, (void)unused;
  note_error(self, "the device was lost", why);
}

static void on_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView why, void *self, void *unused) {
  (void)device, (void)unused;
  if (type != WGPUErrorType_NoError) note_error(self, "the device refused the work", why);
}

static void on_scope(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView why, void *self, void *unused) {
  (void)status;
  on_error(NULL, type, why, self, unused);
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView why, void *self, void *unused) {
  (void)unused;
  if (status != WGPUMapAsyncStatus_Success) note_error(self, "the results cannot be read", why);
  ((Player *)self)->awaited--;
}

#define ANSWER(function) {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = function, .userdata1 = self}

/* Making an instance */

static int check_features(const Player *self) {
  EACH(n, FEATURES) {
    const Feature feature = FEATURES[n];
    if (!(self->device ? wgpuDeviceHasFeature(self->device, feature.code) : wgpuAdapterHasFeature(self->adapter, feature.code)))
      return fail("the GPU lacks the feature %.*s", (int)feature.name.size, self->text + feature.name.start);
  }
  return 0;
}

static int open_device(Player *self) {
  WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras, .backends = WGPUInstanceBackend_Primary};
  self->instance = wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
  /* DirectX 12 comes last, since wgpu has only the old compiler FXC there, and under Wine none. */
  const WGPUBackendType backends[] = {WGPUBackendType_Vulkan, WGPUBackendType_Metal, WGPUBackendType_D3D12};
  for (size_t n = 0; n < 3 && !self->adapter; n++) {
    const WGPURequestAdapterOptions options = {.powerPreference = WGPUPowerPreference_HighPerformance, .backendType = backends[n]};
    wgpuInstanceRequestAdapter(self->instance, &options, (WGPURequestAdapterCallbackInfo)ANSWER(on_adapter));
  }
  if (!self->adapter) return fail("there is no GPU with a Vulkan, Metal or DirectX 12 driver");
  if (check_features(self)) return -1;
  WGPUFeatureName features[COUNT(FEATURES) + 1];
  EACH(n, FEATURES) features[n] = FEATURES[n].code;
  const WGPUDeviceDescriptor descriptor = {
      .requiredFeatureCount = COUNT(FEATURES),
      .requiredFeatures = features,
      .deviceLostCallbackInfo = ANSWER(on_loss),
      .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = self},
  };
  wgpuAdapterRequestDevice(self->adapter, &descriptor, (WGPURequestDeviceCallbackInfo)ANSWER(on_device));
  return check_usable(self);
}

/* Errors between these two go to `broken`, on the application's device too. */
static void watch_errors(Player *self) {
  wgpuDevicePushErrorScope(self->device, WGPUErrorFilter_Validation);
  wgpuDevicePushErrorScope(self->device, WGPUErrorFilter_OutOfMemory);
}

static int check_errors(Player *self) {
  for (int n = 0; n < 2; n++) wgpuDevicePopErrorScope(self->device, (WGPUPopErrorScopeCallbackInfo)ANSWER(on_scope));
  return check_usable(self);
}

static int new_buffer(Player *self, WGPUBuffer *made, WGPUBufferUsage usage, uint64_t size, int is_mapped) {
  watch_errors(self);
  *made = wgpuDeviceCreateBuffer(self->device, &(WGPUBufferDescriptor){.usage = usage, .size = size, .mappedAtCreation = is_mapped});
  return check_errors(self);
}

/* Reads the data file's next part, and compares Fletcher's two sums of its words with the tables'. */
static int read_part(FILE *file, void *into, size_t size, size_t part) {
  uint32_t words[4096], sums[2] = {0, 0};
  for (size_t done = 0, count; done < size; done += count) {
    count = size - done < sizeof words ? size - done : sizeof words;
    if (fread(words, 1, count, file) != count) return fail("the data file is too short; it is damaged, or from another export");
    for (size_t n = 0; n < count / 4; n++) sums[1] += sums[0] += words[n];
    memcpy((char *)into + done, words, count);
  }
  return memcmp(sums, SUMS[part], sizeof sums) ? fail("the data file is damaged, or from another export") : 0;
}

static int make_buffers(Player *self, FILE *file) {
  const WGPUBufferUsage copies = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
  const WGPUBufferUsage usage = copies | WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_Indirect | WGPUBufferUsage_Vertex;
  EACH(n, BUFFERS) {
    const size_t stored = (size_t)BUFFERS[n].stored;
    if (new_buffer(self, &self->buffers[n], usage, BUFFERS[n].size, stored > 0)) return -1;
    if (!stored) continue;
    const int status = read_part(file, wgpuBufferGetMappedRange(self->buffers[n], 0, stored), stored, n + 1);
    wgpuBufferUnmap(self->buffers[n]);
    if (status) return status;
  }
  if (fgetc(file) != EOF) return fail("the data file is too long; it is damaged, or from another export");
  return new_buffer(self, &self->upload, WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc, UPLOAD_BYTES, 1) ||
         new_buffer(self, &self->download, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, DOWNLOAD_BYTES, 0);
}

static WGPUComputePipeline new_kernel(const Player *self, const Kernel *kernel) {
  WGPUShaderSourceWGSL source = {.chain.sType = WGPUSType_ShaderSourceWGSL, .code = text_of(self, kernel->code)};
  const WGPUShaderRuntimeChecks checks = kernel->is_checked ? WGPUShaderRuntimeChecks_BoundsChecks : WGPUShaderRuntimeChecks_None;
  WGPUConstantEntry constants[COUNT(OVERRIDES) + 1];
  EACH_OF(n, kernel->overrides) constants[n] = (WGPUConstantEntry){.key = text_of(self, OVERRIDES[n].key), .value = OVERRIDES[n].value};
  const WGPUPipelineLayoutDescriptor layouts = {.bindGroupLayoutCount = kernel->layouts.count, .bindGroupLayouts = self->layouts + kernel->layouts.first};
  const WGPUComputePipelineDescriptor descriptor = {
      .layout = wgpuDeviceCreatePipelineLayout(self->device, &layouts),
      .compute.module = wgpuDeviceCreateShaderModuleTrusted(self->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain}, checks),
      .compute.entryPoint = text_of(self, kernel->entry_point),
      .compute.constantCount = kernel->overrides.count,
      .compute.constants = constants + kernel->overrides.first,
  };
  const WGPUComputePipeline made = wgpuDeviceCreateComputePipeline(self->device, &descriptor);
  wgpuShaderModuleRelease(descriptor.compute.module);
  wgpuPipelineLayoutRelease(descriptor.layout);
  return made;
}

static WGPUBindGroup new_group(const Player *self, const Group *group) {
  WGPUBindGroupEntry entries[MOST_BINDINGS];
  EACH_OF(n, group->bindings) {
    const Binding own = BINDINGS[n];
    entries[n - group->bindings.first] = (WGPUBindGroupEntry){
        .binding = own.binding,
        .buffer = own.kind == BUFFER ? self->buffers[own.resource] : NULL,
        .offset = own.offset,
        .size = own.size,
        .sampler = own.kind == SAMPLER ? self->samplers[own.resource] : NULL,
        .textureView = own.kind == VIEW ? self->views[own.resource] : NULL,
    };
  }
  const WGPUBindGroupDescriptor descriptor = {.layout = self->layouts[group->layout], .entryCount = group->bindings.count, .entries = entries};
  return wgpuDeviceCreateBindGroup(self->device, &descriptor);
}

static int make_objects(Player *self) {
  watch_errors(self);
  EACH(n, TEXTURES) self->textures[n] = wgpuDeviceCreateTexture(self->device, &TEXTURES[n]);
  EACH(n, VIEWS) self->views[n] = wgpuTextureCreateView(self->textures[VIEWS[n].texture], &VIEWS[n].descriptor);
  EACH(n, SAMPLERS) self->samplers[n] = wgpuDeviceCreateSampler(self->device, &SAMPLERS[n]);
  EACH(n, LAYOUTS) {
    const WGPUBindGroupLayoutDescriptor descriptor = {.entryCount = LAYOUTS[n].count, .entries = SLOTS + LAYOUTS[n].first};
    self->layouts[n] = wgpuDeviceCreateBindGroupLayout(self->device, &descriptor);
  }
  EACH(n, KERNELS) self->kernels[n] = new_kernel(self, &KERNELS[n]);
  EACH(n, GROUPS) self->groups[n] = new_group(self, &GROUPS[n]);
  return check_errors(self);
}

/* Running */

static void encode_copy(const Player *self, WGPUCommandEncoder encoder, const Command *copy) {
  const WGPUBuffer buffer = self->buffers[copy->buffer];
  if (copy->kind == CLEAR) {
    wgpuCommandEncoderClearBuffer(encoder, buffer, 0, copy->size);
  } else if (copy->kind == COPY) {
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, copy->offset, self->buffers[copy->target], copy->target_offset, copy->size);
  } else {
    const WGPUTexelCopyBufferInfo rows = {{copy->offset, (uint32_t)copy->size, copy->extent[1]}, buffer};
    const WGPUTexelCopyTextureInfo texels = {.texture = self->textures[copy->target], .mipLevel = copy->level, .aspect = WGPUTextureAspect_All};
    const WGPUExtent3D extent = {copy->extent[0], copy->extent[1], copy->extent[2]};
    if (copy->kind == TO_TEXTURE) wgpuCommandEncoderCopyBufferToTexture(encoder, &rows, &texels, &extent);
    else wgpuCommandEncoderCopyTextureToBuffer(encoder, &texels, &rows, &extent);
  }
}

static void encode(const Player *self, WGPUCommandEncoder encoder, Rows commands) {
  const Command *next = COMMANDS + commands.first, *const end = next + commands.count;
  while (next != end) {
    if (next->kind > INDIRECT) {
      encode_copy(self, encoder, next++);
      continue;
    }
    const WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    for (; next != end && next->kind <= INDIRECT; next++) {
      wgpuComputePassEncoderSetPipeline(pass, self->kernels[next->kernel]);
      EACH_OF(n, next->groups) wgpuComputePassEncoderSetBindGroup(pass, n - next->groups.first, self->groups[n], 0, NULL);
      if (next->kind == INDIRECT) wgpuComputePassEncoderDispatchWorkgroupsIndirect(pass, self->buffers[next->buffer], 0);
      else wgpuComputePassEncoderDispatchWorkgroups(pass, next->extent[0], next->extent[1], next->extent[2]);
    }
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
  }
}

static WGPUCommandEncoder begin(Player *self) {
  watch_errors(self);
  return wgpuDeviceCreateCommandEncoder(self->device, NULL);
}

static int submit(Player *self, WGPUCommandEncoder encoder) {
  const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
  const int status = check_errors(self);
  if (!status) wgpuQueueSubmit(self->queue, 1, &commands);
  wgpuCommandBufferRelease(commands);
  wgpuCommandEncoderRelease(encoder);
  return status;
}

/* In a message, the byte 1 and a digit stand for a word of the report; with 2, for two words. */
static int fail_with(const Player *self, Text message, const uint32_t *report) {
  size_t used = 0;
  for (const char *next = self->text + message.start, *end = next + message.size; next != end && used < sizeof last_error - 24; next++) {
    if (*next != 1 && *next != 2) {
      last_error[used++] = *next;
      continue;
    }
    const uint32_t *word = report + FIRST_FAULT + (next[1] - '0');
    const int64_t number = *next++ == 1 ? (int32_t)word[0] : (int64_t)((uint64_t)word[1] << 32 | word[0]);
    used += (size_t)snprintf(last_error + used, 24, "%" PRId64, number);
  }
  last_error[used] = 0;
  return -1;
}

static int check_reports(const Player *self, const uint32_t *words) {
  EACH(n, MESSAGES) {
    const Message message = MESSAGES[n];
    const uint32_t *report = words + message.report;
    if ((report[FAULTS] || report[FLAGS]) && (report[message.word] & message.mask) == message.value)
      return fail_with(self, message.text, report);
  }
  return 0;
}

static void download(const Player *self, WGPUCommandEncoder encoder, const Port *port) {
  if (port->size) wgpuCommandEncoderCopyBufferToBuffer(encoder, self->buffers[port->buffer], 0, self->download, port->place, IN_WORDS(port->size));
}

/* Submits, waits and reads the reports. With `results`, the upload buffer is mapped again too. */
static int finish(Player *self, WGPUCommandEncoder encoder, void *const *results) {
  download(self, encoder, &REPORTS);
  encode(self, encoder, RESET);
  if (submit(self, encoder)) return -1;
  self->awaited = results ? 2 : 1;
  if (results) wgpuBufferMapAsync(self->upload, WGPUMapMode_Write, 0, UPLOAD_BYTES, (WGPUBufferMapCallbackInfo)ANSWER(on_mapped));
  wgpuBufferMapAsync(self->download, WGPUMapMode_Read, 0, DOWNLOAD_BYTES, (WGPUBufferMapCallbackInfo)ANSWER(on_mapped));
  /* A thread that sleeps wakes late, so a short run is watched. */
  for (int looks = 0; self->awaited && !self->broken[0]; looks++) wgpuDevicePoll(self->device, looks > 1000, NULL);
  if (check_usable(self)) return -1;
  const char *memory = wgpuBufferGetConstMappedRange(self->download, 0, DOWNLOAD_BYTES);
  const int status = check_reports(self, (const void *)(memory + REPORTS.place));
  if (results && !status) EACH(n, RESULTS) if (RESULTS[n].size) memcpy(results[n], memory + RESULTS[n].place, (size_t)RESULTS[n].size);
  wgpuBufferUnmap(self->download);
  return status;
}

/* The GPU runs each batch of commands while the next is encoded. */
enum { BATCH = 64 };

static int run(Player *self, const void *const *inputs, void *const *results) {
  if (check_usable(self)) return -1;
  EACH(n, INPUTS) if (INPUTS[n].size && !inputs[n]) return fail("an input is NULL");
  EACH(n, RESULTS) if (RESULTS[n].size && !results[n]) return fail("the pointer for a result is NULL");
  WGPUCommandEncoder encoder = begin(self);
  char *memory = wgpuBufferGetMappedRange(self->upload, 0, UPLOAD_BYTES);
  EACH(n, INPUTS) {
    const Port input = INPUTS[n];
    if (!input.size) continue;
    memcpy(memory + input.place, inputs[n], (size_t)input.size);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, self->upload, input.place, self->buffers[input.buffer], 0, IN_WORDS(input.size));
  }
  wgpuBufferUnmap(self->upload);
  Rows rest = WORK;
  for (; rest.count > BATCH; rest.first += BATCH, rest.count -= BATCH) {
    encode(self, encoder, (Rows){rest.first, BATCH});
    if (submit(self, encoder)) return -1;
    encoder = begin(self);
  }
  encode(self, encoder, rest);
  EACH(n, RESULTS) download(self, encoder, &RESULTS[n]);
  return finish(self, encoder, results);
}

static int set_up(Player *self, FILE *file) {
  if (wgpuGetVersion() >> 24 != WGPU_MAJOR) return fail("it needs version %d of wgpu-native", WGPU_MAJOR);
  if (!(self->text = malloc(TEXT_BYTES))) return fail("there is no memory");
  if (read_part(file, self->text, TEXT_BYTES, 0) || (self->device ? check_features(self) : open_device(self))) return -1;
  self->queue = wgpuDeviceGetQueue(self->device);
  if (make_buffers(self, file) || make_objects(self)) return -1;
  const WGPUCommandEncoder encoder = begin(self);
  encode(self, encoder, SETUP);
  encode(self, encoder, RESET);
  return submit(self, encoder);
}

/* -- The interface -- */

#define RELEASE(kind, handle) if (handle) wgpu##kind##Release(handle)

void @NAME@_free(Player *self) {
  if (!self) return;
  if (self->queue && !self->broken[0]) wgpuDevicePoll(self->device, 1, NULL);
  EACH(n, GROUPS) RELEASE(BindGroup, self->groups[n]);
  EACH(n, KERNELS) RELEASE(ComputePipeline, self->kernels[n]);
  EACH(n, LAYOUTS) RELEASE(BindGroupLayout, self->layouts[n]);
  EACH(n, SAMPLERS) RELEASE(Sampler, self->samplers[n]);
  EACH(n, VIEWS) RELEASE(TextureView, self->views[n]);
  EACH(n, TEXTURES) RELEASE(Texture, self->textures[n]);
  EACH(n, BUFFERS) RELEASE(Buffer, self->buffers[n]);
  RELEASE(Buffer, self->upload);
  RELEASE(Buffer, self->download);
  RELEASE(Queue, self->queue);
  RELEASE(Device, self->device);
  RELEASE(Adapter, self->adapter);
  RELEASE(Instance, self->instance);
  free(self->text);
  free(self);
}

static int create(WGPUDevice device, const char *data_file, Player **made) {
  if (!data_file || !made) return fail("the path or the pointer for the instance is NULL");
  *made = NULL;
  FILE *file = fopen(data_file, "rb");
  if (!file) return fail("cannot open %s", data_file);
  Player *self = calloc(1, sizeof *self);
  if (self && device) wgpuDeviceAddRef(self->device = device);
  const int status = self ? set_up(self, file) : fail("there is no memory");
  fclose(file);
  if (status) @NAME@_free(self);
  else *made = self;
  return status ? -1 : 0;
}

int @NAME@_create(const char *data_file, Player **made) { return create(NULL, data_file, made); }

int @NAME@_create_on(WGPUDevice device, const char *data_file, Player **made) {
  return device ? create(device, data_file, made) : fail("the device is NULL");
}

int @NAME@_run(Player *self@ARGUMENTS@) {
  return run(self, (const void *const[]){@INPUTS@NULL}, (void *const[]){@RESULTS@NULL});
}

int @NAME@_encode(Player *self, WGPUCommandEncoder encoder) {
  if (check_usable(self)) return -1;
  if (!encoder) return fail("the encoder is NULL");
  encode(self, encoder, WORK);
  return 0;
}

int @NAME@_check(Player *self) { return check_usable(self) ? -1 : finish(self, begin(self), NULL); }

static int is_named(const Player *self, const Port *port, const char *name) {
  return name && strlen(name) == port->name.size && !memcmp(name, self->text + port->name.start, port->name.size);
}

WGPUBuffer @NAME@_buffer(Player *self, const char *name) {
  if (check_usable(self)) return NULL;
  EACH(n, INPUTS) if (is_named(self, &INPUTS[n], name)) return self->buffers[INPUTS[n].buffer];
  EACH(n, RESULTS) if (is_named(self, &RESULTS[n], name)) return self->buffers[RESULTS[n].buffer];
  fail("there is no input or result of that name");
  return NULL;
}

const char *@NAME@_last_error(void) { return last_error; }
