"""Makes wgpu ask EGL for an OpenGL context that can compute.

wgpu asks for OpenGL 3.3. Mesa answers with the newest version it has, but NVIDIA's driver with
exactly 3.3, for which wgpu refuses every compute shader. wgpu has no setting for this, so the
request is raised on its way: to 4.5, which `select` on vectors of integers needs, or else to 4.3.
Where both fail, wgpu tries OpenGL ES, as it always does.
"""

from contextlib import AbstractContextManager

from .lookup import redirected_lookup
from .native import CData, ffi

_MAJOR, _MINOR, _END = 0x3098, 0x30FB, 0x3038
_CREATE_CONTEXT = "void *(*)(void *, void *, void *, int32_t *)"

_callbacks: list[CData] = []  # wgpu keeps the pointer for as long as its instance lives.


def compute_capable_context(library: str) -> AbstractContextManager[None]:
    """A context manager to create the OpenGL instance in."""
    return redirected_lookup(library, b"eglCreateContext", _raise_version)


def _raise_version(address: CData) -> CData:
    create = ffi.cast(_CREATE_CONTEXT, address)

    def create_newer(display: CData, config: CData, shared: CData, pairs: CData) -> CData:
        wanted: dict[int, int] = {}
        while pairs and pairs[0] != _END:
            wanted[pairs[0]] = pairs[1]
            pairs += 2
        is_desktop = (wanted.get(_MAJOR), wanted.get(_MINOR)) == (3, 3)  # OpenGL ES has no 3.3.
        for version in ({_MAJOR: 4, _MINOR: 5}, {_MAJOR: 4, _MINOR: 3}) if is_desktop else ({},):
            flat = [number for pair in (wanted | version).items() for number in pair]
            if context := create(display, config, shared, [*flat, _END]):
                break
        return context

    _callbacks.append(ffi.callback(_CREATE_CONTEXT, create_newer))
    return _callbacks[-1]
