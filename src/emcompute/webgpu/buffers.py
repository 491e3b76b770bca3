"""Device buffers, and the staging buffers that the host can map."""

from functools import partial

from .._interruptions import Step, uninterrupted
from .context import Context, Resource, quiet_callback
from .native import ffi, lib

_BINDING_USAGE = lib.WGPUBufferUsage_Storage | lib.WGPUBufferUsage_Uniform
_DEVICE_USAGE = _BINDING_USAGE | lib.WGPUBufferUsage_CopySrc | lib.WGPUBufferUsage_CopyDst
INDIRECT_USAGE = _DEVICE_USAGE | lib.WGPUBufferUsage_Indirect
_UPLOAD_USAGE = lib.WGPUBufferUsage_MapWrite | lib.WGPUBufferUsage_CopySrc
_DOWNLOAD_USAGE = lib.WGPUBufferUsage_MapRead | lib.WGPUBufferUsage_CopyDst
_MAPPED = [lib.WGPUMapAsyncStatus_Success]

_buffer = ffi.buffer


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

    The cycle is `mapping`, polls until `answered`, `memory`, `unmapping`, a submit. Whoever has
    asked for the mapping must keep the stage until it is answered.
    """

    __slots__ = ("_callback", "_info", "_mode", "_range", "answered", "upload")

    def __init__(self, context: Context, size: int, upload: bool, bindable: bool = False) -> None:
        usage = _UPLOAD_USAGE if upload else _DOWNLOAD_USAGE
        super().__init__(context, size, usage | (_BINDING_USAGE if bindable else 0))
        self.upload = upload
        #: Holds the status of the last mapping, from its answer to the unmapping.
        self.answered: list[int] = []
        self._mode = lib.WGPUMapMode_Write if upload else lib.WGPUMapMode_Read
        self._range = lib.wgpuBufferGetMappedRange if upload else lib.wgpuBufferGetConstMappedRange
        note = self.answered.append
        pointer, self._callback = quiet_callback("WGPUBufferMapCallback", "int", note)
        self._info = ffi.new(
            "WGPUBufferMapCallbackInfo *",
            {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": pointer},
        )[0]

    def mapping(self) -> list[Step]:
        """Asks for the memory once the submitted work has done with it."""
        return [partial(lib.wgpuBufferMapAsync, self.handle, self._mode, 0, self.size, self._info)]

    def unmapping(self) -> list[Step]:
        """Hands a mapped buffer to the GPU."""
        return [self.answered.clear, partial(lib.wgpuBufferUnmap, self.handle)]

    def map_now(self) -> None:
        """Map a stage that no submitted work uses."""
        self.context.mapping.add(self)
        uninterrupted(self.mapping())
        while not self.answered:
            self.context.poll()
        self.context.mapping.discard(self)

    def unmap(self) -> None:
        uninterrupted(self.unmapping())

    def memory(self) -> memoryview:
        """The mapped bytes, valid until they are unmapped."""
        if self.answered != _MAPPED:  # Asking for the range of an unmapped buffer aborts.
            self.context.lost = self.context.lost or "a staging buffer could not be mapped"
            self.context.check()
        return memoryview(_buffer(self._range(self.handle, 0, self.size), self.size))


class Mailbox:
    """A stage whose memory is used without mapping it, which `Context.binds_stages` vouches for.
    Kernels can bind it."""

    __slots__ = ("_memory", "_stage", "handle", "size")

    def __init__(self, context: Context, size: int, upload: bool) -> None:
        self._stage = stage = Stage(context, size, upload, bindable=True)
        self.handle, self.size = stage.handle, size
        stage.map_now()
        self._memory = stage.memory()
        stage.unmap()

    def memory(self) -> memoryview:
        return self._memory
