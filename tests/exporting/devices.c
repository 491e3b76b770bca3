/* Two exports in one program, on a device that suits neither. It prints their errors. */

#include <stdio.h>

#include "demanding.h"
#include "plain.h"

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView why, void *into, void *unused) {
  (void)status, (void)why, (void)unused;
  *(WGPUAdapter *)into = adapter;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView why, void *into, void *unused) {
  (void)status, (void)why, (void)unused;
  *(WGPUDevice *)into = device;
}

int main(void) {
  WGPUAdapter adapter;
  WGPUDevice device;
  WGPULimits limits = {0};
  wgpuInstanceRequestAdapter(wgpuCreateInstance(NULL), NULL, (WGPURequestAdapterCallbackInfo){.callback = on_adapter, .userdata1 = &adapter});
  wgpuAdapterGetLimits(adapter, &limits);
  limits.maxComputeWorkgroupSizeX = 8;
  wgpuAdapterRequestDevice(adapter, &(WGPUDeviceDescriptor){.requiredLimits = &limits}, (WGPURequestDeviceCallbackInfo){.callback = on_device, .userdata1 = &device});
  demanding *first;
  plain *second;
  if (!demanding_create_on(device, "demanding/demanding.bin", &first) || first) return 1;
  printf("%s\f", demanding_last_error());
  if (!plain_create_on(device, "plain/plain.bin", &second)) return 1;
  printf("%s\f", plain_last_error());
  if (plain_create("plain/plain.bin", &second) || !plain_run(second, NULL, NULL)) return 1;
  printf("%s\f", plain_last_error());
  if (!plain_buffer(second, "x") || plain_buffer(second, "xx")) return 1;
  printf("%s", plain_last_error());
  plain_free(second);
  return 0;
}
