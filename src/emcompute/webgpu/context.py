"""A native device: its lock, its errors, and the lifetime of what is made on it."""

import _thread
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .. import _platform
from .._interruptions import Action, if_permitted
from ..errors import DeviceLostError, EMComputeError, NoDeviceError, OutOfMemoryError
from .adapters import Adapter
from .native import CData
from .threads import on_deep_stack, refuse_after_fork

T = TypeVar("T")

_NO_MEMORY = re.compile(r"In wgpuDeviceCreate\w+\s+Not enough memory left")
_ASSEMBLY_WARNING = re.compile(r"line \d+, column \d+:  warning: .*\n")


class NativeError(EMComputeError):
    """The native library refused something that our own validation let through."""


class Context:
    """The native device of an adapter, with its full limits. Hold `lock` for every use."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.library = library = adapter.library
        self.ffi, self.lib = ffi, lib = library.ffi, library.lib
        self.lock = library.lock_for(adapter.info)
        feature = library.host_buffer_feature(adapter.info)
        self._extra_features = [feature] if feature and adapter.has(feature) else []
        #: Whether `HostBuffer` works: kernels can bind memory that the host keeps a pointer to.
        self.has_host_buffers = bool(self._extra_features)
        #: Why the device is gone, once it is.
        self.lost: str | None = None
        #: Reported errors. Only they reveal a failed call, whose handle is invalid but not NULL.
        self.errors: list[tuple[int, str]] = []
        #: A separate list of errors for each thread that is compiling without the lock, by its id.
        self._compile_errors: dict[int, list[tuple[int, str]]] = {}
        #: Calls that release handles. Finalizers run at any moment, so they only queue.
        self.garbage: dict[Action, CData] = {}
        #: The stages whose map callback may still run, and which therefore must not be freed.
        self.mapping: set[Resource] = set()
        #: Keeps alive the callbacks that last as long as the device.
        self.callbacks: list[CData] = []
        self._on_error = ffi.callback(
            "WGPUUncapturedErrorCallback", self._note_error, onerror=self._note_interruption
        )
        self._on_lost = ffi.callback("WGPUDeviceLostCallback", self._note_loss)
        with self.lock:
            self.device = self._request_device()
            self.queue = lib.wgpuDeviceGetQueue(self.device)
        self._poll = library.poller(self.device)
        _immortal.append(self)

    def _request_device(self) -> CData:
        ffi, lib, text_of = self.ffi, self.lib, self.library.text_of
        keep: list[CData] = []
        replies: list[tuple[int, CData, str]] = []

        def reply(status: int, device: CData, message: CData, *_: CData) -> None:
            replies.append((status, device, text_of(message)))

        wanted = [*self.adapter.features.values(), *self._extra_features]
        features = ffi.new("WGPUFeatureName[]", wanted)
        descriptor = ffi.new("WGPUDeviceDescriptor *", [self.library.device_options(keep)])
        descriptor.requiredFeatureCount = len(features)
        descriptor.requiredFeatures = features
        descriptor.requiredLimits = self.adapter.native_limits
        mode = lib.WGPUCallbackMode_AllowSpontaneous
        descriptor.deviceLostCallbackInfo = {"mode": mode, "callback": self._on_lost}
        descriptor.uncapturedErrorCallbackInfo.callback = self._on_error
        callback = ffi.callback("WGPURequestDeviceCallback", reply)
        info = ffi.new("WGPURequestDeviceCallbackInfo *", {"mode": mode, "callback": callback})
        lib.wgpuAdapterRequestDevice(self.adapter.handle, descriptor, info[0])
        status, device, message = replies[0]  # Both libraries answer before they return.
        if status != lib.WGPURequestDeviceStatus_Success:
            raise NoDeviceError(f"cannot open {self.adapter.info.name}: {one_line(message)}")
        return device

    def _note_error(self, _device: CData, kind: int, message: CData, *_: CData) -> None:
        # NVIDIA's OpenGL goes on with megabytes of assembly, and warns of lines in that.
        text = self.library.text_of(message).partition("-- internal assembly")[0]
        text = _ASSEMBLY_WARNING.sub("", text)
        if "Parent device is lost" in text:  # Creating a buffer reports a loss only this way.
            self.lost = self.lost or one_line(text)
        self._own_errors().append((kind, text))

    def _note_interruption(self, *_: object) -> None:
        error = self.lib.WGPUErrorType_Unknown, "interrupted while reporting an error"
        self._own_errors().append(error)

    def _own_errors(self) -> list[tuple[int, str]]:
        """The library reports an error on the thread whose call has caused it."""
        if not self._compile_errors or self.lock._is_owned():  # type: ignore[attr-defined]
            return self.errors
        return self._compile_errors.get(_thread.get_ident(), self.errors)

    def _note_loss(self, _device: CData, _reason: int, message: CData, *_: CData) -> None:
        self.lost = one_line(self.library.text_of(message)) or "the driver gave no reason"

    def check(self) -> None:
        """Raise what the native calls since the last check reported."""
        errors = self._own_errors()
        reported = errors[:]
        errors.clear()
        if self.lost is not None:
            refuse_after_fork()
            raise DeviceLostError(
                f"{self.adapter.info.name} was lost ({self.lost}); make a new Device"
            )
        if reported:
            kind, message = reported[0]
            # A buffer that gets no memory is reported as a validation error.
            if kind == self.lib.WGPUErrorType_OutOfMemory or _NO_MEMORY.search(message):
                raise OutOfMemoryError(f"{self.adapter.info.name} is out of memory")
            raise NativeError(message)

    def collect(self) -> None:
        """Release the handles that nothing refers to any more."""
        for release in [*self.garbage] if self.lost is None else ():
            if_permitted(partial(self.garbage.pop, release, None), (release,))

    def compile(self, work: Callable[[], T]) -> T:
        """Run `work` where a compiler has room to recurse, and with the lock if the library needs
        that. If the caller holds the lock, as a signal handler can without knowing it, `work` does
        not take it: the caller keeps other threads out while it waits."""

        def collected() -> T:
            self.collect()
            return work()

        def locked() -> T:
            with self.lock:
                return collected()

        def unlocked() -> T:
            with self.lock:
                self.collect()
            self._compile_errors[_thread.get_ident()] = []
            try:
                return work()
            finally:
                self._compile_errors.pop(_thread.get_ident(), None)

        # NVIDIA's OpenGL spends 30 ms on each new thread, and meanwhile holds up other processes.
        keeps_thread = self.adapter.is_nvidia_opengl
        if self.lock._is_owned():  # type: ignore[attr-defined]
            return on_deep_stack(collected, keeps_thread)
        if _thread.get_ident() in self._compile_errors:  # A finalizer, in the middle of a compile.
            return locked()
        needs_lock = not self.library.compiles_unlocked(self.adapter.info)
        return on_deep_stack(locked if needs_lock else unlocked, keeps_thread)

    def check_submittable(self) -> None:
        """Treat any error as a lost device: other callers must not go on without their work,
        which the invalid batch may hold."""
        if self.errors:
            self.lost = self.lost or one_line(self.errors[0][1])
        if self.lost is not None:
            self.check()

    def poll(self) -> None:
        """Run the callbacks that are due, without blocking. Nothing else reports finished work."""
        if self.lost is not None:  # Polling a lost device aborts.
            self.check()
        self._poll()


# The native device calls back for as long as it lives, and opening one takes up to a second.
_immortal: list[Context] = []


def _abandon_all() -> None:
    for context in _immortal:
        context.lost = "the process forked"


_platform.after_fork(_abandon_all)


class Resource:
    """Owns one native handle, which lives for as long as anything refers to `handle`.

    It is released, never destroyed: wgpu keeps a released object until the GPU has done with it,
    but aborts on a submit that names a destroyed one.
    """

    __slots__ = ("context", "descriptor", "handle")

    def __init__(self, context: Context, kind: str, handle: CData = None, **fields: object) -> None:
        """Create an object of a `kind` that webgpu.h names, such as "Buffer", from the `fields` of
        its descriptor. Given a `handle`, take that over instead."""
        self.context, lib = context, context.lib
        #: What it was made from, which an export writes out.
        self.descriptor: dict[str, Any] = fields
        release = getattr(lib, f"wgpu{kind}Release")
        if handle is None:
            descriptor = context.ffi.new(f"WGPU{kind}Descriptor *", fields)
            handle = getattr(lib, f"wgpuDeviceCreate{kind}")(context.device, descriptor)
        # Unlike `__del__`, this finalizer runs no bytecode, and so cannot swallow a Ctrl-C.
        finalizer = partial(context.garbage.setdefault, partial(release, handle))
        self.handle = context.ffi.gc(handle, finalizer)
        if context.errors or context._compile_errors or context.lost is not None:
            context.check()

    def release(self) -> None:
        """Let the handle go. A later use is then a Python error, where it would have aborted."""
        if hasattr(self, "handle"):
            del self.handle


def one_line(message: str) -> str:
    """A native message without its boilerplate and line breaks."""
    lines = (line.strip() for line in message.splitlines())
    noise = re.compile(r"Validation Error$|Caused by:$|In wgpu\w+|- While |$")
    return ": ".join(line for line in lines if not noise.match(line))
