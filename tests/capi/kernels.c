/* Textures, launch sizes on the device, the preprocessor and debugging, from C. */

#include <stddef.h>

#include "check.h"

#define BAD(call, text) FAILS(call, EMC_ERROR_ARGUMENT, text)
#define MAIN "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u)"
#define OUTPUT "@group(0) @binding(0) var<storage, read_write> y: array<u32>;\n"

static emc_device device;

static emc_kernel compile(const char *source, const emc_kernel_options *options) {
  emc_kernel kernel;
  if (!device) OK(emc_device_create(NULL, &device));
  OK(emc_kernel_create(device, source, options, &kernel));
  return kernel;
}

CASE(textures) {
  const emc_kernel kernel = compile(
      "@group(0) @binding(0) var a: texture_2d<f32>; @group(0) @binding(1) var s: sampler;\n"
      "@group(1) @binding(0) var b: texture_storage_2d<r32float, write>;\n" MAIN
      "{ textureStore(b, id.xy, 255 * textureSampleLevel(a, s, vec2(1.3, f32(id.y) * 0.9), 0)); }",
      NULL);
  const uint8_t texels[6] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[2] = {2, 3}, large[2] = {4, 2};
  const emc_texture_options options = {.size = sizeof options, .mip_levels = 2};
  emc_texture a, whole, b, copy;
  emc_sampler sampler;
  emc_array array;
  emc_texture_info info;
  float found[2];
  OK(emc_texture_create(device, "r8unorm", shape, 2, NULL, &a));
  OK(emc_texture_create(device, "r32float", large, 2, &options, &whole));
  OK(emc_texture_level(whole, 1, &b));
  OK(emc_texture_free(whole));
  OK(emc_texture_describe(b, &info));
  CHECK(!strcmp(info.format, "r32float") && !strcmp(info.dimension, "2d") && info.bytes == 8);
  CHECK(info.rank == 2 && info.shape[0] == 2 && info.shape[1] == 1 && info.dtype == EMC_FLOAT32);
  BAD(emc_texture_write(a, texels, 5), "the texture has 6");
  OK(emc_texture_write(a, texels, sizeof texels));
  OK(emc_sampler_create("nearest", "repeat", &sampler));
  const emc_argument arguments[] = {emc_argument_texture(NULL, a), emc_argument_texture("b", b),
                                    emc_argument_sampler("s", sampler)};
  OK(emc_kernel_run(kernel, 1, 2, 1, arguments, 3, NULL));
  OK(emc_texture_to_array(b, &array));
  OK(emc_texture_from_array(array, NULL, NULL, &copy));
  OK(emc_texture_read(copy, found, sizeof found));
  CHECK((int)(found[0] + 0.5f) == 1 && (int)(found[1] + 0.5f) == 4);

  BAD(emc_texture_write_array(a, array), "takes uint8");
  BAD(emc_texture_create(device, "rgb", shape, 2, NULL, &copy), "no uncompressed colour format");
  BAD(emc_texture_create(device, NULL, shape, 2, NULL, &copy), "format is NULL");
  BAD(emc_sampler_create("cubic", NULL, &sampler), "filter is 'cubic'");
  BAD(emc_texture_free((emc_texture)array), "in place of an emc_texture");
  OK(emc_sampler_free(sampler));
  BAD(emc_kernel_run(kernel, 1, 2, 1, arguments, 3, NULL), "emc_sampler has been freed");
}

CASE(bindings) {
  const emc_kernel kernel = compile(
      "struct List { count: u32, points: array<vec3f> } var<immediate> k: vec2f;\n"
      "@group(1) @binding(2) var<storage, read_write> list: List;\n"
      "@group(0) @binding(7) var<uniform> unused: mat3x3f; @group(1) @binding(0) var t: texture_2d<u32>;\n"
      MAIN "{ list.count = textureLoad(t, vec2u(k), 0).x; }", NULL);
  const emc_binding *list;
  size_t count;
  OK(emc_kernel_bindings(kernel, &list, &count));
  CHECK(count == 4 && !strcmp(list[0].name, "unused") && !list[0].used && list[0].size == 48);
  CHECK(!strcmp(list[1].type, "texture_2d<u32>") && !strcmp(list[1].address_space, "handle"));
  CHECK(list[2].group == 1 && list[2].binding == 2 && list[2].size == 16 && list[2].stride == 16);
  CHECK(list[2].written && !strcmp(list[2].access, "read_write"));
  CHECK(!strcmp(list[3].address_space, "immediate") && list[3].size == 8 && !list[3].stride);
  BAD(emc_kernel_bindings(kernel, &list, NULL), "NULL");
}

CASE(counts_on_the_device) {
  const emc_kernel kernel = compile(OUTPUT MAIN "{ y[id.x]++; }", NULL);
  const int32_t three = 3, minus = -1;
  uint32_t y[5] = {0};
  emc_array count;
  const emc_argument argument = emc_argument_memory("y", y, sizeof y);
  OK(emc_array_create(device, EMC_INT32, NULL, 0, &three, sizeof three, &count));
  OK(emc_kernel_run_indirect(kernel, count, &argument, 1, NULL));
  OK(emc_kernel_dispatch_indirect(kernel, count, &argument, 1, NULL));
  OK(emc_array_write(count, &minus, sizeof minus));
  BAD(emc_kernel_run_indirect(kernel, count, &argument, 1, NULL), "was negative");
  CHECK(y[0] == 2 && y[2] == 2 && y[3] == 0);
}

CASE(debugging_and_macros) {
  const emc_template defines[] = {{"SHIFT", "2"}, {"STRICT", NULL}};
  const char *const folders[] = {"nowhere", "."};
  emc_kernel_options options = {.size = sizeof options, .checks = "debug", .defines = defines,
                                .define_count = 2, .include_dirs = folders, .include_dir_count = 2};
  FILE *file = fopen("output.wgsl", "w");
  CHECK(file && fputs(OUTPUT, file) >= 0 && !fclose(file));
  const char *source = "#include \"output.wgsl\"\n" MAIN "{\ny[id.x + SHIFT] = 1u;\n"
                       "#if STRICT\nassert(id.y == 0u);\n#endif\n}";
  const emc_kernel kernel = compile(source, &options);
  uint32_t y[3] = {0};
  const emc_argument argument = emc_argument_memory("y", y, sizeof y);
  BAD(emc_kernel_run(kernel, 2, 1, 1, &argument, 1, NULL), "main:3:1: index 3 into 'y'");
  FAILS(emc_kernel_run(kernel, 1, 2, 1, &argument, 1, NULL), EMC_ERROR_ASSERTION, "main:5:1");
  CHECK(y[2] == 0);
  emc_kernel other;
  options.checks = "all";
  BAD(emc_kernel_create(device, source, &options, &other), "checks is 'all'");
  options.size = offsetof(emc_kernel_options, checks); /* As version 7.0 had it. */
  FAILS(emc_kernel_create(device, source, &options, &other), EMC_ERROR_COMPILE, "no file");
}

CASE(files_and_modules) {
  FILE *file = fopen("two.wgsl", "wb");
  CHECK(file && fputs("\xef\xbb\xbf#include \"output.wgsl\"\r\noverride by = 2u;\r\n" MAIN "{ y[0] += by; }\r\n"
                      "@compute @workgroup_size(N) fn scale() { y[0] *= by; }", file) >= 0 && !fclose(file));
  CHECK((file = fopen("output.wgsl", "w")) && fputs(OUTPUT, file) >= 0 && !fclose(file));
  const emc_template define = {"N", "1"};
  const emc_constant ten = {"by", 10};
  emc_kernel_options options = {.size = sizeof options, .defines = &define, .define_count = 1};
  const emc_kernel_options own = {.size = sizeof own, .constants = &ten, .constant_count = 1};
  emc_module module, other;
  emc_kernel kernels[3];
  const char *const *names;
  size_t count;
  OK(emc_device_create(NULL, &device));
  OK(emc_module_load(device, "two.wgsl", &options, &module));
  OK(emc_module_entry_points(module, &names, &count));
  CHECK(count == 2 && !strcmp(names[0], "main") && !strcmp(names[1], "scale"));
  OK(emc_module_kernel(module, names[0], NULL, &kernels[0]));
  OK(emc_module_kernel(module, names[1], &own, &kernels[1]));
  BAD(emc_module_kernel(module, "main", &options, &kernels[2]), "not defines");
  BAD(emc_module_kernel(module, NULL, NULL, &kernels[2]), "name one of the entry points");
  OK(emc_module_free(module));
  BAD(emc_module_entry_points(module, &names, &count), "emc_module has been freed");
  options.entry_point = "scale";
  OK(emc_kernel_load(device, "two.wgsl", &options, &kernels[2]));
  uint32_t y = 1;
  const emc_argument argument = emc_argument_memory("y", &y, sizeof y);
  for (int i = 0; i < 3; i++) OK(emc_kernel_run(kernels[i], 1, 1, 1, &argument, 1, NULL));
  CHECK(y == 60);

  BAD(emc_module_load(device, "two.wgsl", &options, &other), "takes no entry_point");
  BAD(emc_kernel_load(device, "gone.wgsl", NULL, kernels), "cannot read gone.wgsl");
  BAD(emc_kernel_load(device, NULL, NULL, kernels), "path is NULL");
  BAD(emc_kernel_create(device, "two.wgsl", NULL, kernels), "emc_kernel_load");
  FAILS(emc_module_load(device, "two.wgsl", NULL, &other), EMC_ERROR_COMPILE, "two.wgsl:4:26");
  FAILS(emc_module_create(device, "\x03\x02#\x07\0\0\1", NULL, &other), EMC_ERROR_COMPILE, "is SPIR-V");
}

CASE(printing) {
  const emc_kernel kernel = compile(MAIN "{ printf(\"kernel %u\", id.x); }", NULL);
  puts("before");
  OK(emc_kernel_run(kernel, 1, 1, 1, NULL, 0, NULL));
  OK(emc_device_synchronize(device));
}

CASE(a_fault_that_nobody_waits_for) {
  const emc_kernel kernel = compile(MAIN "{ assert(id.x < 3u); }", NULL);
  OK(emc_kernel_run(kernel, 4, 1, 1, NULL, 0, NULL));
}
