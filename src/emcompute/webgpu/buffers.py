"""Device buffers, and the staging buffers that the host can map."""

from functools import partial

from .._interruptions import Action, uninterrupted
from .context import Context, Resource
from .native import NULL, CData, ffi

# webgpu.h fixes these for every implementation.
_MAP_READ, _MAP_WRITE, _COPY_FROM, _COPY_TO, _UNIFORM, _STORAGE = 1, 2, 4, 8, 0x40, 0x80
_INDIRECT, _QUERY_RESOLVE = 0x100, 0x200
_MAPPED = [1]

DEVICE_USAGE = _STORAGE | _UNIFORM | _COPY_FROM | _COPY_TO
INDIRECT_USAGE = DEVICE_USAGE | _INDIRECT
TIMESTAMP_USAGE = _QUERY_RESOLVE | _COPY_FROM | _STORAGE

_buffer = ffi.buffer


class Buffer(Resource):
    """Memory on the device. `size` is a multiple of 4 and not zero."""

    __slots__ = ("size",)

    def __init__(
        self, context: Context, size: int, usage: int = DEVICE_USAGE, chain: CData = NULL
    ) -> None:
        super().__init__(context, "Buffer", nextInChain=chain, usage=usage, size=size)
        self.size = size


class Stage(Buffer):
    """A buffer that the host and the GPU take turns to use, for one direction of transfer.

    To use it, take the actions of `mapping`, poll until `answered` is set, use `memory`, take those
    of `unmapping`, and submit. Whoever asks for a mapping must keep the stage until it is answered.
    """

    __slots__ = ("_callback", "_info", "_mode", "_range", "answered", "upload")

    def __init__(self, context: Context, size: int, upload: bool, bindable: bool = False) -> None:
        lib, usage = context.lib, _MAP_WRITE | _COPY_FROM if upload else _MAP_READ | _COPY_TO
        super().__init__(context, size, usage | (_STORAGE | _UNIFORM if bindable else 0))
        self.upload = upload
        #: Holds the status of the last mapping, from its answer to the unmapping.
        self.answered: list[int] = []
        self._mode = lib.WGPUMapMode_Write if upload else lib.WGPUMapMode_Read
        self._range = lib.wgpuBufferGetMappedRange if upload else lib.wgpuBufferGetConstMappedRange
        self._info, self._callback = context.library.callback_info(
            "WGPUBufferMapCallback", "int", self.answered.append
        )

    def mapping(self) -> list[Action]:
        """The actions that ask to map the buffer once the submitted work has finished with it."""
        ask = self.context.lib.wgpuBufferMapAsync
        return [partial(ask, self.handle, self._mode, 0, self.size, self._info)]

    def unmapping(self) -> list[Action]:
        """The actions that hand a mapped buffer back to the GPU."""
        return [self.answered.clear, partial(self.context.lib.wgpuBufferUnmap, self.handle)]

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


class HostBuffer:
    """A host-visible buffer: kernels can bind it, and the host uses it without mapping it."""

    __slots__ = ("_memory", "_owner", "handle", "size")

    def __init__(self, context: Context, size: int, upload: bool) -> None:
        if imported := context.library.host_memory(size):
            chain, memory = imported
            owner = Buffer(context, len(memory), DEVICE_USAGE, context.ffi.addressof(chain.chain))
        else:
            owner = Stage(context, size, upload, bindable=True)
            owner.map_now()
            memory = owner.memory()
            owner.unmap()
        self._owner, self._memory, self.handle, self.size = owner, memory[:size], owner.handle, size

    def memory(self) -> memoryview:
        return self._memory
