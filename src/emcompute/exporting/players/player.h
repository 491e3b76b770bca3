/* @NAME@, as EMCompute exported it. It needs wgpu-native, and no Python.
 *
 *   cc app.c DIR/@NAME@.c -IDIR -LDIR -Wl,-rpath,DIR -lwgpu_native
 *
 * A function that gives an int gives 0 for success. One thread at a time may use an instance. */

#ifndef EMC_EXPORT_@NAME@_H
#define EMC_EXPORT_@NAME@_H

#include <stdint.h>

#include "webgpu.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct @NAME@ @NAME@;

/* Opens the best GPU. `data_file` is the path of @NAME@.bin. */
int @NAME@_create(const char *data_file, struct @NAME@ **made);
/* Runs once, and waits. The arrays are in C order:
@PORTS@ */
int @NAME@_run(struct @NAME@ *@PARAMETERS@);
void @NAME@_free(struct @NAME@ *);
/* Why this thread's last call failed. */
const char *@NAME@_last_error(void);

/* Uses a device of the application's, which has at least WebGPU's default limits. Features: @FEATURES@. */
int @NAME@_create_on(WGPUDevice device, const char *data_file, struct @NAME@ **made);
/* Adds one run to an encoder of that device, outside any pass. */
int @NAME@_encode(struct @NAME@ *, WGPUCommandEncoder encoder);
/* The buffer of an input or a result, by its name above; or NULL. The values start at 0. It can be
 * copied and bound as storage or as vertices, and lasts as long as the instance. */
WGPUBuffer @NAME@_buffer(struct @NAME@ *, const char *name);
/* Waits for the runs that were submitted, and fails if one met a fault, such as an index out of range. */
int @NAME@_check(struct @NAME@ *);

#ifdef __cplusplus
}
#endif

#endif
