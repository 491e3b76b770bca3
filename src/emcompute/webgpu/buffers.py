"""Device buffers, and the staging buffers that the host can map."""

from .context import Context, Resource, status_callback
from .native import ffi, lib

_BINDING_USAGE = lib.WGPUBufferUsage_Storage | lib.WGPUBufferUsage_Uniform
_DEVICE_USAGE = _BINDING_USAGE | lib.WGPUBufferUsage_CopySrc | lib.WGPUBufferUsage_CopyDst
INDIRECT_USAGE = _DEVICE_USAGE | lib.WGPUBufferUsage_Indirect
_UPLOAD_USAGE = lib.WGPUBufferUsage_MapWrite | lib.WGPUBufferUsage_CopySrc
_DOWNLOAD_USAGE = lib.WGPUBufferUsage_MapRead | lib.WGPUBufferUsage_CopyDst
_MAPPED = [lib.WGPUMapAsyncStatus_Success]

_buffer = ffi.buffer
_unmap = lib.wgpuBufferUnmap


class Buffer(Resource):
    """Memory on the device. `size` is a multiple of 4 and not zero."""

    __slots__ = ("size",)

    def __init__(self, context: Context, size: int, usage: int = _DEVICE_USAGE) -> None:
        descriptor = ffi.new("WGPUBufferDescriptor *", {"usage": usage, "size": size})
        handle = lib.wgpuDeviceCreateBuffer(context.device, descriptor)
        super().__init__(context, handle, lib.wgpuBufferRelease)
        self.size = size


class Stage(Buffer):
    """A buffer that the host and the GPU take turns to use, for one direction of transfer.

    The cycle is `request_map`, polls until `answered`, `memory`, `unmap`, a submit. Each step
    notes itself just before its native call, where Python raises no KeyboardInterrupt, so an
    interrupted cycle can be gone through again.
    """

    __slots__ = ("_callback", "_info", "_mode", "_range", "_requested", "answered", "upload")

    def __init__(self, context: Context, size: int, upload: bool, bindable: bool = False) -> None:
        usage = _UPLOAD_USAGE if upload else _DOWNLOAD_USAGE
        super().__init__(context, size, usage | (_BINDING_USAGE if bindable else 0))
        self.upload = upload
        #: Holds the status of the last `request_map`, once there is one.
        self.answered: list[int] = []
        self._requested = False
        self._mode = lib.WGPUMapMode_Write if upload else lib.WGPUMapMode_Read
        self._range = lib.wgpuBufferGetMappedRange if upload else lib.wgpuBufferGetConstMappedRange
        pointer, self._callback = status_callback("WGPUBufferMapCallback", self.answered)
        self._info = ffi.new(
            "WGPUBufferMapCallbackInfo *",
            {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": pointer},
        )[0]

    def request_map(self) -> None:
        """Ask for the memory once the submitted work has done with it."""
        if not self._requested:
            self.context.mapping.add(self)
            self._requested = True
            lib.wgpuBufferMapAsync(self.handle, self._mode, 0, self.size, self._info)

    @property
    def waiting(self) -> bool:
        return self._requested and not self.answered

    def memory(self) -> memoryview:
        """The mapped bytes, valid until `unmap`."""
        if self.answered != _MAPPED:  # Asking for the range of an unmapped buffer aborts.
            self.context.lost = self.context.lost or "a staging buffer could not be mapped"
            self.context.check()
        return memoryview(_buffer(self._range(self.handle, 0, self.size), self.size))

    def unmap(self) -> None:
        """Hand the buffer to the GPU."""
        if self._requested:
            del self.answered[:]
            self._requested = False
            _unmap(self.handle)
