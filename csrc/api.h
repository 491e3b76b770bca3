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
  EMC_ERROR_INTERNAL = -9,  /* A bug, or a broken installation. */
  EMC_ERROR_ASSERTION = -10 /* An assert in a kernel failed. */
} emc_status;

/* The message of this thread's last failure. Never NULL; valid until the thread's next failure. */
const char *emc_last_error(void);

/* The library's version, such as "7.1.0". */
const char *emc_version(void);

/* ---- The EMCompute 6 interface ----
 *
 * On failure these functions return EMC_INVALID_HANDLE, a negative emc_status or an empty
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

/* ---- The extension: data that stays on the GPU ----
 *
 * A call that can fail returns a status, sets emc_last_error() and changes nothing, except that
 * an operation or a statement that has run stays done. Results go to out-parameters. Lists are a
 * pointer and a count. Work is queued in order and returns before the GPU has finished; reading
 * waits. Every function may be called from any thread.
 *
 * A handle is checked on each use: a freed, foreign or NULL one is an error. Freeing NULL does
 * nothing. Freeing one handle never invalidates another, nor disturbs queued work.
 *
 * An options struct starts with its own size, and zero in a field means its default. A NULL
 * pointer to one means all defaults. */

typedef struct emc_device_handle *emc_device;
typedef struct emc_array_handle *emc_array;
typedef struct emc_texture_handle *emc_texture;
typedef struct emc_sampler_handle *emc_sampler;
typedef struct emc_kernel_handle *emc_kernel;
typedef struct emc_module_handle *emc_module;
typedef struct emc_event_handle *emc_event;
typedef struct emc_recording_handle *emc_recording;
typedef struct emc_profile_handle *emc_profile;
typedef struct emc_gradient_handle *emc_gradient;
typedef struct emc_model_handle *emc_model;
typedef struct emc_sparse_handle *emc_sparse;

/* -- Devices -- */

typedef struct emc_limit {
  const char *name; /* Such as "max_storage_buffer_binding_size". */
  uint64_t value;
} emc_limit;

typedef struct emc_device_options {
  size_t size;         /* sizeof(emc_device_options) */
  const char *adapter; /* A part of a name, or an index such as "1". By default the best. */
  const char *backend; /* "vulkan", "metal", "dx12" or "opengl". */
  const emc_limit *limits; /* Limits to lower. */
  size_t limit_count;
  uint64_t memory_limit; /* In bytes. */
  uint32_t portable;     /* Not zero: start from the limits that every WebGPU device has. */
  uint32_t low_power;    /* Not zero: prefer an integrated GPU. */
  const char *implementation; /* "wgpu", the default, or "dawn". */
} emc_device_options;

/* A product of an m x k and a k x n subgroup matrix. The types are WGSL's, such as "f16". */
typedef struct emc_matrix_shape {
  uint32_t m, n, k;
  const char *component;
  const char *result;
} emc_matrix_shape;

/* Bytes of device memory. */
typedef struct emc_memory {
  uint64_t in_use;
  uint64_t cached;
  uint64_t peak;
} emc_memory;

emc_status emc_device_create(const emc_device_options *options, emc_device *device);
/* A handle to the device that the whole process shares, Python's default_device(). */
emc_status emc_device_default(emc_device *device);
/* A handle to a device that the EMCompute 6 functions made. */
emc_status emc_device_from_index(uintptr_t index, emc_device *device);
/* The strings last as long as the process. */
emc_status emc_device_info(emc_device device, GPUDeviceInfo *info);
/* "wgpu" or "dawn". This and the shapes last as long as the process too. */
emc_status emc_device_implementation(emc_device device, const char **name);
emc_status emc_device_matrix_shapes(emc_device device, const emc_matrix_shape **shapes,
                                    size_t *count);
emc_status emc_device_limit(emc_device device, const char *name, uint64_t *value);
emc_status emc_device_has_feature(emc_device device, const char *name, bool *has);
emc_status emc_device_memory(emc_device device, emc_memory *memory);
/* Submits the queued work without waiting. */
emc_status emc_device_flush(emc_device device);
/* Waits for all queued work, and completes the asynchronous reads. */
emc_status emc_device_synchronize(emc_device device);
/* Gives cached memory back to the driver. */
emc_status emc_device_trim(emc_device device);
/* Frees all of the device's memory. Any later use of it or of its arrays is an error. */
emc_status emc_device_close(emc_device device);
emc_status emc_device_free(emc_device device);

/* -- Arrays -- */

enum { EMC_MAX_RANK = 8 };

typedef enum emc_dtype {
  /* Bytes of no type, which bind to any declaration. An array of n structs has the shape
   * {n, sizeof(struct)}; slicing its second axis and emc_array_view give one member. */
  EMC_RAW = 1,
  EMC_BOOL = 2,
  EMC_INT8 = 3,
  EMC_UINT8 = 4,
  EMC_INT16 = 5,
  EMC_UINT16 = 6,
  EMC_INT32 = 7,
  EMC_UINT32 = 8,
  EMC_INT64 = 9,
  EMC_UINT64 = 10,
  EMC_FLOAT16 = 11,
  EMC_FLOAT32 = 12,
  EMC_FLOAT64 = 13,
  /* Two floats or two doubles, the real part first, as in C99's _Complex and std::complex. */
  EMC_COMPLEX64 = 14,
  EMC_COMPLEX128 = 15,
  /* The high half of a float. Operations compute it in float32. */
  EMC_BFLOAT16 = 16
} emc_dtype;

typedef struct emc_layout {
  emc_dtype dtype;
  uint32_t rank;
  int64_t shape[8];
  int64_t strides[8]; /* In bytes. */
  uint64_t bytes;     /* Of all elements: the size that reads and writes take. */
} emc_layout;

/* Host data is in C order and is copied before the call returns. NULL and 0 give zeros. */
emc_status emc_array_create(emc_device device, emc_dtype dtype, const int64_t *shape, size_t rank,
                            const void *data, size_t size, emc_array *array);
emc_status emc_array_layout(emc_array array, emc_layout *layout);
/* A new handle to the array's device. */
emc_status emc_array_device(emc_array array, emc_device *device);
/* `size` must be that of the whole array; to write or read a part, take a view. */
emc_status emc_array_write(emc_array array, const void *data, size_t size);
emc_status emc_array_read(emc_array array, void *data, size_t size);
/* Takes the values at this point of the queue. `data` is filled by the call that finds the event
 * done, or by emc_device_synchronize, and must last until then. Freeing the event before that
 * cancels the read. `event` may be NULL. */
emc_status emc_array_read_async(emc_array array, void *data, size_t size, emc_event *event);
/* Sets every element to the `size` bytes of one. With EMC_RAW, those may be a whole last axis. */
emc_status emc_array_fill(emc_array array, const void *value, size_t size);
/* Copies on the device, broadcasting `source`. The two may overlap. */
emc_status emc_array_copy(emc_array target, emc_array source);
/* A contiguous copy, on this or another device. */
emc_status emc_array_clone(emc_array array, emc_device device, emc_array *clone);
/* One array of a .npz or .safetensors file, or with a NULL `name`, that of a .npy file. */
emc_status emc_array_load(emc_device device, const char *path, const char *name, emc_array *array);

/* Views share the array's memory. Axes may count from the end, as -1.
 * A slice has the elements start, start + step, ... short of stop, which must all exist. */
emc_status emc_array_slice(emc_array array, int32_t axis, int64_t start, int64_t stop,
                           int64_t step, emc_array *view);
/* One position along an axis, which the view no longer has. */
emc_status emc_array_select(emc_array array, int32_t axis, int64_t index, emc_array *view);
/* One length may be -1. It is an error if the strides allow no view: clone first. */
emc_status emc_array_reshape(emc_array array, const int64_t *shape, size_t rank, emc_array *view);
emc_status emc_array_permute(emc_array array, const int32_t *axes, size_t rank, emc_array *view);
emc_status emc_array_broadcast(emc_array array, const int64_t *shape, size_t rank,
                               emc_array *view);
/* The same bytes as another type; the last axis changes its length to suit. */
emc_status emc_array_view(emc_array array, emc_dtype dtype, emc_array *view);
emc_status emc_array_free(emc_array array);

/* -- Textures and samplers -- */

typedef struct emc_texture_options {
  size_t size; /* sizeof(emc_texture_options) */
  /* "2d-array", "cube" or "cube-array". By default "1d", "2d" or "3d", by the rank. */
  const char *dimension;
  uint64_t mip_levels;
} emc_texture_options;

typedef struct emc_texture_info {
  const char *format; /* These two last as long as the process. */
  const char *dimension;
  emc_dtype dtype; /* Of a channel. */
  uint32_t channels;
  uint32_t mip_levels;
  uint32_t rank;
  int64_t shape[3];
  uint64_t bytes; /* Of the first mip level: the size that reads and writes take. */
} emc_texture_info;

/* A texture of zeros. `format` is WebGPU's name, such as "rgba8unorm", and `shape` is
 * {height, width}, with any depth or count of layers before them. */
emc_status emc_texture_create(emc_device device, const char *format, const int64_t *shape,
                              size_t rank, const emc_texture_options *options,
                              emc_texture *texture);
/* A copy of an array whose last axis is the channels. `format` and `dimension` may be NULL. */
emc_status emc_texture_from_array(emc_array array, const char *format, const char *dimension,
                                  emc_texture *texture);
emc_status emc_texture_describe(emc_texture texture, emc_texture_info *info);
/* These four work on the first mip level. Host data has no gaps between its rows. */
emc_status emc_texture_write(emc_texture texture, const void *data, size_t size);
emc_status emc_texture_read(emc_texture texture, void *data, size_t size);
emc_status emc_texture_write_array(emc_texture texture, emc_array source);
emc_status emc_texture_to_array(emc_texture texture, emc_array *array);
/* One mip level, as a texture that shares the memory. */
emc_status emc_texture_level(emc_texture texture, uint32_t number, emc_texture *level);
emc_status emc_texture_free(emc_texture texture);

/* `filter` is "linear" or "nearest", and `address` is "clamp", "repeat" or "mirror". NULL means
 * the first of them. A sampler suits any device. */
emc_status emc_sampler_create(const char *filter, const char *address, emc_sampler *sampler);
emc_status emc_sampler_free(emc_sampler sampler);

/* -- Kernels -- */

/* The WGSL text that replaces {{name}}, or the macro `name`. A macro's NULL text means 1. */
typedef struct emc_template {
  const char *name;
  const char *text;
} emc_template;

/* The value of an override, by its name or its id in decimal. */
typedef struct emc_constant {
  const char *name;
  double value;
} emc_constant;

typedef struct emc_kernel_options {
  size_t size;             /* sizeof(emc_kernel_options) */
  const char *entry_point; /* Needed only if the source has several. */
  const char *name;        /* For errors and profiles. */
  const emc_template *templates;
  size_t template_count;
  const emc_constant *constants;
  size_t constant_count;
  /* "bounds"; "debug", which reports an index out of range and stops an endless loop; or "none". */
  const char *checks;
  const emc_template *defines;
  size_t define_count;
  const char *const *include_dirs; /* Where #include looks. */
  size_t include_dir_count;
} emc_kernel_options;

/* A buffer or an immediate that the source declares, or a texture or a sampler that it uses. */
typedef struct emc_binding {
  const char *name;
  const char *type;          /* As WGSL writes it. */
  const char *address_space; /* "storage", "uniform", "immediate" or "handle". */
  const char *access;        /* "read", "read_write", or for a texture "write". */
  uint32_t group;
  uint32_t binding;
  /* A buffer has `size` bytes, and if it ends in a run-time sized array, `stride` more for each
   * element of that. */
  uint64_t size;
  uint64_t stride;
  bool used;    /* Whether the entry point takes an argument for it. */
  bool written; /* Whether the entry point may write it. */
} emc_binding;

typedef enum emc_argument_kind {
  EMC_ARGUMENT_ARRAY = 1,
  /* Converted to the binding's scalar type, which must be able to hold it. */
  EMC_ARGUMENT_NUMBER = 2,
  /* Host bytes in WGSL's layout, copied before the call returns. `integer` is 0, or the size of the
   * type that `data` points to; `number` is then 1 if that type is float or double. */
  EMC_ARGUMENT_VALUE = 3,
  /* Like VALUE, but if the kernel writes the bytes, the call waits and updates them. */
  EMC_ARGUMENT_MEMORY = 4,
  /* Like a number, but exact in 64 bits, and an integer to an operation's dtype rule, or
   * a bool if `dtype` is EMC_BOOL. */
  EMC_ARGUMENT_INTEGER = 5,
  /* The next two are only for operations. `data` is a string, such as a dtype's name. */
  EMC_ARGUMENT_TEXT = 6,
  /* `data` is `size` bytes of int64_t, such as axes or a shape. */
  EMC_ARGUMENT_INTEGERS = 7,
  /* For these two, `data` is the handle. */
  EMC_ARGUMENT_TEXTURE = 8,
  EMC_ARGUMENT_SAMPLER = 9,
  /* Like VALUE and MEMORY, for items of `integer` bytes each. That size has to suit the binding's
   * stride, and a dtype other than EMC_RAW has to occur in its type. For a kernel, an item may be a
   * row of that dtype. */
  EMC_ARGUMENT_VALUE_ITEMS = 10,
  EMC_ARGUMENT_MEMORY_ITEMS = 11,
  /* `number` is the real part, and `integer` has the bits of the imaginary one, a double. A kernel
   * takes it as a vector or a struct of two floats. */
  EMC_ARGUMENT_COMPLEX = 12,
  EMC_ARGUMENT_SPARSE = 13 /* `data` is an emc_sparse. Only operations take one. */
} emc_argument_kind;

/* What one binding gets; the emc_argument_* functions make one. Arguments whose name is NULL
 * come first, and go to the bindings in use in the order of emc_kernel_bindings. */
typedef struct emc_argument {
  const char *name;
  emc_argument_kind kind;
  emc_dtype dtype; /* Of host bytes. Unless EMC_RAW, it is checked against the declaration. */
  emc_array array;
  double number;
  int64_t integer;
  const void *data;
  size_t size;
} emc_argument;

emc_status emc_kernel_create(emc_device device, const char *source,
                             const emc_kernel_options *options, emc_kernel *kernel);
/* Like emc_kernel_create, from a file, whose folder is the first where #include looks. On Windows,
 * `path` is in UTF-8. */
emc_status emc_kernel_load(emc_device device, const char *path, const emc_kernel_options *options,
                           emc_kernel *kernel);
/* A handle to a kernel that register_computing_kernel_code made. */
emc_status emc_kernel_from_index(uintptr_t device_index, uintptr_t kernel_index,
                                 emc_kernel *kernel);
/* `size` has room for three. */
emc_status emc_kernel_workgroup_size(emc_kernel kernel, uint32_t *size);
/* In (group, binding) order, with the immediates last. The list lasts until the handle is freed. */
emc_status emc_kernel_bindings(emc_kernel kernel, const emc_binding **bindings, size_t *count);
/* Launches x * y * z threads, rounded up to whole workgroups. `event` may be NULL. */
emc_status emc_kernel_run(emc_kernel kernel, uint64_t x, uint64_t y, uint64_t z,
                          const emc_argument *arguments, size_t count, emc_event *event);
/* Like emc_kernel_run, with counts of workgroups. */
emc_status emc_kernel_dispatch(emc_kernel kernel, uint64_t x, uint64_t y, uint64_t z,
                               const emc_argument *arguments, size_t count, emc_event *event);
/* These take the counts from an array of one to three integers, read when the launch runs. */
emc_status emc_kernel_run_indirect(emc_kernel kernel, emc_array threads,
                                   const emc_argument *arguments, size_t count, emc_event *event);
emc_status emc_kernel_dispatch_indirect(emc_kernel kernel, emc_array workgroups,
                                        const emc_argument *arguments, size_t count,
                                        emc_event *event);
emc_status emc_kernel_free(emc_kernel kernel);

/* -- Modules --
 *
 * A source with many entry points, read and checked once. Its options hold for each of its kernels,
 * and name no entry point. */

emc_status emc_module_create(emc_device device, const char *source,
                             const emc_kernel_options *options, emc_module *module);
emc_status emc_module_load(emc_device device, const char *path, const emc_kernel_options *options,
                           emc_module *module);
/* In the source's order. The list lasts until the handle is freed. */
emc_status emc_module_entry_points(emc_module module, const char *const **names, size_t *count);
/* Compiles an entry point, which may be NULL if there is only one. `options` may set a name, and
 * constants that add to the module's. */
emc_status emc_module_kernel(emc_module module, const char *entry_point,
                             const emc_kernel_options *options, emc_kernel *kernel);
emc_status emc_module_free(emc_module module);

/* -- Operations --
 *
 * They take and give arrays as the Python functions of the same names do: an argument with no name
 * is positional, and one with a name is a keyword, such as "axis" or "out". `result_count` must be
 * the number of results; each is a new handle. With "out", it may be 0. */

/* Operations wait until something needs their results, so that they can share kernels. This queues
 * the work behind some arrays, and does not wait for it. */
emc_status emc_array_eval(const emc_array *arrays, size_t count);
/* Writes named arrays to a .npz or .safetensors file, or one without a name to a .npy file. */
emc_status emc_array_save(const char *path, const emc_argument *arrays, size_t count);
/* One operation by its name: "add", "sum", "astype", "concat", "matmul", "dense"... */
emc_status emc_array_apply(const char *name, const emc_argument *arguments, size_t count,
                           emc_array *results, size_t result_count);
/* An expression in Python's syntax, such as "relu(a[1:] @ b + c)", as few kernels. Its variables are
 * the arguments' names, and commas separate several results. Statements such as "x += a * p;" may
 * come before it, or stand alone. It is checked against the table of operations, never run as Python.
 * An argument "out" takes the result. If the expression reads "out", that is so only with a
 * `result_count` of 0. */
emc_status emc_array_evaluate(const char *expression, const emc_argument *arguments, size_t count,
                              emc_array *results, size_t result_count);

/* -- Events -- */

emc_status emc_event_done(emc_event event, bool *done);
/* `timeout` is in seconds, or negative for none. */
emc_status emc_event_wait(emc_event event, double timeout);
emc_status emc_event_free(emc_event event);

/* -- Recordings --
 *
 * Between begin and end, the calling thread's launches, fills and device copies are captured and
 * not run. Host values are frozen; reading or writing an array from the host is an error. */

emc_status emc_recording_begin(emc_recording *recording);
emc_status emc_recording_end(emc_recording recording);
/* Queues the work on the same arrays, which the recording keeps alive. `event` may be NULL. */
emc_status emc_recording_replay(emc_recording recording, uint64_t times, emc_event *event);
/* Also ends a recording that this thread is still making. */
emc_status emc_recording_free(emc_recording recording);

/* -- Gradients --
 *
 * Between begin and end, the operations on some arrays are noted, to be differentiated in reverse. */

/* Gives `count` copies of arrays of floats, which are the caller's to compute with and to free.
 * Whatever follows from those cannot be read before the end, unless through "stop_gradient". */
emc_status emc_gradient_begin(const emc_array *arrays, size_t count, emc_array *copies,
                              emc_gradient *gradient);
/* `result` is one real number. Gives its gradient by each of the copies, as `count` new arrays. */
emc_status emc_gradient_end(emc_gradient gradient, emc_array result, emc_array *gradients,
                            size_t count);
/* Also ends one that has not ended. */
emc_status emc_gradient_free(emc_gradient gradient);

/* -- Sparse matrices --
 *
 * They are in compressed sparse rows. The operations "sparse.matmul", "sparse.cg" and others, and
 * expressions, take one through emc_argument_sparse. Making one waits, to check its indices. */

/* From the three vectors of the format. The matrix shares `data`, and copies the others. */
emc_status emc_sparse_create(emc_array data, emc_array indices, emc_array indptr, int64_t rows,
                             int64_t columns, emc_sparse *matrix);
/* From values and their places, in any order. The values for one place are added up. */
emc_status emc_sparse_assemble(emc_array data, emc_array row_indices, emc_array column_indices,
                               int64_t rows, int64_t columns, emc_sparse *matrix);
emc_status emc_sparse_from_array(emc_array dense, emc_sparse *matrix);
/* The value of an expression that gives a sparse matrix, such as "A.T" or "2 * A - B". */
emc_status emc_sparse_evaluate(const char *expression, const emc_argument *arguments, size_t count,
                               emc_sparse *matrix);
/* `shape` has room for two. */
emc_status emc_sparse_shape(emc_sparse matrix, int64_t *shape);
emc_status emc_sparse_free(emc_sparse matrix);

/* -- Models --
 *
 * ONNX files. They need the extra `emcompute[onnx]`, or a bundle that was made with --onnx. */

/* The error names every operator that cannot be run. */
emc_status emc_model_load(emc_device device, const char *path, emc_model *model);
/* The names, in the model's order. They last until the handle is freed. */
emc_status emc_model_inputs(emc_model model, const char *const **names, size_t *count);
emc_status emc_model_outputs(emc_model model, const char *const **names, size_t *count);
/* Queues a run, and gives a new array for each of the model's outputs. An input is an array, or host
 * items if the model leaves at most one length open. Those without a name go in the model's order. */
emc_status emc_model_run(emc_model model, const emc_argument *inputs, size_t count,
                         emc_array *outputs, size_t output_count);
emc_status emc_model_free(emc_model model);

/* -- Profiles --
 *
 * Between begin and end, the calling thread's launches are timed by the GPU's clock. */

typedef struct emc_timing {
  const char *name;
  double start; /* Seconds since the first launch on its device. */
  double seconds;
} emc_timing;

typedef struct emc_transfer {
  const char *direction; /* "upload" or "download". */
  uint64_t bytes;
} emc_transfer;

typedef struct emc_compilation {
  const char *name;
  double seconds; /* On the host. */
} emc_compilation;

emc_status emc_profile_begin(emc_profile *profile);
/* Waits for the launches. */
emc_status emc_profile_end(emc_profile profile);
/* The lists and the table last until the profile is freed. */
emc_status emc_profile_timings(emc_profile profile, const emc_timing **timings, size_t *count);
emc_status emc_profile_transfers(emc_profile profile, const emc_transfer **transfers, size_t *count);
emc_status emc_profile_compilations(emc_profile profile, const emc_compilation **compilations,
                                    size_t *count);
emc_status emc_profile_table(emc_profile profile, const char **table);
/* Writes a trace in Chrome's format. */
emc_status emc_profile_save(emc_profile profile, const char *path);
/* Also ends a profile that this thread is still making. */
emc_status emc_profile_free(emc_profile profile);
