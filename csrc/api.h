// The one declaration of the C interface. build_ffi.py makes include/EMCompute.h, the loader's
// exports and the core's entry points from it, and leaves out the comments that start with "//".
// It is read by cffi, so it has no preprocessor lines. An enum whose values carry a "short:"
// comment also gets those names, which are the ones that EMCompute 6 had.

/* ---- Status and errors ---- */

typedef enum emc_status {
  EMC_SUCCESS = 0,
  EMC_ERROR_ARGUMENT = -1,
  EMC_ERROR_NO_DEVICE = -2,
  EMC_ERROR_COMPILE = -3,
  EMC_ERROR_LIMIT = -4,
  EMC_ERROR_UNSUPPORTED = -5,
  EMC_ERROR_OUT_OF_MEMORY = -6,
  EMC_ERROR_DEVICE_LOST = -7,
  EMC_ERROR_TIMEOUT = -8,
  EMC_ERROR_INTERNAL = -9 /* A bug, or a broken installation. */
} emc_status;

/* The message of this thread's last failure. Never NULL; valid until the thread's next failure. */
const char *emc_last_error(void);

/* The library's version, such as "7.0.0". */
const char *emc_version(void);

/* ---- The EMCompute 6 interface ----
 *
 * On failure these eight functions return EMC_INVALID_HANDLE, a negative emc_status or an empty
 * list, set emc_last_error() and print one line to stderr (EMCOMPUTE_LOG=off silences it).
 * All of them may be called from any thread. */

typedef enum GPUComputingBackend {
  EMC_BACKEND_ALL = 0,             // short: all
  EMC_BACKEND_DEFAULT = 1,         // short: default_backend
  EMC_BACKEND_VULKAN = 2,          // short: vulkan
  EMC_BACKEND_OPENGL = 3,          // short: opengl
  EMC_BACKEND_METAL = 4,           // short: metal
  EMC_BACKEND_DIRECT_X12 = 5,      // short: direct_x12
  EMC_BACKEND_WEBGPU = 6,          // short: webgpu
  EMC_BACKEND_HIGHEST_SUPPORT = 7, // short: highest_support
  EMC_BACKEND_LOWEST_SUPPORT = 8   // short: lowest_support
} GPUComputingBackend;

typedef enum GPUPowerSettings {
  EMC_POWER_NONE = 0, // short: none
  EMC_POWER_LOW = 1,  // short: LowPower
  EMC_POWER_HIGH = 2  // short: HighPerformance
} GPUPowerSettings;

/* All but the custom setting give the adapter's full limits. */
typedef enum GPUSpeedSettings {
  EMC_SPEED_LOWEST = 0,  // short: lowest_speed
  EMC_SPEED_LOW = 1,     // short: low_speed
  EMC_SPEED_DEFAULT = 2, // short: default_speed
  EMC_SPEED_CUSTOM = 3   // short: custom_speed
} GPUSpeedSettings;

/* How much freed memory is kept for reuse: much, little, or as GPUMemoryCustom says. */
typedef enum GPUMemorySettings {
  EMC_MEMORY_PREFER_PERFORMANCE = 0, // short: prefer_performance
  EMC_MEMORY_PREFER_MEMORY = 1,      // short: prefer_memory
  EMC_MEMORY_CUSTOM = 3              // short: custom_memory
} GPUMemorySettings;

typedef enum GPUDeviceType {
  EMC_DEVICE_OTHER = 0,      // short: Other
  EMC_DEVICE_INTEGRATED = 1, // short: IntegratedGpu
  EMC_DEVICE_DISCRETE = 2,   // short: DiscreteGpu
  EMC_DEVICE_VIRTUAL = 3,    // short: VirtualGpu
  EMC_DEVICE_CPU = 4         // short: Cpu
} GPUDeviceType;

typedef struct GPUComputingConfig {
  GPUComputingBackend backend;
  GPUPowerSettings power;
  GPUSpeedSettings speed;
  GPUMemorySettings memory;
  /* An index into get_computing_gpu_infos(backend), or negative to choose by power. */
  int64_t gpu_index_in_backend_group;
} GPUComputingConfig;

/* Limits to lower. A zero field is left alone, and so is one that WebGPU no longer has. */
typedef struct GPUSpeedCustom {
  uint32_t max_texture_dimension_1d;
  uint32_t max_texture_dimension_2d;
  uint32_t max_texture_dimension_3d;
  uint32_t max_texture_array_layers;
  uint32_t max_bind_groups;
  uint32_t max_bindings_per_bind_group;
  uint32_t max_dynamic_uniform_buffers_per_pipeline_layout;
  uint32_t max_dynamic_storage_buffers_per_pipeline_layout;
  uint32_t max_sampled_textures_per_shader_stage;
  uint32_t max_samplers_per_shader_stage;
  uint32_t max_storage_buffers_per_shader_stage;
  uint32_t max_storage_textures_per_shader_stage;
  uint32_t max_uniform_buffers_per_shader_stage;
  uint32_t max_uniform_buffer_binding_size;
  uint32_t max_storage_buffer_binding_size;
  uint32_t max_vertex_buffers;
  uint64_t max_buffer_size;
  uint32_t max_vertex_attributes;
  uint32_t max_vertex_buffer_array_stride;
  uint32_t min_uniform_buffer_offset_alignment;
  uint32_t min_storage_buffer_offset_alignment;
  uint32_t max_inter_stage_shader_components;
  uint32_t max_color_attachments;
  uint32_t max_color_attachment_bytes_per_sample;
  uint32_t max_compute_workgroup_storage_size;
  uint32_t max_compute_invocations_per_workgroup;
  uint32_t max_compute_workgroup_size_x;
  uint32_t max_compute_workgroup_size_y;
  uint32_t max_compute_workgroup_size_z;
  uint32_t max_compute_workgroups_per_dimension;
  uint32_t min_subgroup_size;
  uint32_t max_subgroup_size;
  uint32_t max_push_constant_size;
  uint32_t max_non_sampler_bindings;
} GPUSpeedCustom;

/* Freed memory beyond max bytes is given back, down to min. It never caps a job. */
typedef struct GPUMemoryCustom {
  uint64_t min;
  uint64_t max;
} GPUMemoryCustom;

/* Each half is read only when the config asks for it. */
typedef struct GPUCustomSettings {
  GPUSpeedCustom gpu_speed_custom;
  GPUMemoryCustom gpu_memory_custom;
} GPUCustomSettings;

typedef struct CKernel {
  /* Counts of workgroups, not of threads. They may be over 65,535. */
  uint32_t x;
  uint32_t y;
  uint32_t z;
  uintptr_t kernel_code_index;
  uintptr_t config_index;
} CKernel;

typedef struct DataBinder {
  uint32_t bind;
  /* In bytes. Exactly this many are read, and written back. */
  uintptr_t data_len;
  /* The address of the pointer to the data: (uint8_t **)&pointer. The pointer is never changed.
   * Passing the array itself, as EMCompute 4 had it, crashes. */
  uint8_t **data;
} DataBinder;

typedef struct GroupOfBinders {
  uint32_t group;
  DataBinder *datas;
  uintptr_t datas_len;
} GroupOfBinders;

typedef struct GPUDeviceInfo {
  const char *name;
  uint32_t vendor;
  uint32_t device;
  GPUDeviceType device_type;
  const char *driver;
  const char *driver_info;
  GPUComputingBackend backend;
} GPUDeviceInfo;

typedef struct GPUDevices {
  uintptr_t len;
  GPUDeviceInfo *infos;
} GPUDevices;

/* Opens a device and returns its index, counting from 0. */
uintptr_t create_computing_gpu_resources(GPUComputingConfig config, GPUCustomSettings customize);

/* Opens the best device, stores its index in kernel->config_index and returns it. */
uintptr_t set_kernel_default_config(CKernel *kernel);

/* Compiles WGSL and returns the kernel's index, counting from 0 on each device. */
uintptr_t register_computing_kernel_code(uintptr_t gpu_res_index, const char *code,
                                         const char *entry_point);

/* Uploads the data, runs the kernel, waits, and writes the results in place. Returns 0 on
 * success. On failure the data is as it was. */
int32_t compute(CKernel *kernel, GroupOfBinders *data_for_gpu, uintptr_t gpu_data_len);

/* Drops a device's kernels; their numbering restarts at 0. */
void free_compute_kernel_codes(uintptr_t gpu_res_index);

/* Drops all devices and kernels that these functions made; numbering restarts at 0. */
void free_compute_cache(void);

/* Lists adapters in a stable order, OpenGL last. */
GPUDevices get_computing_gpu_infos(GPUComputingBackend backend);

/* Frees the list and empties the struct. Safe twice, and on NULL. */
void free_gpu_devices_infos(GPUDevices *devices);
